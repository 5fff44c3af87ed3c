"""Applications that wait for others."""

from pathlib import Path

from harness import FAILED, NOT_FOUND

SMALL = ("--cpus", "0.1", "--memory", "64M")


def test_a_command_starts_once_all_before_it_have_succeeded(anywhere, gate):
    first = anywhere.detach("run", *SMALL, "--", "sh", "-c", f"{gate.wait}; echo 1 >> order")
    second = anywhere.detach("run", *SMALL, "--after", "last", "--", "sh", "-c", "echo 2 >> order")
    third = anywhere.detach("run", *SMALL, "--after", first, "--after", second, "--", "sh", "-c", "echo 3 >> order")
    gate.await_arrivals()
    status = anywhere.status(second)
    assert (status["state"], status["containers"]) == ("ACCEPTED", 0)
    assert status["message"] == f"waiting for {first} to succeed"
    gate.open()
    anywhere("app", "wait", third)
    anywhere("run", "--after", first, "--", "sh", "-c", "echo 4 >> order")
    assert Path("order").read_text() == "1\n2\n3\n4\n"


def test_a_failure_passes_down_the_chain_and_nothing_of_it_runs(anywhere, gate):
    chain = [anywhere.detach("run", *SMALL, "--", "sh", "-c", f"{gate.wait}; exit 3")]
    for _ in range(2):
        chain.append(anywhere.detach("run", "--after", chain[-1], "--", "touch", "ran"))
    gate.open()
    assert f"after {chain[1]}, which failed" in anywhere("app", "wait", chain[2], code=FAILED).err
    assert (
        f"after {chain[0]}, which failed" in anywhere("run", "--after", chain[0], "--", "touch", "ran", code=FAILED).err
    )
    assert not Path("ran").exists()


def test_one_that_waits_can_be_killed_alone(anywhere, gate):
    first = anywhere.detach("run", *SMALL, "--", "sh", "-c", gate.wait)
    anywhere("app", "kill", anywhere.detach("run", "--after", first, "--", "touch", "ran"))
    gate.open()
    anywhere("app", "wait", first)
    assert not Path("ran").exists()


def test_an_unknown_application_cannot_be_waited_for(anywhere):
    anywhere("run", "--after", "application_1_0001", "--", "true", code=NOT_FOUND)


def test_the_wait_outlasts_a_restart(cluster):
    for node in cluster.nodes():
        cluster("node", "drain", node)
    first = cluster.detach("run", "--", "sh", "-c", "echo 1 >> order")
    second = cluster.detach("run", "--after", first, "--", "sh", "-c", "echo 2 >> order")
    cluster.kill_daemon("resourcemanager")
    cluster.up()
    assert cluster.status(second)["wait"]["reason"] == "AFTER_APPLICATION"
    cluster("node", "resume", "node-1")
    cluster("app", "wait", second)
    assert Path("order").read_text() == "1\n2\n"
