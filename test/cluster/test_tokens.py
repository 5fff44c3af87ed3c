"""Tokens, admins and the audit log."""

import getpass
import json
import os

import pytest
from harness import DENIED, NOT_FOUND, USAGE, write
from idl import Master, manager_of, refusal

QUEUES = """
security: {admins: [boss]}
queues:
  - {name: open}
  - {name: closed, submit: [ann], admins: [warden]}
"""


@pytest.fixture
def cluster(start_cluster):
    return start_cluster("--config", write("config.yaml", QUEUES))


def token_of(cluster, user, *options):
    return {"HEDDLE_TOKEN": cluster("token", "create", "--user", user, *options).out.strip()}


def audit(cluster):
    lines = (cluster.folder / "resourcemanager/audit.log").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_token_is_printed_alone_and_only_its_hash_is_kept(cluster):
    token, *rest = cluster("token", "create", "--user", "ann", "--comment", "her laptop").out.splitlines()
    assert rest == []
    cluster("app", "list", env={"HEDDLE_TOKEN": f"{token}\r\n"})
    (listed,) = cluster.json("token", "list")
    assert (listed["user"], listed["comment"], listed["created_by"]) == ("ann", "her laptop", getpass.getuser())
    secret = token.rpartition("_")[2]
    for path in filter(os.path.isfile, cluster.folder.rglob("*")):
        assert secret.encode() not in path.read_bytes() and bytes.fromhex(secret) not in path.read_bytes(), path
    wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
    assert "not valid" in cluster("app", "list", env={"HEDDLE_TOKEN": wrong}, code=DENIED).err


def test_tokens_and_their_revocation_outlast_a_crash(cluster):
    kept, revoked = token_of(cluster, "ann"), token_of(cluster, "bob")
    cluster("token", "revoke", "--user", "bob")
    cluster.kill_daemon("resourcemanager")
    cluster.up()
    cluster("app", "list", env=kept)
    cluster("app", "list", env=revoked, code=DENIED)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_token_that_ends_takes_its_connections_with_it(cluster, end):
    token = token_of(cluster, "ann", "--expires", "2s" if end == "expired" else "never")["HEDDLE_TOKEN"]
    with manager_of(cluster).hello(token) as peer:
        if end == "revoked":
            cluster("token", "revoke", token)
        assert peer.has_hung_up()
    assert end in cluster("app", "list", env={"HEDDLE_TOKEN": token}, code=DENIED).err


def test_what_a_tenant_makes_with_a_token_ends_with_it(cluster):
    first = token_of(cluster, "ann", "--expires", "1h")
    second = {"HEDDLE_TOKEN": cluster("token", "create", "--expires", "never", env=first).out.strip()}
    assert len({token["expires_at"] for token in cluster.json("token", "list")}) == 1
    assert "Revoked 2 tokens" in cluster("token", "revoke", first["HEDDLE_TOKEN"], env=first).err
    cluster("app", "list", env=second, code=DENIED)


def test_a_tenant_sees_and_revokes_only_their_own_tokens(cluster):
    ann, bob = token_of(cluster, "ann"), token_of(cluster, "bob")
    assert [token["user"] for token in json.loads(cluster("token", "list", "--json", env=bob).out)] == ["bob"]
    cluster("token", "revoke", ann["HEDDLE_TOKEN"], env=bob, code=NOT_FOUND)
    cluster("token", "revoke", "--user", "ann", env=bob, code=DENIED)
    cluster("app", "list", env=ann)


@pytest.mark.parametrize("name", ["a:b", "two words", "-dash", "x" * 200, "line\nbreak"])
def test_a_name_that_no_account_could_have_is_refused(cluster, name):
    assert "cannot name a user" in cluster("token", "create", f"--user={name}", code=USAGE).err


ADMINS_ONLY = [
    ("token", "create", "--user", "x"),
    ("queue", "reload"),
    ("node", "drain", "node-1"),
    ("node", "resume", "node-1"),
]


