# mypy: disable-error-code="import-not-found"
"""The work as lazy Polars queries."""

from pathlib import Path

import polars as pl
from contenders import Call


def wordcount(source: Path) -> Call:
    return Call("Polars", _wordcount, (source,))


def sort(source: Path) -> Call:
    return Call("Polars", _sort, (source,))


def join(left: Path, right: Path) -> Call:
    return Call("Polars", _join, (left, right))


def _wordcount(source: Path, output: Path) -> None:
    words = pl.scan_lines(source, name="word").select(pl.col("word").str.split(" ")).explode("word")
    _write(words.filter(pl.col("word") != "").group_by("word").len(), output, ordered=False)


def _sort(source: Path, output: Path) -> None:
    _write(pl.scan_lines(source, name="line").sort("line"), output, ordered=True)


def _join(left: Path, right: Path, output: Path) -> None:
    _write(_pairs(right, "second").join(_pairs(left, "first"), on="id").select("id", "first", "second"), output, False)


def _pairs(source: Path, value: str) -> pl.LazyFrame:
    schema = {"id": pl.String, value: pl.String}
    return pl.scan_csv(source, has_header=False, separator="\t", quote_char=None, schema=schema)


def _write(query: pl.LazyFrame, output: Path, ordered: bool) -> None:
    query.sink_csv(output, include_header=False, separator="\t", quote_style="never", maintain_order=ordered)
