"""Two teams share real daemons: borrowing, yielding, preemption, reasons for waiting, reloading and moving."""

import os
import pty
import re
from pathlib import Path

import pytest
from harness import CANNOT_FIT, MAPS, NOT_FOUND, USAGE, define, lines, script, wait_until, write

TEAMS = "queues: [{name: etl, guarantee: 50%}, {name: research, guarantee: 50%}]\n"
NO_PREEMPTION = "preemption: {enabled: false}\n"


@pytest.fixture
def shared(start_cluster):
    """Starts two nodes of one core with this configuration."""
    return lambda config: start_cluster(
        "--nodes", 2, "--cpus", 1, "--memory", "2G", "--config", write("c.yaml", config)
    )


def queues(cluster):
    return {queue["name"]: queue for queue in cluster.json("queue", "list")}


def hold(cluster, gate, *options):
    return cluster.detach("run", *options, "--", "sh", "-c", gate.wait)


def await_reason(cluster, application, reason):
    def is_given():
        return [wait["reason"] for wait in cluster.json("app", "why", application)["waits"]] == [reason]

    wait_until(is_given, f"it waits for the reason {reason}")


def test_a_lone_job_fills_the_cluster_and_yields_between_tasks(shared, tmp_path, gate):
    cluster = shared(TEAMS + "preemption: {grace: 1h}")
    write("in", "x\n" * 8)
    first_two = f'[ "$mapreduce_task_partition" -ge 2 ] || {{ {gate.wait}; }}'
    mapper = script("map.sh", f"{first_two}; echo map >> {tmp_path}/log; cat")
    job = cluster.start_streaming("--queue", "etl", *define({MAPS: 8}), "-mapper", mapper)
    gate.await_arrivals(2)
    assert queues(cluster)["etl"]["used"]["millicores"] == 2000
    guest = cluster.detach("run", "--queue", "research", "--", "true")
    await_reason(cluster, guest, "PREEMPTING")
    gate.open()
    cluster("app", "wait", guest)
    result = job.finish()
    assert len(lines()) == 8
    assert result.counters["Launched map tasks"] == 8
    assert queues(cluster)["etl"]["usage"]["preempted"] == 0


def test_a_long_task_is_killed_after_the_grace_period_as_often_as_needed_and_costs_no_retry(shared, gate):
    cluster = shared(TEAMS + "preemption: {grace: 50ms}")
    write("in", "x\n" * 2)
    properties = define({MAPS: 2, "mapreduce.map.maxattempts": 1})
    job = cluster.start_streaming("--queue", "etl", *properties, "-mapper", script("map.sh", f"{gate.wait}; cat"))
    for kills in range(5):
        gate.await_arrivals(2 + kills)
        assert cluster("run", "--queue", "research", "--", "echo", "my turn").out == "my turn\n"
    gate.open()
    assert job.finish().counters["Killed map tasks"] == 5
    assert len(lines()) == 2


def test_a_preempted_command_starts_again(shared, gate):
    cluster = shared(TEAMS + "preemption: {grace: 0s}")
    commands = [hold(cluster, gate, "--queue", "etl") for _ in range(2)]
    gate.await_arrivals(2)
    cluster("run", "--queue", "research", "--", "true")
    gate.await_arrivals(3)
    gate.open()
    assert sorted("preempted 1 time" in cluster("app", "wait", command).err for command in commands) == [False, True]


def test_twenty_jobs_finish_on_two_cores(shared):
    cluster = shared(TEAMS)
    write("in", "a b a\n")
    jobs = [
        cluster.mr("wordcount", "--detach", "--queue", ("etl", "research")[number % 2], output=f"out-{number}").id
        for number in range(20)
    ]
    for number, job in enumerate(jobs):
        cluster("app", "wait", job)
        assert lines(f"out-{number}") == [b"a\t2", b"b\t1"]


def test_the_limit_that_binds_is_shown_and_a_reload_lifts_it(shared, gate):
    cluster = shared("queues: [{name: small, cap: {cpus: 1}}]")
    hold(cluster, gate)
    gate.await_arrivals()
    waiting = hold(cluster, gate)
    await_reason(cluster, waiting, "QUEUE_CAP")
    assert re.search(rf"{waiting} .* queue 'small' uses 1 core, .* of its cap of 1 core", cluster("app", "list").out)
    assert "raise the queue's cap" in cluster("app", "why", waiting).out
    assert queues(cluster)["small"]["demand"]["millicores"] == 2000

    refused = cluster("queue", "reload", write("new.yaml", "queues:\n  - name: small\n    wieght: 2\n"), code=USAGE)
    assert re.search("new.yaml, line 3: .*Did you mean 'weight'", refused.err)
    assert "new.yaml is empty" in cluster("queue", "reload", write("new.yaml", ""), code=USAGE).err
    assert "still has applications" in cluster("queue", "reload", write("new.yaml", TEAMS), code=USAGE).err
    assert queues(cluster)["small"]["cap"]["millicores"] == 1000

    write(cluster.folder / "config.yaml", "queues: [{name: small}]")
    cluster("queue", "reload")
    gate.await_arrivals(2)
    assert "not waiting" in cluster("app", "why", waiting).out
    gate.open()


