"""The ways to run something under a stopwatch."""

import multiprocessing
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from checks import Convert

from common import BenchError

Argv = tuple[str | Path, ...]
#: Does the work once, and returns the seconds that count.
Run = Callable[[], float]

#: In a command's arguments, stands for the output's path. A command without it writes to its standard output.
OUTPUT = "<output>"


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float


def run_pipeline(stages: Sequence[Argv], stdin: Path | None = None, stdout: Path | None = None) -> Usage:
    """Runs commands joined by pipes. With no shell and no fork, the harness adds very little to their time."""
    commands = [[str(word) for word in stage] for stage in stages]
    environment = dict(os.environb)
    with tempfile.TemporaryFile() as errors:
        source = os.open(stdin or os.devnull, os.O_RDONLY)
        last_sink = os.open(stdout or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        pids = []
        start = time.perf_counter()
        for command in commands:
            next_source, sink = (-1, last_sink) if command is commands[-1] else os.pipe()
            streams = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate((source, sink, errors.fileno()))]
            pids.append(
                os.posix_spawnp(command[0], command, environment, file_actions=streams, setsigdef=[signal.SIGPIPE])
            )
            os.close(source)
            os.close(sink)
            source = next_source
        ends = [os.wait4(pid, 0) for pid in pids]
        seconds = time.perf_counter() - start

        for command, (_, status, _) in reversed(list(zip(commands, ends, strict=True))):
            if status != 0:
                errors.seek(0)
                said = errors.read()[-2000:].decode(errors="replace")
                code = os.waitstatus_to_exitcode(status)
                raise BenchError(f"exit code {code}\n$ {shlex.join(command)}\n{said}")
    return Usage(seconds, sum(usage.ru_utime + usage.ru_stime for _, _, usage in ends))


@dataclass(frozen=True)
class Contender:
    """One tool doing one piece of work. Equal contenders are timed once, however many rows use them."""

    name: str

    def session(self, output: Path) -> AbstractContextManager[Run]:
        """Does the start-up that is left out of the time. Each run then writes a file or a folder at `output`."""
        raise NotImplementedError

    def converter(self) -> Convert | None:
        return None


@dataclass(frozen=True)
class Command(Contender):
    """A command or a pipeline, timed from its spawn to its exit."""

    stages: tuple[Argv, ...]
    stdin: Path | None = None
    convert: Convert | None = None

    @contextmanager
    def session(self, output: Path) -> Iterator[Run]:
        stages = [tuple(output if word == OUTPUT else word for word in stage) for stage in self.stages]
        stdout = None if OUTPUT in self.stages[-1] else output
        yield lambda: run_pipeline(stages, self.stdin, stdout).seconds

    def converter(self) -> Convert | None:
        return self.convert


@dataclass(frozen=True)
class Call(Contender):
    """`function(*arguments, output)`, in a process of its own that lasts for all the runs.

    The warm-up run pays for imports and start-up, and the memory that a library keeps is gone before the next
    contender starts.
    """

    function: Callable[..., None]
    arguments: tuple[object, ...]

    @contextmanager
    def session(self, output: Path) -> Iterator[Run]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            yield lambda: worker.submit(_time_call, self, output).result()


def _time_call(call: Call, output: Path) -> float:
    start = time.perf_counter()
    try:
        call.function(*call.arguments, output)
    except Exception as error:
        raise BenchError(f"{type(error).__name__}: {error}") from None
    return time.perf_counter() - start
