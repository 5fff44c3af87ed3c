"""One tenant cannot use up a daemon: each limit gives a clear refusal, and harms nobody else."""

import contextlib
import getpass
import os
import struct

import pytest
from harness import OVER_LIMIT, wait_until, write
from idl import Master, Peer, Refused, manager_of, refusal, wire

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


def submit(peer, **fields):
    application = peer.call("new_application").application_id
    peer.call("submit_application", application_id=application, **fields)
    return application


@pytest.mark.parametrize("padding", ["variable", "report"])
def test_a_submission_that_passes_only_by_its_padding_stops_no_daemon(limited, padding):
    """The list of its words is too long for a message without that padding, which the store and the node do not get."""
    cluster, mine, _ = limited("{}")
    filler, daemons = "x" * 400_000, cluster.daemons()
    spec = wire.LaunchSpec(command=["true"] + ["a"] * 100_000, environment={"A": filler * (padding == "variable")})
    with manager_of(cluster).hello(mine) as peer:
        report = wire.Report(json=filler * (padding == "report"))
        application = submit(peer, master=spec, master_size=Master.SIZE, report=report, max_attempts=1)
    cluster("app", "wait", application, code=1)
    assert cluster.daemons() == daemons
    cluster("cluster", "down")
    cluster.up()
    assert cluster.status(application)["state"] == "FAILED"


def test_a_huge_command_is_refused_and_a_long_one_is_not_quoted_back_whole(limited):
    cluster, mine, _ = limited("{}")
    with Master(cluster, mine) as master:
        grant = master.grant()
        node = master.node_of(grant)
        assert refusal(node.call, "start_container", grant=grant, spec=wire.LaunchSpec(["x" * 5 * MIB])) == "LIMIT"
        node.call("start_container", grant=grant, spec=wire.LaunchSpec(["x" * 3 * MIB]))
        master.wait_for(lambda: master.exits)
        assert len(master.exits[0].message) <= 4096
        long_label = wire.Ask(size=Master.SIZE, count=1, place="host", label="x" * MIB)
        assert refusal(master.allocate, asks=[long_label]) == "INVALID"


def test_journals_count_against_their_user(limited):
    cluster, mine, other = limited("{}")
    with contextlib.ExitStack() as masters:
        outcomes = [
            refusal(
                masters.enter_context(Master(cluster, mine)).manager.call,
                "append_journal",
                index=0,
                entry=bytes(15 * MIB),
            )
            for _ in range(35)
        ]
        assert outcomes == [None] * 34 + ["LIMIT"]
        assert is_served(cluster, other)
    with Master(cluster, mine) as master:
        master.manager.call("append_journal", index=0, entry=bytes(15 * MIB))


def test_calls_that_wait_count_even_after_their_connection_has_closed(limited):
    cluster, mine, other = limited("{requests_per_second: 1000000}")
    with pytest.raises(Refused, match="waiting for their answers"):
        for _ in range(20):
            with manager_of(cluster).hello(other) as peer:
                for _ in range(2000):
                    peer.send("list_nodes", awaited=["absent"], wait_millis=60_000)
                peer.call("who_am_i")
    assert is_served(cluster, mine)


def test_a_container_that_has_ended_can_leave_no_call_on_its_node(limited, tmp_path):
    cluster, mine, _ = limited("{}")
    with Master(cluster, mine) as master:
        grant = master.grant()
        master.launch(grant, f"printf $HEDDLE_CONTAINER_TOKEN > {tmp_path}/token")
        master.wait_for(lambda: master.exits)
        with Peer(grant.node.address, grant.node.name, cluster.folder / "ca.pem") as node:
            assert refusal(node.hello((tmp_path / "token").read_text()).call, "call_master") == "STALE"


def test_a_tenant_pushes_only_their_own_applications_out_of_the_history(start_cluster):
    cluster = start_cluster("--config", write("config.yaml", "applications: {history: 4}"))
    cluster("run", "--", "echo", "kept")
    kept = cluster.status()["id"]
    if os.geteuid() != 0:
        pytest.skip("it needs root, for a node that takes every user's applications")
    with manager_of(cluster).hello(cluster("token", "create", "--user", "other").out.strip()) as peer:
        for _ in range(20):
            peer.call("kill_application", application_id=submit(peer, external_master=True))
    assert len(cluster.json("app", "list")) == 4
    assert "kept" in cluster("app", "logs", kept).out


def test_a_join_line_is_worth_nothing_once_it_has_ended_and_cannot_fill_the_cluster(limited):
    cluster, mine, _ = limited("{}")
    with manager_of(cluster).hello(mine) as admin, contextlib.ExitStack() as hosts:
        line = admin.call("create_token", joins=True)
        *_, host = (hosts.enter_context(manager_of(cluster)).hello(line.token) for _ in range(20))
        tokens = [host.call("enrol_node", node=f"n{n}", nonce=str(n)).token for n in range(1000)]
        assert refusal(host.call, "enrol_node", node="one-more", nonce="0") == "LIMIT"
        assert refusal(host.call, "enrol_node", node="10.0.0.1", nonce="0") == "INVALID"
        unseen = hosts.enter_context(manager_of(cluster)).hello(tokens[0])
        admin.call("revoke_tokens", id=line.info.id)
        assert unseen.has_hung_up()
        with manager_of(cluster) as again:
            assert refusal(again.hello, tokens[0]) == "STALE"


def test_a_node_cannot_describe_itself_at_any_length(limited):
    cluster, *_ = limited("{}")
    with manager_of(cluster).hello((cluster.folder / "node-1/token").read_text()) as node:
        offer = {"node": wire.NodeAddress(name="node-1", host="x" * MIB), "capacity": wire.Resources()}
        assert refusal(node.call, "register_node", **offer) == "LIMIT"
    assert cluster.nodes()["node-1"]["state"] == "RUNNING"
