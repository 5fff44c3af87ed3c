"""--detach, and the `app` and `node` commands."""

import json
import os
import re
from pathlib import Path

from harness import FAILED, ONE_MAP_A_FILE, is_alive, lines, script, wait_until, write


def test_a_detached_job_can_be_listed_inspected_and_awaited(anywhere, gate):
    write("in", "b\t2\na\t1\n")
    mapper = script("map.sh", f"echo said by the mapper >&2; {gate.wait}; cat")
    submitted = anywhere.streaming(
        *ONE_MAP_A_FILE, "-mapper", mapper, "-reducer", "NONE", "--detach", "--name", "nightly"
    )
    assert re.fullmatch(r"application_\d+_\d{4}\n", submitted.out)
    application = submitted.id
    gate.await_arrivals()

    running = anywhere.status(application)
    assert running.items() >= {"id": application, "name": "nightly", "state": "RUNNING", "queue": "default"}.items()
    assert is_alive(running["master_pid"])
    assert (running["containers"], running["used"]["millicores"]) == (2, 1000)
    assert [app["id"] for app in anywhere.json("app", "list", "--running")] == [application]
    assert re.search(rf"^{application} +nightly .* RUNNING ", anywhere("app", "list").out, re.MULTILINE)
    assert re.search(r"^State +RUNNING$", anywhere("app", "status").out, re.MULTILINE)
    wait_until(lambda: "said by the mapper" in anywhere("app", "logs", application).out, "the log has the line")

    waiting = anywhere.start("app", "wait", application)
    gate.open()
    assert waiting.finish().counters["Map input records"] == 2
    assert lines() == [b"b\t2", b"a\t1"]
    ended = anywhere.json("app", "wait", "last")
    assert ended.items() >= {"state": "SUCCEEDED", "progress": 1, "containers": 0, "master_pid": None}.items()
    assert ended["submitted_at"] <= ended["started_at"] <= ended["finished_at"]
    assert re.search(r"==> container_\S+ stderr on \S+ <==\nsaid by the mapper\n", anywhere("app", "logs").out)
    assert anywhere.json("app", "list", "--running") == []


def test_kill_ends_a_job_and_leaves_nothing(anywhere, gate):
    write("in", "x\n")
    application = anywhere.streaming("--detach", "-reducer", script("reduce.sh", f"cat; {gate.wait}")).id
    [reducer] = gate.await_arrivals()
    assert "was killed" in anywhere("app", "kill", application).err
    assert not is_alive(reducer)
    assert sorted(os.listdir()) == ["in", "reduce.sh"]
    assert anywhere.status(application)["state"] == "KILLED"
    anywhere("app", "wait", application, code=FAILED)


def test_an_attached_job_that_is_killed_from_elsewhere_fails(anywhere, gate):
    write("in", "x\n")
    job = anywhere.start_streaming("-mapper", script("map.sh", gate.wait))
    gate.await_arrivals()
    anywhere("app", "kill", "last")
    assert "was killed" in job.finish(FAILED).err


def test_history_keeps_each_outcome_in_order(anywhere):
    good = anywhere.detach("run", "--name", "good", "--", "echo", "said well")
    anywhere("app", "wait", good)
    bad = anywhere.detach("run", "--name", "bad", "--", "sh", "-c", "echo said badly >&2; exit 5")
    failure = anywhere("app", "wait", bad, "--json", code=FAILED)
    assert "code 5" in json.loads(failure.out)["message"]
    assert "had already succeeded" in anywhere("app", "kill", good).err
    listed = [(app["id"], app["name"], app["state"]) for app in anywhere.json("app", "list")]
    assert listed == [(good, "good", "SUCCEEDED"), (bad, "bad", "FAILED")]
    assert [app["id"] for app in anywhere.json("app", "list", "--limit", 1)] == [bad]
    assert "said well" in anywhere("app", "logs", good).out
    assert "said badly" in anywhere("app", "logs", "last").out


def test_wait_prints_what_a_detached_job_would_have(heddle):
    application = heddle.detach("mr", "pi", "--samples", 1000)
    assert heddle("app", "wait", application).out == heddle("mr", "pi", "--samples", 1000).out


def test_a_job_that_waits_for_room_can_be_killed(start_cluster, gate):
    cluster = start_cluster("--cpus", 1)
    first = cluster.detach("run", "--", "sh", "-c", gate.wait)
    gate.await_arrivals()
    second = cluster.detach("run", "--", "touch", "ran")
    cluster("app", "kill", second)
    gate.open()
    cluster("app", "wait", first)
    assert not Path("ran").exists()


def test_a_job_that_is_killed_before_its_master_starts_leaves_nothing(start_cluster, gate):
    cluster = start_cluster("--cpus", 1, "--memory", "256M")
    write("in", "x\n")
    holder = cluster.start("run", "--", "sh", "-c", gate.wait)
    gate.await_arrivals()
    while cluster.status(cluster.detach("run", "--", "true"))["master_node"]:
        pass  # Until there is no room for another master.
    application = cluster.mr("sort", "--detach").id
    assert cluster.status(application)["state"] == "ACCEPTED"
    cluster("app", "kill", application)
    assert os.listdir() == ["in"]
    gate.open()
    holder.finish()


def test_node_list_shows_what_is_used(cluster, gate):
    nodes = cluster.nodes()
    assert list(nodes) == ["node-1", "node-2", "node-3"]
    for node in nodes.values():
        assert node["state"] == "RUNNING"
        assert (node["capacity"]["millicores"], node["capacity"]["memory_bytes"]) == (1000, 2 << 30)
    command = cluster.start("run", "--cpus", 0.5, "--memory", "300M", "--", "sh", "-c", gate.wait)
    gate.await_arrivals()
    used = [node["used"] for node in cluster.nodes().values()]
    assert sum(each["millicores"] for each in used) == 500
    assert sum(each["memory_bytes"] for each in used) == cluster.status()["used"]["memory_bytes"] > 300 << 20
    assert re.search(r"^node-\d .* RUNNING +0\.5 / 1 ", cluster("node", "list").out, re.MULTILINE)
    gate.open()
    command.finish()


def test_node_list_with_no_cluster_shows_this_machine(heddle):
    [node] = heddle.json("node", "list")
    assert 1000 <= node["capacity"]["millicores"] <= 1000 * os.cpu_count()


def test_many_jobs_share_a_cluster_with_room_for_one_task(start_cluster):
    cluster = start_cluster("--cpus", 1, "--memory", "512M")
    write("in", "b\na\n")
    jobs = [cluster.start("mr", "sort", "--input", "in", "--output", number, "--reducers", 2) for number in range(12)]
    for number, job in enumerate(jobs):
        job.finish()
        assert lines(str(number)) == [b"a", b"b"]
