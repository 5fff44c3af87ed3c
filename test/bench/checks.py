# mypy: disable-error-code="import-not-found"
"""Decides whether an output holds the right lines in the promised order, a block at a time."""

import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from common import MIB, BenchError

BLOCK = 16 * MIB
#: Digests can be compared only if this is the same, since Polars may change its hash between versions.
DIGEST_VERSION = pl.__version__

#: Turns the whole of a small file, written in a tool's own format, into Heddle's format.
Convert = Callable[[str], str]


class Order(enum.Enum):
    ANY = "any order"
    EACH_PART = "byte order within each part"
    TOTAL = "byte order across the parts"
    MOST_FREQUENT_FIRST = "order of falling count, then of match"


@dataclass(frozen=True)
class Digest:
    """Stands for a multiset of lines: their number, their bytes, and the sum of their 64-bit hashes."""

    lines: int = 0
    size: int = 0
    checksum: int = 0

    def plus(self, lines: pl.Series) -> "Digest":
        return Digest(
            self.lines + len(lines),
            self.size + int(lines.str.len_bytes().sum()),
            (self.checksum + int(lines.hash(seed=1).sum())) % 2**64,
        )


def digest(path: Path, suffix: str = "") -> Digest:
    """The digest that a file or folder would have with `suffix` at the end of every line."""
    total = Digest()
    for part in _parts(path):
        for lines in _lines(_blocks(part)):
            total = total.plus(lines + suffix if suffix else lines)
    return total


def verify(output: Path, expected: Digest, order: Order, convert: Convert | None = None) -> None:
    """Raises BenchError unless `output`, a file or a folder of parts, has just the expected lines, in `order`."""
    found = Digest()
    last = ""
    for part in _parts(output):
        if order is Order.EACH_PART:
            last = ""
        for lines in _lines([convert(part.read_text()).encode()] if convert else _blocks(part)):
            found = found.plus(lines)
            if order is Order.ANY:
                continue
            keys = _by_falling_count(lines) if order is Order.MOST_FREQUENT_FIRST else lines
            if keys[0] < last or not keys.is_sorted():
                raise BenchError(f"wrong output: {part.name} is not in {order.value}")
            last = keys[-1]
    if found != expected:
        raise BenchError(f"wrong output: found {found}, expected {expected}")


def _parts(path: Path) -> list[Path]:
    if not path.exists():
        raise BenchError("no output was written")
    return sorted(path.glob("[!._]*")) if path.is_dir() else [path]


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            yield block + file.readline()


def _lines(blocks: Iterable[bytes]) -> Iterator[pl.Series]:
    for block in filter(None, blocks):
        if not block.endswith(b"\n"):
            raise BenchError("wrong output: the last line has no end")
        yield pl.Series([block.decode("latin-1")]).str.split("\n")[0].head(-1)


def _by_falling_count(lines: pl.Series) -> pl.Series:
    """Keys that rise where count<TAB>match lines are in the order that `grep` promises."""
    fields = lines.str.splitn("\t", 2).struct.unnest()
    counts = fields["field_0"].cast(pl.Int64, strict=False).fill_null(0)
    return (2 * 10**18 - counts).cast(pl.String) + fields["field_1"].fill_null("")
