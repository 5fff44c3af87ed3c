"""One tenant cannot use up a daemon: each limit gives a clear refusal, and harms nobody else."""

import contextlib
import getpass
import struct

import pytest
from harness import OVER_LIMIT, wait_until, write
from idl import Master, Refused, manager_of, refusal, wire

MIB = 1 << 20


@pytest.fixture
def limited(start_cluster):
    """Starts a cluster with these limits. Returns it, a token of its owner's, and another tenant's."""

    def start(limits):
        cluster = start_cluster("--config", write("config.yaml", f"limits: {limits}"))
        return cluster, *(
            cluster("token", "create", "--user", name).out.strip() for name in (getpass.getuser(), "other")
        )

    return start


def is_served(cluster, token):
    with manager_of(cluster) as peer:
        return refusal(peer.hello, token) is None and refusal(peer.call, "list_nodes") is None


def test_connections(limited):
    cluster, mine, other = limited("{connections: 5}")
    with contextlib.ExitStack() as open_ones:
        for _ in range(5):
            open_ones.enter_context(manager_of(cluster)).hello(mine)
        assert "limits.connections" in cluster("app", "list", code=OVER_LIMIT).err
        assert is_served(cluster, other)
    wait_until(lambda: is_served(cluster, mine), "closed connections no longer count")


def test_a_masters_connections(limited):
    cluster, mine, _ = limited("{}")
    with Master(cluster, mine) as master:
        for _ in range(15):
            master.enter_context(manager_of(cluster)).hello(master.token)
        with manager_of(cluster) as one_more:
            assert refusal(one_more.hello, master.token) == "LIMIT"


def test_the_rate_of_calls_counts_across_connections(limited):
    cluster, mine, other = limited("{requests_per_second: 20}")
    with pytest.raises(Refused, match=r"LIMIT.*limits\.requests_per_second"):
        for _ in range(1000):
            with manager_of(cluster).hello(other) as peer:
                for _ in range(10):
                    peer.call("who_am_i")
    assert is_served(cluster, mine)
    wait_until(lambda: is_served(cluster, other), "the tenant may call again")


def test_a_master_that_calls_too_often_is_made_to_wait_and_not_failed(limited):
    cluster, mine, _ = limited("{requests_per_second: 20}")
    with Master(cluster, mine) as master:
        # Its allowance is 160 a second, and 320 at once.
        for _ in range(450):
            master.manager.send("register_master")
        assert {master.manager.receive().application_id for _ in range(450)} == {master.id}


def test_applications_that_have_not_ended(limited):
    cluster, _, other = limited("{applications: 2}")
    jobs = [cluster.detach("run", "--", "sleep", "1d") for _ in range(2)]
    assert "limits.applications" in cluster("run", "--", "true", code=OVER_LIMIT).err
    with manager_of(cluster).hello(other) as peer:
        assert [refusal(peer.call, "new_application") for _ in range(3)] == [None, None, "LIMIT"]
    cluster("app", "kill", jobs.pop())
    cluster("run", "--cpus", "0.1", "--memory", "64M", "--", "true")
    cluster("app", "kill", jobs.pop())


def test_a_message_over_the_limit_is_refused_by_its_length_alone(limited):
    cluster, mine, other = limited("{}")
    with manager_of(cluster).hello(other) as peer:
        peer.socket.sendall(struct.pack(">I", 32 * MIB + 1))
        assert peer.has_hung_up()
    assert is_served(cluster, mine)


def test_unfinished_messages_are_bounded_over_all_of_a_tenants_connections(limited):
    cluster, mine, other = limited("{}")
    most_of_one = struct.pack(">I", 32 * MIB) + bytes(31 * MIB)
    with contextlib.ExitStack() as open_ones, pytest.raises(OSError):
        for _ in range(12):
            open_ones.enter_context(manager_of(cluster)).hello(other).socket.sendall(most_of_one)
            assert is_served(cluster, mine)
    assert "may be sending at most 256 MiB" in (cluster.folder / "resourcemanager/daemon.log").read_text()


def test_replies_that_are_never_read_are_bounded(limited):
    cluster, mine, _ = limited("{}")
    with Master(cluster, mine) as master, manager_of(cluster).hello(mine) as deaf:
        version = deaf.call("get_application", application_id=master.id).version
        for _ in range(400):
            deaf.send("get_application", application_id=master.id, known_version=version, wait_millis=30_000)
        deaf.call("who_am_i")
        master.allocate(report=wire.Report(progress=0, json=" " * MIB))
        outcomes = [refusal(deaf.receive) for _ in range(400)]
    assert set(outcomes) == {None, "LIMIT"} and outcomes.count(None) < 300


def test_a_master_cannot_fill_the_scheduler_with_asks(limited):
    cluster, mine, _ = limited("{}")
    with Master(cluster, mine) as master:
        kinds = [wire.Ask(priority=priority, size=Master.SIZE, count=1) for priority in range(300)]
        places = [wire.Ask(priority=0, size=Master.SIZE, count=1, place=f"host-{n}") for n in range(100_001)]
        assert [refusal(master.allocate, asks=asks) for asks in (kinds, places)] == ["LIMIT", "LIMIT"]
        master.grant()
