"""Reads the memory and descriptors of Heddle's processes from /proc, without asking Heddle."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from common import BenchError

#: Samples start often, to catch a short job, and thin out, to take little CPU time from a long one.
FIRST_INTERVAL = 0.002
LAST_INTERVAL = 0.2
#: The last word on the command line of a MapReduce master.
MASTER = b"internal-mapreduce-master"


@dataclass
class Peaks:
    #: The highest VmHWM of any task's process.
    task_memory: int = 0
    #: The highest sum of resident memory over all the processes.
    total_memory: int = 0
    #: The most that one process had open.
    descriptors: int = 0


def memory(pid: int, field: str = "VmRSS") -> int:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024
    raise ProcessLookupError(f"process {pid} has ended")


@contextmanager
def watch(binary: Path) -> Iterator[Peaks]:
    """Samples the commands that the harness starts from `binary`, and all their descendants."""
    peaks = Peaks()
    done = threading.Event()

    def sample_until_done() -> None:
        interval = FIRST_INTERVAL
        while not done.wait(interval):
            _sample(binary, peaks)
            interval = min(interval * 1.05, LAST_INTERVAL)

    thread = threading.Thread(target=sample_until_done)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()
    if peaks.task_memory == 0:
        raise BenchError("no task was seen: the job is too short to be sampled")


def _sample(binary: Path, peaks: Peaks) -> None:
    total = 0
    for client in _children(os.getpid()):
        if _arguments(client)[:1] != [bytes(binary)]:
            continue
        for pid in _family(client):
            with suppress(OSError):  # it may end at any moment
                total += memory(pid)
                peaks.descriptors = max(peaks.descriptors, len(os.listdir(f"/proc/{pid}/fd")))
                # Until it calls exec, a child has its parent's arguments and memory.
                arguments = _arguments(pid)
                if arguments and arguments[0] != bytes(binary) and MASTER not in arguments:
                    peaks.task_memory = max(peaks.task_memory, memory(pid, "VmHWM"))
    peaks.total_memory = max(peaks.total_memory, total)


def _arguments(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:-1]
    except OSError:
        return []


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return children


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in _children(pid):
        yield from _family(child)
