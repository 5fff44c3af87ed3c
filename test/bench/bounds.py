"""Floors that no engine can beat: parts of the work, timed alone."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from contenders import Call, Contender, Run, run_pipeline
from peer_shell import MAPPER, REDUCER, SORT

from common import CORES, MIB, remove


@dataclass(frozen=True)
class ScriptsAlone(Contender):
    """The CPU time of the Streaming mapper and reducer, each reading a file, divided by the cores."""

    source: Path

    @contextmanager
    def session(self, output: Path) -> Iterator[Run]:
        mapped = output.with_name("mapped")

        def run() -> float:
            mapper = run_pipeline([(MAPPER,)], self.source)
            reducer = run_pipeline([(REDUCER,)], mapped, output)
            return (mapper.cpu_seconds + reducer.cpu_seconds) / CORES

        try:
            run_pipeline([(MAPPER,), SORT], self.source, mapped)
            yield run
        finally:
            remove(mapped)


def disk(source: Path) -> Call:
    """The reads and writes of a sort that does not fit in memory, and none of its comparisons."""
    return Call("the disk's bound", _copy_twice, (source,))


def _copy_twice(source: Path, output: Path) -> None:
    output.mkdir()
    size = source.stat().st_size
    share = -(-size // CORES)

    def copy_share(core: int) -> None:
        spill = output / f"spill-{core}"
        _copy(source, core * share, share, spill, sync=False)
        _copy(spill, 0, share, output / f"part-{core}", sync=True)
        spill.unlink()

    with ThreadPoolExecutor(CORES) as threads:
        list(threads.map(copy_share, range(CORES)))


def _copy(source: Path, offset: int, size: int, target: Path, sync: bool) -> None:
    buffer = memoryview(bytearray(MIB))
    with source.open("rb") as reader, target.open("wb") as writer:
        reader.seek(offset)
        while count := reader.readinto(buffer[: min(size, MIB)]):
            writer.write(buffer[:count])
            size -= count
        if sync:
            writer.flush()
            os.fsync(writer.fileno())
