"""HyperQueue, through its Python package. Its server listens on every address, so it gets a network of its own."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from contenders import Argv, Contender, Run, run_pipeline

from common import CORES


@dataclass(frozen=True)
class Array(Contender):
    """From submitting to the last task's start. Start-up, building the job and the client's polling are left out."""

    program: str
    count: int

    @contextmanager
    def session(self, output: Path) -> Iterator[Run]:
        as_root = () if os.geteuid() == 0 else ("--map-root-user",)
        alone = ("unshare", *as_root, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
        command: Argv = (*alone, sys.executable, __file__, self.program, str(self.count), output.parent)

        def run() -> float:
            run_pipeline([command], stdout=output)
            return float(output.read_text().split()[-1])  # After what its server prints.

        yield run


def _time_array(program: str, count: int, folder: Path) -> float:
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    with LocalCluster(str(folder / "server"), WorkerConfig(cores=CORES)) as cluster:
        client = cluster.client()
        job = Job(default_workdir=folder)
        for index in range(count):
            job.program([program], stdout=str(folder / f"{index}.out"), stderr=str(folder / f"{index}.err"))
        start = time.time()
        client.wait_for_jobs([client.submit(job)])
    return max((folder / f"{index}.out").stat().st_mtime for index in range(count)) - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[3]) as scratch:
        print(_time_array(sys.argv[1], int(sys.argv[2]), Path(scratch)))
