"""The Python SDK: one master that starts a process in each of many containers."""

import json
import statistics
import sys

from benchmark import MIN_RUNS, Bench, Row
from findings import Finding

from common import HERE, BenchError

CONTAINERS = 3000
TARGET = 500


def containers(bench: Bench) -> list[Finding]:
    count = bench.scaled(CONTAINERS)
    command = [sys.executable, str(HERE / "scripts/python_master.py"), str(count)]
    application = bench.scratch / "python.yaml"
    package = HERE.parents[1] / "appmaster/python"
    application.write_text(json.dumps({"master": {"command": command}, "env": {"PYTHONPATH": str(package)}}))
    cluster = ("--cluster", bench.scratch / "python-cluster")
    bench.ask("cluster", "up", *cluster, "--nodes", "3", "--cpus", "1", "--memory", "2G")
    try:
        runs = [json.loads(bench.ask("submit", *cluster, application)) for _ in range(bench.runs or MIN_RUNS)]
        used = {each["usage"]["containers"] for each in bench.ask_json("app", "list", *cluster)}
    finally:
        bench.ask("cluster", "down", *cluster)
    if used != {count}:
        raise BenchError(f"the ResourceManager counted {used} containers, not {count}")
    rate = count / statistics.median(run["seconds"] for run in runs)
    cost = statistics.median(run["cpu_seconds"] for run in runs) / count
    text = f"{rate:,.0f} containers a second, each {cost * 1e6:.0f} µs of the master's CPU"
    return [Finding(text, target=f"at least {TARGET}", met=rate >= TARGET)]


ROWS = [Row("python-master", "A Python master on three nodes: a container for each `/bin/true`", containers)]