def test_a_move_frees_an_application_from_its_queues_limit(shared):
    cluster = shared("queues: [{name: closed, max_running: 0}, {name: open}]")
    application = cluster.detach("run", "--queue", "closed", "--", "true")
    await_reason(cluster, application, "QUEUE_RUNNING_LIMIT")
    assert "Did you mean 'open'" in cluster("app", "move", application, "--queue", "opne", code=NOT_FOUND).err
    cluster("app", "move", application, "--queue", "open")
    cluster("app", "wait", application)
    usage = cluster.json("queue", "show", "open")["users"][0]["usage"]
    assert usage["containers"] == 1 and usage["core_seconds"] > 0


def test_a_higher_priority_goes_first(shared, gate):
    cluster = shared(NO_PREEMPTION)
    hold(cluster, gate)
    blocker = hold(cluster, gate)
    gate.await_arrivals(2)
    log = Path("log").absolute()
    waiting = [cluster.detach("run", "--priority", p, "--", "sh", "-c", f"echo {p} >> {log}") for p in (0, 7, -3)]
    for application in waiting:
        await_reason(cluster, application, "NO_ROOM")
    cluster("app", "kill", blocker)
    for application in waiting:
        cluster("app", "wait", application)
    assert log.read_text().split() == ["7", "0", "-3"]
    gate.open()


def test_what_can_never_run_is_refused_at_submission(shared):
    cluster = shared(TEAMS)
    assert "Did you mean 'research'" in cluster("run", "--queue", "reserch", "--", "true", code=NOT_FOUND).err
    assert "the nearest has 1 core" in cluster("run", "--cpus", 2, "--", "true", code=CANNOT_FIT).err
    assert "no node offers" in cluster("run", "--gpus", 1, "--", "true", code=CANNOT_FIT).err
    assert cluster.json("app", "list") == []


def test_containers_get_their_own_gpus_on_a_labelled_node(shared, gate):
    cluster = shared("nodes: {by_name: {node-2: {labels: [big], rack: r2, resources: {gpu: [3, 5]}}}}")
    assert [(node["rack"], node["labels"]) for node in cluster.nodes().values()] == [
        ("/default-rack", []),
        ("/r2", ["big"]),
    ]
    show = ["--cpus", 0.5, "--", "sh", "-c", 'echo "$HEDDLE_NODE ${CUDA_VISIBLE_DEVICES-unset}"']
    assert cluster("run", "--label", "big", *show).out == "node-2 \n"
    hold(cluster, gate, "--gpus", 1, "--cpus", 0.5)
    gate.await_arrivals()
    assert cluster("run", "--gpus", 1, *show).out == "node-2 5\n"
    gate.open()


def test_queues_are_shown_as_a_tree_and_live(shared, gate):
    cluster = shared("queues: [{name: research, guarantee: 50%, queues: [{name: vision, weight: 2}]}]")
    application = hold(cluster, gate)
    gate.await_arrivals()
    assert re.search(
        r"^research +1 +50% .*\n  vision +2 +- +- +50% +50% +50% +1 +0", cluster("queue", "list").out, re.M
    )
    assert "order: fair" in cluster("queue", "show", "vision").out
    assert application in cluster("top").out

    screen, terminal = pty.openpty()
    top = cluster.start("top", "--interval", "50ms", stdin=terminal, stdout=terminal)
    shown = bytearray()

    def last_frame():
        shown.extend(os.read(screen, 65536))
        frames = shown.decode().split("\x1b[H")
        return frames[-2] if len(frames) > 2 else ""

    wait_until(lambda: application in last_frame(), "the application is shown")
    gate.open()
    wait_until(lambda: application not in last_frame(), "the application has gone")
    os.write(screen, b"q")
    top.finish()
    wait_until(lambda: shown.extend(os.read(screen, 65536)) or shown.endswith(b"\x1b[?1049l"), "the screen is back")
    for descriptor in (screen, terminal):
        os.close(descriptor)