def test_admin_rights_follow_the_configuration_at_once(cluster):
    boss, ann = token_of(cluster, "boss"), token_of(cluster, "ann")
    for words in ADMINS_ONLY:
        cluster(*words, env=boss)
        assert "only an admin" in cluster(*words, env=ann, code=DENIED).err
    write(cluster.folder / "config.yaml", QUEUES.replace("boss", "ann"))
    cluster("queue", "reload")
    for words in ADMINS_ONLY:
        cluster(*words, env=ann)
        cluster(*words, env=boss, code=DENIED)


def test_queue_lists_and_queue_admins_hold_for_token_holders(cluster):
    if os.geteuid() != 0:
        pytest.skip("it needs root, for a node that takes every user's applications")
    ann, bob, warden = (token_of(cluster, name) for name in ("ann", "bob", "warden"))
    cluster("run", "--queue", "closed", "--", "true", env=bob, code=DENIED)
    with (
        Master(cluster, ann["HEDDLE_TOKEN"], queue="closed") as hers,
        Master(cluster, bob["HEDDLE_TOKEN"], queue="open") as his,
    ):
        cluster("app", "move", his.id, "closed", env=bob, code=DENIED)
        for verb in (["status"], ["why"], ["logs"], ["wait"], ["kill"], ["move", "--priority", 1]):
            cluster("app", *verb, hers.id, env=bob, code=DENIED)
            cluster("app", *verb, his.id, env=warden, code=DENIED)
        cluster("run", "--queue", "open", "--after", hers.id, "--", "true", env=bob, code=DENIED)
        for caller, seen in ((bob, [his.id]), (warden, [hers.id]), ({}, [hers.id, his.id])):
            assert [app["id"] for app in json.loads(cluster("app", "list", "--json", env=caller).out)] == seen
        cluster("app", "move", hers.id, "--priority", 1, env=warden)
        cluster("app", "logs", hers.id, env=warden)
    assert ("warden", "read_log", hers.id) in [
        (line["user"], line["action"], line["subject"]) for line in audit(cluster)
    ]


def test_the_audit_log_says_who_did_what(cluster):
    boss, ann = token_of(cluster, "boss"), token_of(cluster, "ann")
    name = 'a "name"\n{"user": "forged"}'
    job = cluster.detach("run", "--queue", "open", "--name", name, "--", "sleep", "1d")
    cluster("app", "kill", job, env=ann, code=DENIED)
    cluster("app", "kill", job, env=boss)
    with manager_of(cluster) as stranger:
        refusal(stranger.hello, "made up")
    me = getpass.getuser()
    lines = audit(cluster)
    assert [(line["user"], line["action"], line["outcome"]) for line in lines] == [
        *[(me, "create_token", "done")] * 2,
        (me, "submit_application", "done"),
        ("ann", "kill_application", "refused"),
        ("boss", "kill_application", "done"),
        ("", "hello", "refused"),
    ]
    assert lines[2]["detail"] == f"{name} in open"
    assert (lines[4]["subject"], lines[4]["as"]) == (job, boss["HEDDLE_TOKEN"].split("_")[1])
    assert lines[5]["from"] == "127.0.0.1"
    assert (cluster.folder / "resourcemanager/audit.log").stat().st_mode & 0o077 == 0


def test_no_caller_can_flood_the_others_out_of_the_audit_log(cluster):
    with manager_of(cluster).hello(token_of(cluster, "ann")["HEDDLE_TOKEN"]) as peer:
        refused = 0
        while refused < 12_000:
            for _ in range(100):
                peer.send("resume_node", node="node-1")
            refused += [refusal(peer.receive) for _ in range(100)].count("DENIED")
    cluster("node", "resume", "node-1")
    *anns, notice, admins = audit(cluster)[1:]
    assert "audit-overflow.log" in notice["detail"] and admins["outcome"] == "done"
    assert len(anns) + (cluster.folder / "resourcemanager/audit-overflow.log").read_text().count("\n") == refused
