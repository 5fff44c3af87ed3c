"""Inputs of awkward shapes, each against the best peer. They have no targets, and show where to look next."""

from pathlib import Path

import answers
import inputs
import peer_duckdb
import peer_polars
import peer_shell
from benchmark import Bench, Row
from checks import Order
from findings import Finding, faster

from common import MB


def hot_key(bench: Bench) -> list[Finding]:
    customers = bench.scaled(1_000_000)
    left, right = inputs.customers(customers), inputs.orders(10 * customers, customers, hot_percent=90)
    duckdb = peer_duckdb.join(left, right)
    pairs = answers.output_of(duckdb)
    heddle = bench.time(bench.job("join", left, "--input", right), pairs)
    return [faster(heddle, bench.peers(pairs, Order.ANY, duckdb, peer_polars.join(left, right)))]


def long_records(bench: Bench) -> list[Finding]:
    return _sort(bench, inputs.long_records(bench.scaled(500 * MB)))


def sorted_input(bench: Bench) -> list[Finding]:
    return _sort(bench, inputs.sorted_records(bench.scaled(500 * MB)))


def _sort(bench: Bench, source: Path) -> list[Finding]:
    lines = answers.lines_of(source)
    heddle = bench.time(bench.job("sort", source), lines, Order.TOTAL)
    peers = peer_duckdb.sort(source), peer_polars.sort(source), peer_shell.sort(source)
    return [faster(heddle, bench.peers(lines, Order.TOTAL, *peers))]


def gzip(bench: Bench) -> list[Finding]:
    size = bench.scaled(200 * MB)
    source = inputs.gzipped_text(size)
    counts = answers.output_of(peer_duckdb.wordcount(inputs.text(size)))
    heddle = bench.time(bench.job("wordcount", source), counts, Order.EACH_PART)
    peers = peer_duckdb.wordcount(source), peer_polars.wordcount(source)
    return [faster(heddle, bench.peers(counts, Order.ANY, *peers))]


ROWS = [
    Row("hot-key", "Join, 1 million lines with 10 million, 90% on one key", hot_key),
    Row("long-records", "Sort, 500 MB of lines up to 1 MB long", long_records),
    Row("sorted-input", "Sort, 500 MB already in order", sorted_input),
    Row("gzip", "Word count, 200 MB of text in one gzip file", gzip),
]
