"""A tenant's jobs on three hosts, with TLS, cgroups and a change of user. The hosts are namespaces: it needs root."""

import ctypes
import multiprocessing
import os
import re
import shlex
import shutil
import socket
import ssl
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import answers
import inputs
import peer_duckdb
from benchmark import Bench, Row
from checks import Order
from contenders import Contender, Run, run_pipeline
from findings import Finding, within
from machines import Host, Network, new_account

from common import GB, KB, BenchError, remove, show_time

#: Where every host sees the scratch folder, whose own path the tenant may not be able to enter.
SHARED = "/mnt"
HEDDLE = f"{SHARED}/heddle"
#: A hello with no token, which the thread that serves a node's control calls refuses.
HELLO = b"\0\0\0\x0e\x82\x21\x01\x05hello\x1c\x15\x02\0\0"


@dataclass(frozen=True)
class Seat:
    """A tenant on one host."""

    host_pid: int
    uid: int
    gid: int

    def take(self) -> None:
        for kind in ("net", "uts", "mnt"):
            if ctypes.CDLL(None).setns(os.open(f"/proc/{self.host_pid}/ns/{kind}", os.O_RDONLY), 0) != 0:
                raise BenchError("cannot enter a host")
        os.setgroups([])
        os.setgid(self.gid)
        os.setuid(self.uid)
        os.environ.update(HOME=f"{SHARED}/home", XDG_STATE_HOME=f"{SHARED}/home", TMPDIR="/var/tmp")
        os.environ.update(XDG_CACHE_HOME=f"{SHARED}/home", XDG_CONFIG_HOME=f"{SHARED}/home")

    def worker(self) -> ProcessPoolExecutor:
        """Commands start from a process that is there already, so that getting there is not timed."""
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), self.take)


@dataclass(frozen=True)
class TenantsJob(Contender):
    seat: Seat
    words: tuple[str, ...]

    @contextmanager
    def session(self, output: Path) -> Iterator[Run]:
        command = [(HEDDLE, "mr", *self.words, "--output", f"{SHARED}/{output.name}")]
        with self.seat.worker() as worker:
            yield lambda: worker.submit(run_pipeline, command).result().seconds


@dataclass
class Lab:
    nodes: list[Host]
    on_head: Seat
    on_laptop: Seat
    isolation: str

    def jobs(self, *words: str) -> tuple[TenantsJob, TenantsJob, TenantsJob]:
        return (
            TenantsJob("embedded", self.on_laptop, (*words, "--cluster", "embedded")),
            TenantsJob("from the manager's host", self.on_head, (*words, "--cluster", "/var/lib/heddle")),
            TenantsJob("from a laptop", self.on_laptop, (*words, "--cluster", f"{SHARED}/home/heddle/login")),
        )


def _ask(host: Host, *words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*host.enter, HEDDLE, "--cluster", "/var/lib/heddle", *words], capture_output=True, text=True, check=True
    )


@contextmanager
def _lab(bench: Bench, source: Path) -> Iterator[Lab]:
    if os.geteuid() != 0:
        raise BenchError("it needs root, to make hosts and an account")
    scratch = bench.scratch
    with ExitStack() as stack:
        for name in ("hosts", "home", "heddle", "input"):
            stack.callback(remove, scratch / name)
        account = stack.enter_context(new_account("bench"))
        network = stack.enter_context(Network(scratch / "hosts"))
        scratch.chmod(0o1777)
        shutil.copy(bench.binary, scratch / "heddle")
        os.link(source, scratch / "input")
        *nodes, laptop = (network.add(name) for name in ("head", "n2", "n3", "laptop"))
        for host in network.hosts:
            host.sh(f"mount --bind {shlex.quote(str(scratch))} {SHARED}")

        # Each node offers one core, so tasks run on all three.
        size = ("--cpus", "1", "--memory", f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') // 4}")
        line = _ask(nodes[0], "cluster", "init", *size).stdout
        for host in nodes:
            stack.callback(_ask, host, "cluster", "down")
            _ask(host, *shlex.split(line)[1:], *size)
        on_head, on_laptop = (Seat(host.pid, account.pw_uid, account.pw_gid) for host in (nodes[0], laptop))
        login = re.findall(r"heddle (login .*)", _ask(nodes[0], "token", "create", "--user", account.pw_name).stderr)
        with on_laptop.worker() as worker:
            worker.submit(run_pipeline, [(HEDDLE, *shlex.split(login[0]))]).result()
        isolation = re.findall(r'"isolation":"(.*?)"', _ask(nodes[0], "node", "list", "--json").stdout)[0]
        yield Lab(nodes, on_head, on_laptop, isolation)


def tiny_job(bench: Bench) -> list[Finding]:
    source = inputs.text(20 * KB)
    counts = answers.output_of(peer_duckdb.wordcount(source))
    with _lab(bench, source) as lab:
        jobs = lab.jobs("wordcount", "--input", f"{SHARED}/input")
        embedded, *others = (bench.time(job, counts, Order.EACH_PART) for job in jobs)
    return [replace(within(each, [embedded], 2), heddle=f"{each} ({lab.isolation})") for each in others]


def _control_latencies(address: str, stop: Path) -> list[float]:
    context = ssl.create_default_context(cafile="/var/lib/heddle/ca.pem")
    samples = []
    while not stop.exists():
        with context.wrap_socket(socket.create_connection((address, 7431)), server_hostname="n2") as node:
            node.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            time.sleep(0.02)
            start = time.perf_counter()
            node.sendall(HELLO)
            node.recv(1)
            samples.append(time.perf_counter() - start)
    return samples


def _probed(bench: Bench, lab: Lab, job: TenantsJob) -> tuple[float, float]:
    """The median and the 95th percentile of a node's control calls while the job runs."""
    stop = bench.scratch / "stop"
    with lab.on_head.worker() as prober:
        samples = prober.submit(_control_latencies, lab.nodes[1].address, Path(SHARED, stop.name))
        try:
            bench.time(TenantsJob(f"{job.name}, probed", job.seat, job.words), None)
        finally:
            stop.touch()
        cuts = statistics.quantiles(samples.result(), n=20)
    stop.unlink()
    return cuts[9], cuts[18]


def terasort(bench: Bench) -> list[Finding]:
    source = inputs.records(bench.scaled(GB))
    lines = answers.lines_of(source)
    with _lab(bench, source) as lab:
        embedded, _, cluster = lab.jobs("terasort", "--input", f"{SHARED}/input")
        alone, shared = (bench.time(job, lines, Order.TOTAL) for job in (embedded, cluster))
        # The embedded job keeps the cores as busy, and sends the node no shuffle.
        beside, during = (_probed(bench, lab, job) for job in (embedded, cluster))
    shown = ["median {}, 95th percentile {}".format(*map(show_time, each)) for each in (during, beside)]
    return [
        within(shared, [alone], 1.5),
        Finding(f"a node's control calls: {shown[0]}", f"with no shuffle: {shown[1]}"),
    ]


ROWS = [
    Row("hosts-tiny", "Word count, 20 KB, on three hosts", tiny_job),
    Row("hosts-terasort", "TeraSort, 1 GB, on three hosts", terasort),
]
