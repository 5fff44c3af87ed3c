"""The resident memory of the daemons and of a MapReduce master."""

import tempfile
import time
from pathlib import Path

import inputs
import peer_hadoop
from benchmark import Bench, Row
from findings import Finding
from processes import memory

from common import KB, MB, BenchError, remove, show_size

LIMIT = 20 * MB
SETTLE_SECONDS = 1
ROLES = {"resourcemanager": "idle ResourceManager", "nodemanager": "idle NodeManager", "master": "MapReduce master"}


def resident(bench: Bench) -> list[Finding]:
    source, output = inputs.text(20 * KB), bench.scratch / "output"
    try:
        heddle = _heddle_sizes(bench, source, output)
        hadoop = peer_hadoop.wordcount(source, reducers=1).figures(output) if bench.with_all_peers else {}
    finally:
        remove(output)
    return [
        Finding(
            f"{title} {show_size(heddle[role])}",
            f"Hadoop {show_size(hadoop[role])}" if hadoop else "",
            f"{hadoop[role] / heddle[role]:.0f}x as small" if hadoop else "",
            f"under {LIMIT // MB} MB",
            heddle[role] < LIMIT,
        )
        for role, title in ROLES.items()
    ]


def _heddle_sizes(bench: Bench, source: Path, output: Path) -> dict[str, int]:
    # Not in the scratch folder, whose path may be too long for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="heddle-bench-") as folder:
        cluster = ("--cluster", f"{folder}/cluster")
        bench.ask("cluster", "up", "--dir", cluster[1])
        try:
            time.sleep(SETTLE_SECONDS)
            daemons = bench.ask_json("cluster", "status", *cluster)["daemons"]
            sizes = {daemon["role"]: memory(daemon["pid"]) for daemon in daemons}

            job = ("-input", source, "-output", output, "-mapper", "sleep 60")
            application = bench.ask("streaming", *job, "--detach", *cluster)
            time.sleep(SETTLE_SECONDS)
            status = bench.ask_json("app", "status", application, *cluster)
            if not status["master_pid"]:
                raise BenchError(f"the job has no master: it is {status['state']}")
            sizes["master"] = memory(status["master_pid"])
            bench.ask("app", "kill", application, *cluster)
            return sizes
        finally:
            bench.ask("cluster", "down", *cluster)


ROWS = [Row("memory", "Resident memory", resident)]
