"""The built-in jobs, against DuckDB, Polars and the command-line tools."""

from pathlib import Path

import answers
import inputs
import peer_duckdb
import peer_hadoop
import peer_polars
import peer_shell
import peer_spark
from benchmark import Bench, Row
from checks import Order
from findings import Finding, beside, faster, within

from common import GB, KB

LITERAL = "water"
PATTERN = "[a-z]+tion"


def wordcount_small(bench: Bench) -> list[Finding]:
    source = inputs.text(20 * KB)
    counts = answers.output_of(peer_duckdb.wordcount(source))
    heddle = bench.time(bench.job("wordcount", source), counts, Order.EACH_PART)
    shell = bench.peers(counts, Order.ANY, peer_shell.wordcount(source))
    others = bench.slow_peers(counts, Order.ANY, peer_spark.wordcount(source))
    others += bench.slow_peers(counts, Order.EACH_PART, peer_hadoop.wordcount(source, reducers=1), once=True)
    return [within(heddle, shell, 8), *beside(heddle, others)]


def wordcount(bench: Bench) -> list[Finding]:
    source = inputs.text(bench.scaled(GB))
    counts = answers.output_of(peer_duckdb.wordcount(source))
    heddle = bench.time(bench.job("wordcount", source), counts, Order.EACH_PART)
    peers = bench.peers(counts, Order.ANY, peer_duckdb.wordcount(source), peer_polars.wordcount(source))
    others = bench.slow_peers(counts, Order.ANY, peer_spark.wordcount(source))
    others += bench.slow_peers(counts, Order.EACH_PART, peer_hadoop.wordcount(source), once=True)
    return [faster(heddle, peers, 4), *beside(heddle, others)]


def wordcount_distinct(bench: Bench) -> list[Finding]:
    source = inputs.distinct_words(bench.scaled(20_000_000))
    duckdb = peer_duckdb.wordcount(source)
    counts = answers.output_of(duckdb)
    heddle = bench.time(bench.job("wordcount", source), counts, Order.EACH_PART)
    return [faster(heddle, bench.peers(counts, Order.ANY, duckdb), 2)]


def terasort(bench: Bench) -> list[Finding]:
    source = inputs.records(bench.scaled(GB))
    lines = answers.lines_of(source)
    heddle = bench.time(bench.job("terasort", source), lines, Order.TOTAL)
    peers = bench.peers(lines, Order.TOTAL, peer_duckdb.sort(source), peer_polars.sort(source))
    others = bench.slow_peers(lines, Order.TOTAL, peer_shell.sort(source), peer_spark.sort(source))
    others += bench.slow_peers(lines, Order.TOTAL, peer_hadoop.terasort(source), once=True)
    return [faster(heddle, peers, 3), *beside(heddle, others)]


def sort_text(bench: Bench) -> list[Finding]:
    return _sort(bench, inputs.text(bench.scaled(GB)))


def sort_logs(bench: Bench) -> list[Finding]:
    return _sort(bench, inputs.log_lines(bench.scaled(GB)))


def _sort(bench: Bench, source: Path) -> list[Finding]:
    lines = answers.lines_of(source)
    heddle = bench.time(bench.job("sort", source), lines, Order.TOTAL)
    return [
        faster(heddle, bench.peers(lines, Order.TOTAL, peer_shell.sort(source)), 5),
        faster(heddle, bench.peers(lines, Order.TOTAL, peer_duckdb.sort(source)), 2),
    ]


def join(bench: Bench) -> list[Finding]:
    customers = bench.scaled(2_500_000)
    left, right = inputs.customers(customers), inputs.orders(4 * customers, customers)
    duckdb = peer_duckdb.join(left, right)
    pairs = answers.output_of(duckdb)
    heddle = bench.time(bench.job("join", left, "--input", right), pairs)
    return [faster(heddle, bench.peers(pairs, Order.ANY, duckdb), 2)]


def grep_literal(bench: Bench) -> list[Finding]:
    source = inputs.text(bench.scaled(GB))
    duckdb = peer_duckdb.grep_literal(source, LITERAL)
    count = answers.output_of(duckdb)
    heddle = bench.time(bench.job("grep", source, "--pattern", LITERAL), count)
    return [
        faster(heddle, bench.peers(count, Order.ANY, duckdb), 2),
        within(heddle, bench.peers(count, Order.ANY, peer_shell.ripgrep(source, LITERAL)), 1.5),
    ]


def grep_pattern(bench: Bench) -> list[Finding]:
    source = inputs.text(bench.scaled(GB))
    duckdb = peer_duckdb.grep(source, PATTERN)
    counts = answers.output_of(duckdb)
    heddle = bench.time(bench.job("grep", source, "--pattern", PATTERN), counts, Order.MOST_FREQUENT_FIRST)
    return [faster(heddle, bench.peers(counts, Order.MOST_FREQUENT_FIRST, duckdb), 2)]


ROWS = [
    Row("wordcount-small", "Word count, 20 KB", wordcount_small),
    Row("wordcount", "Word count, 1 GB of text", wordcount),
    Row("wordcount-distinct", "Word count, 20 million distinct words", wordcount_distinct),
    Row("terasort", "TeraSort, 1 GB", terasort),
    Row("sort-text", "Sort, 1 GB of text", sort_text),
    Row("sort-logs", "Sort, 1 GB of log lines with a long shared prefix", sort_logs),
    Row("join", "Join, 2.5 million lines with 10 million", join),
    Row("grep-literal", f"Grep for `{LITERAL}`, 1 GB", grep_literal),
    Row("grep-pattern", f"Grep for `{PATTERN}`, 1 GB", grep_pattern),
]
