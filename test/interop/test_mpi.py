"""The example in examples/mpi, under Open MPI, on three NodeManagers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import CHECKOUT, FAILED, Cluster, descendants, script

EXAMPLE = CHECKOUT / "examples/mpi"
GANG = ["run", "--gang", 3, "--file", EXAMPLE / "gang-mpirun", "--file", "primes"]
MPIRUN = ["./gang-mpirun", "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@pytest.fixture
def cluster(start_cluster, monkeypatch):
    """Open MPI listens on every address, so these daemons get a network of their own, with nothing but loopback."""
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode != 0:
        pytest.skip("it needs root, to make a network namespace")
    monkeypatch.setattr(Cluster, "up", lambda self, *words: self("cluster", "up", *words, under=alone))
    subprocess.run(["mpicc", "-O2", "-o", "primes", EXAMPLE / "primes.c"], check=True)
    return start_cluster("--nodes", 3, "--cpus", 1, "--memory", "2G")


def test_each_rank_runs_in_its_own_container_and_the_collective_is_right(cluster, gate):
    rank = script("rank.sh", f'{gate.wait}; exec "$@"')
    command = cluster.start(*GANG, "--", *MPIRUN, rank, "./primes", 1_000_000, env=AS_ROOT)
    ranks = set(gate.await_arrivals(3))
    nodes = {name: set(descendants(pid)) for name, pid in cluster.daemons().items() if name.startswith("node")}
    assert [len(ranks & beneath) for beneath in nodes.values()] == [1, 1, 1]
    assert all(os.readlink(f"/proc/{pid}/ns/net") != str(Path("/proc/self/ns/net").readlink()) for pid in ranks)
    gate.open()

    said = sorted(re.findall(r"rank (\d) of 3 in (\S+) found (\d+) of the (\d+) primes", command.finish().out))
    members = [member["container"] for member in cluster.status()["report"]["members"]]
    assert [(int(number), container) for number, container, _, _ in said] == list(enumerate(members))
    assert len(set(members)) == 3
    assert sum(int(found) for _, _, found, _ in said) == 78_498
    assert {total for _, _, _, total in said} == {"78498"}


def test_a_rank_that_fails_ends_the_gang(cluster):
    rank = script("rank.sh", "test $OMPI_COMM_WORLD_RANK = 2 && exit 5; exec ./primes")
    assert "exited with code 5" in cluster(*GANG, "--", *MPIRUN, rank, env=AS_ROOT, code=FAILED).err
