# mypy: disable-error-code="import-not-found"
"""Seeded inputs, made on first use and cached by name and size. A changed generator needs a new name."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peer_duckdb
import peer_shell
from contenders import run_pipeline

from common import CACHE, MB, log, remove

FOLDER = CACHE / "inputs"
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
SEED = 1
RECORD_SIZE = 100
KEY_SIZE = 10


def write_synced(path: Path, write: Callable[[Path], object]) -> None:
    """Leaves no write-back to disturb a timing."""
    write(path)
    run_pipeline([("sync", "--file-system", path) if path.is_dir() else ("sync", path)])


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The input of that name. It appears whole or not at all."""
    path = FOLDER / name
    if not path.exists():
        log(f"  making {name}")
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = FOLDER / f".{os.getpid()}-{name}"
        try:
            write_synced(draft, write)
            draft.rename(path)
        finally:
            remove(draft)
    return path


def text(size: int) -> Path:
    """English: the GCIDE dictionary (40 MB), repeated or cut short at a line's end."""

    def write(path: Path) -> None:
        # Three of its bytes are not UTF-8, which DuckDB and Polars would refuse.
        book = gzip.decompress(DICTIONARY.read_bytes()).translate(bytes(range(128)) + b"?" * 128).rstrip() + b"\n"
        with path.open("wb") as file:
            file.writelines([book] * (size // len(book)))
            file.write(book[: book.rfind(b"\n", 0, size % len(book)) + 1])

    return cached(f"text-{size}", write)


def small_files(count: int, size: int) -> Path:
    """A folder with the lines of `text(count * size)`, cut into `count` files."""

    def write(path: Path) -> None:
        path.mkdir()
        run_pipeline([("split", f"--number=l/{count}", "--suffix-length=6", "-d", text(count * size), f"{path}/")])

    return cached(f"files-{count}x{size}", write)


def gzipped_text(size: int) -> Path:
    """`text(size)` as one gzip member, which cannot be split."""
    return cached(f"text-{size}.gz", lambda path: run_pipeline([("gzip", "--no-name")], text(size), path))


def write_records(size: int, path: Path) -> None:
    """Lines of 100 bytes: a random printable key of 10, the line's number, and filler."""
    random = np.random.default_rng(SEED)
    count, batch = max(1, size // RECORD_SIZE), 100_000
    lines = random.integers(ord("A"), ord("Z") + 1, (batch, RECORD_SIZE), np.uint8)
    lines[:, -1] = ord("\n")
    with path.open("wb") as file:
        for first in range(0, count, batch):
            lines[:, :KEY_SIZE] = random.integers(ord("!"), ord("~") + 1, (batch, KEY_SIZE), np.uint8)
            numbers = np.arange(first, first + batch, dtype=np.uint32)
            for digit in range(8):
                lines[:, KEY_SIZE + digit] = ord("a") + (numbers >> (28 - 4 * digit) & 15)
            file.write(lines[: count - first].data)


def records(size: int) -> Path:
    return cached(f"records-{size}", lambda path: write_records(size, path))


def sorted_records(size: int) -> Path:
    return cached(f"sorted-records-{size}", lambda path: run_pipeline([(*peer_shell.SORT, records(size))], stdout=path))


def long_records(size: int) -> Path:
    """Lines of random letters, up to 1 MB each."""

    def write(path: Path) -> None:
        random = np.random.default_rng(SEED)
        with path.open("wb") as file:
            while (left := size - file.tell()) > 0:
                length = min(left, int(random.integers(1, MB)))
                file.write(random.integers(ord("a"), ord("z") + 1, length, np.uint8).tobytes() + b"\n")

    return cached(f"long-records-{size}", write)


def log_lines(size: int) -> Path:
    """Lines of 160 bytes, in no order, whose first 80 are all the same."""
    query = f"""
        SELECT 'service=checkout-api region=eu-west-1 cluster=prod-a level=INFO time=2025-03-14T'
            || strftime(make_timestamp((hash(i, {SEED}) % 86400000000)::BIGINT), '%H:%M:%S.%f')
            || ' host=web-' || (100 + hash(i, {SEED + 1}) % 900)
            || ' path=/api/v2/orders/' || (1000000000 + hash(i, {SEED + 2}) % 9000000000)
            || ' status=200 took=' || (100 + hash(i, {SEED + 3}) % 900)
        FROM range({max(1, size // 160)}) t(i)"""
    return _table(f"logs-{size}", query)


def distinct_words(count: int) -> Path:
    """`count` different words of about 8 letters and digits, each twice and far apart, ten to a line."""
    # Both multiplications permute their range: the first factor is a prime, and the second is odd.
    word = f"to_base(((10 * i + {{}}) * 2654435761 % {count} * 61803398875 % {2**40})::BIGINT, 36)"
    words = ", ".join(word.format(place) for place in range(10))
    return _table(f"distinct-words-{count}", f"SELECT concat_ws(' ', {words}) FROM range({-(-count // 5)}) t(i)")


def customers(count: int) -> Path:
    """key<TAB>details, with each key once."""
    query = f"""
        SELECT {_customer_key("i")}, 'name=' || hex(hash(i, {SEED})) || ',country=' || hash(i, {SEED + 1}) % 200
        FROM range({count}) t(i)"""
    return _table(f"customers-{count}", query)


def orders(count: int, customer_count: int, hot_percent: int = 0) -> Path:
    """key<TAB>details. `hot_percent` of them are one customer's; of the rest, one in eleven has an unknown key."""
    anyone = f"(hash(i, {SEED + 2}) % {customer_count * 11 // 10})::BIGINT"
    customer = f"if(hash(i, {SEED + 3}) % 100 < {hot_percent}, 0, {anyone})"
    query = f"""
        SELECT {_customer_key(customer)}, 'order=' || i || ',cents=' || hash(i, {SEED + 4}) % 100000
        FROM range({count}) t(i)"""
    return _table(f"orders-{count}-{customer_count}-{hot_percent}", query)


def _customer_key(number: str) -> str:
    return f"'c' || ({number} * 2654435761 % {2**32})"


def _table(name: str, query: str) -> Path:
    return cached(name, lambda path: peer_duckdb.export(query, True, path))
