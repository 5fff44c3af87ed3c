"""`heddle simulate`, on traces small enough to work out by hand, on synthetic jobs and on a cluster's history."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import NOT_FOUND, USAGE, write

MIB = 2**20
TWO_QUEUES = "queues: [{name: a, guarantee: 50%}, {name: b, guarantee: 50%}]\n"


def trace(*jobs):
    """Each job is its time, and its input and shuffle in MiB."""
    rows = [f"job{n}\t{at}\t0\t{read * MIB}\t{shuffled * MIB}\t0\n" for n, (at, read, shuffled) in enumerate(jobs)]
    return write("trace.tsv", "".join(rows))


def test_a_trace_gives_a_map_for_each_block_and_a_reducer_for_each_gibibyte(heddle):
    result = heddle.json("simulate", "--trace", trace((0, 0, 0), (5, 1280, 2048), (9, 129, 1)), "--nodes", 3)
    assert (result["jobs"], result["maps"], result["tasks"], result["unfinished_jobs"]) == (3, 13, 16, 0)
    assert result["kills"] == 0


def test_on_one_core_tasks_run_end_to_end(heddle):
    result = heddle.json("simulate", "--trace", trace((0, 12800, 0)), "--nodes", 1, "--cpus", 1)
    assert result["simulated_seconds"] == pytest.approx(100 * 18, rel=0.05)
    assert result["utilisation"] == pytest.approx(1)
    assert (result["node_local"], result["grants"]) == (1, 2)


def test_two_files_are_compared_on_the_same_jobs(heddle):
    on, off = write("on.yaml", TWO_QUEUES), write("off.yaml", TWO_QUEUES + "preemption: {enabled: false}")
    options = ["--config", on, "--config", off, "--nodes", 10, "--jobs", 150, "--load", "90%"]
    first = heddle.json("simulate", *options, "--html", "report.html")
    (second,) = first["compared"]
    assert first["jobs"] == second["jobs"] == 150 and first["tasks"] == second["tasks"]
    assert first["yields"] > 0 and second["yields"] == second["kills"] == 0
    assert first["wait_seconds"]["p90"] < second["wait_seconds"]["p90"]
    assert first["fairness"] > second["fairness"]
    assert sum(queue["tasks"] for queue in first["queues"]) == first["tasks"]
    assert re.search(r"^a +\S*on.yaml .*\na +\S*off.yaml ", heddle("simulate", *options).out, re.MULTILINE)
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", Path("report.html").read_text())]
    assert [len(chart.findall("polygon") + chart.findall("polyline")) for chart in charts] == [2] * 8


def test_a_queue_keeps_its_jobs_under_a_new_parent(heddle):
    flat = write("flat.yaml", TWO_QUEUES)
    nested = write("nested.yaml", "queues: [{name: new}, {name: lab, queues: [{name: a}, {name: b}]}]")
    first = heddle.json("simulate", "--config", flat, "--config", nested, "--nodes", 5, "--jobs", 30)
    before, after = ({queue["name"]: queue["jobs"] for queue in run["queues"]} for run in (first, *first["compared"]))
    assert after == {"new": 0, "lab.a": before["a"], "lab.b": before["b"]}


def test_waiting_for_a_host_raises_locality(heddle):
    impatient = write("now.yaml", "placement: {node_delay: 0s, rack_delay: 0s}")
    patient = write("wait.yaml", "placement: {node_delay: 30s}")
    result = heddle.json("simulate", "--config", impatient, "--config", patient, "--nodes", 30, "--jobs", 100)
    assert result["node_local"] < result["compared"][0]["node_local"]


def test_the_seed_alone_decides_the_result(heddle):
    first, again, other = (heddle.json("simulate", "--nodes", 5, "--jobs", 50, "--seed", seed) for seed in (7, 7, 8))
    assert first == again != other


def test_jobs_that_can_never_run_are_counted(heddle):
    config = write("c.yaml", "queues: [{name: a, max_running: 0}, {name: b, cap: {cpus: 0.5}}]")
    result = heddle("simulate", "--config", config, "--nodes", 2, "--jobs", 30)
    assert "30 jobs never did: the queue 'b' caps" in result.out


def test_a_bad_trace_is_refused_with_its_line(heddle):
    write("bad.tsv", "job0\t1\t1\t1\t1\t1\njob1\t2\t1\tmany\t1\t1\n")
    assert "bad.tsv, line 2: 'many'" in heddle("simulate", "--trace", "bad.tsv", code=USAGE).err
    heddle("simulate", "--history", code=NOT_FOUND)


def test_a_clusters_history_is_replayed_in_its_own_queues(start_cluster):
    cluster = start_cluster("--nodes", 2, "--cpus", 1, "--memory", "2G", "--config", write("c.yaml", TWO_QUEUES))
    for queue in "abb":
        cluster("run", "--queue", queue, "--", "true")
    result = cluster.json("simulate", "--history")
    assert [(queue["name"], queue["jobs"]) for queue in result["queues"]] == [("a", 1), ("b", 2)]
    assert result["nodes"] == 2
    used = sum(application["usage"]["core_seconds"] for application in cluster.json("app", "list"))
    assert result["core_seconds"] == pytest.approx(used, rel=0.01)
