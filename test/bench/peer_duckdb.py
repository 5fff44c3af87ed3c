# mypy: disable-error-code="import-not-found"
"""The work as DuckDB queries."""

import functools
from pathlib import Path

import duckdb
from contenders import Call

from common import CACHE, CORES


def wordcount(source: Path) -> Call:
    words = f"SELECT unnest(string_split(line, ' ')) AS word FROM {_read(source, 'line')}"
    return _query(f"SELECT word, count(*) FROM ({words}) WHERE word <> '' GROUP BY word", ordered=False)


def sort(source: Path) -> Call:
    return _query(f"SELECT line FROM {_read(source, 'line')} ORDER BY line NULLS FIRST", ordered=True)


def join(left: Path, right: Path) -> Call:
    tables = f"{_read(left, 'id', 'first')} a JOIN {_read(right, 'id', 'second')} b USING (id)"
    return _query(f"SELECT id, first, second FROM {tables}", ordered=False)


def grep(source: Path, pattern: str) -> Call:
    matches = f"SELECT unnest(regexp_extract_all(line, {_quote(pattern)})) AS hit FROM {_read(source, 'line')}"
    return _query(f"SELECT count(*) AS n, hit FROM ({matches}) GROUP BY hit ORDER BY n DESC, hit", ordered=True)


def grep_literal(source: Path, word: str) -> Call:
    """Much quicker than `grep`, since it needs no regular expression."""
    literal = _quote(word)
    count = f"sum(len(string_split(line, {literal})) - 1)"
    return _query(f"SELECT {count}, {literal} FROM {_read(source, 'line')} WHERE contains(line, {literal})", False)


def export(query: str, ordered: bool, output: Path) -> None:
    """Writes a query's rows as tab-separated lines."""
    _connection().execute(
        f"SET preserve_insertion_order = {ordered};"
        f"COPY ({query}) TO {_quote(output)} (FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '')"
    )


@functools.cache
def _connection() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": CORES, "temp_directory": str(CACHE / "duckdb-spill")})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _query(query: str, ordered: bool) -> Call:
    return Call("DuckDB", export, (query, ordered))


def _read(source: Path, *columns: str) -> str:
    types = ", ".join(f"'{column}': 'VARCHAR'" for column in columns)
    options = "delim = '\t', quote = '', escape = '', header = false, auto_detect = false"
    return f"read_csv({_quote(source)}, columns = {{{types}}}, {options})"


def _quote(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"
