"""`heddle submit` with a master of the user's own: app.yaml, what the master is given, and the ways it can end."""

import json
import signal
import sys
import tarfile

import pytest
from harness import BINARY, CANNOT_FIT, FAILED, INTERRUPTED, OVER_LIMIT, USAGE, script, wait_until, write

MASTERS = BINARY.parent / "heddle_test_masters"


def app(*command, **keys):
    """Writes app.yaml, as JSON is YAML."""
    return write("app.yaml", json.dumps({"master": {"command": [str(word) for word in command]}} | keys))


def test_a_master_runs_containers_and_its_output_is_shown(anywhere):
    result = anywhere("submit", app(MASTERS, "plain", name="mine", type="DEMO"), "--", 3, "sh", "-c", "exit $NUMBER")
    ends = sorted(line.split(" ", 2)[2] for line in result.out.splitlines() if line.startswith("exit "))
    assert ends == [f"exited with code {code}" for code in range(3)]
    assert "succeeded" in result.err
    status = anywhere.status()
    assert (status["name"], status["type"], status["progress"]) == ("mine", "DEMO", 1)
    assert status["report"] == {"status": "stored 3"}


def test_what_a_master_prints_after_it_has_finished_is_shown(anywhere):
    command = f"{MASTERS} plain 1 true > /dev/null; for i in $(seq 50); do /bin/true; done; echo result"
    assert anywhere("submit", app("sh", "-c", command)).out == "result\n"


def test_files_are_found_beside_the_yaml_file_and_reach_the_master_and_its_containers(anywhere, tmp_path):
    write("project/data/words", "pear\n")
    with tarfile.open("project/env.tgz", "w:gz") as archive:
        archive.add(write("lib", "fig\n"), "lib")
    script("project/show.sh", f'echo $(cat list env/lib) "$FRUIT" $LEVEL $OUTER >> {tmp_path}/seen')
    write(
        "project/app.yaml",
        f"""
        env: {{FRUIT: two words, LEVEL: all}}
        files: [show.sh, data/words#list]
        archives: env.tgz#env
        master:
          command: ./show.sh && exec {MASTERS} plain
          env: {{LEVEL: master}}
        """,
    )
    anywhere("submit", "project/app.yaml", "--", 1, "show.sh", env={"OUTER": "outer", "FRUIT": "overridden"})
    assert (tmp_path / "seen").read_text() == "pear fig two words master outer\n" * 2
    assert anywhere.status()["name"] == "project"


def test_with_no_files_the_master_and_its_containers_start_beside_the_yaml_file(heddle):
    script("project/task", "echo ran > result")
    result = write("project/result", "")
    write("project/sweep.yml", f"master: {{command: {MASTERS} plain 1 ./task}}")
    heddle("submit", "project/sweep.yml")
    assert (result.read_text(), heddle.status()["name"]) == ("ran\n", "sweep")


def test_extra_arguments_stay_data_in_a_shell_command(heddle):
    write("app.yaml", "attempts: 1\nmaster:\n  command: |\n    printf '<%s>'\n")
    assert heddle("submit", "app.yaml", "--", "a b", "$HOME;", "--name", code=FAILED).out == "<a b><$HOME;><--name>"


def test_the_command_line_overrides_the_file(start_cluster):
    cluster = start_cluster("--config", write("queues.yaml", "queues: [{name: a}, {name: b}, {name: c}]"))
    path = app(MASTERS, "plain", 1, "true", name="filed", queue="b", priority=4)
    for options, expected in (
        ((), ("filed", "b", 4)),
        (("--name", "n", "--queue", "c", "--priority", 7), ("n", "c", 7)),
    ):
        application = cluster.detach("submit", path, *options)
        status = cluster.json("app", "wait", application)
        assert (status["name"], status["queue"], status["priority"]) == expected


@pytest.mark.parametrize(
    ("mode", "attempts", "reason"),
    [
        ("crash", 2, "its master was killed by SIGABRT before it had finished"),
        ("leave", 2, "its master exited with code 0 before it had finished"),
        ("throw", 1, "the model diverged"),
        ("greedy", 1, "1000 cores"),
        ("verbose", 1, "the report is larger than 1 MiB"),
        ("later", 1, "posted"),
    ],
)
def test_a_master_that_goes_wrong_ends_with_the_reason_and_holds_nothing(cluster, mode, attempts, reason):
    result = cluster("submit", app(MASTERS, mode, 2, "sleep", "infinity", attempts=2), code=FAILED)
    assert reason in result.err.replace("1,000", "1000")
    status = cluster.status()
    assert (status["state"], status["attempt"], status["containers"]) == ("FAILED", attempts, 0)
    assert status["usage"]["containers"] == 2 * attempts


def test_a_master_that_never_registers_ends_with_that_reason(start_cluster):
    cluster = start_cluster("--config", write("config.yaml", "applications: {register_timeout: 1s}"))
    result = cluster("submit", app("sleep", "infinity", attempts=1), code=FAILED)
    assert "its master did not register in time" in result.err


def test_a_masters_last_words_are_shown_once_and_kept(heddle):
    result = heddle("submit", app("sh", "-c", "echo no licence >&2; exit 3", attempts=1), code=FAILED)
    assert result.err.count("no licence") == 1
    assert "its master exited with code 3" in result.err
    assert heddle.status()["message"].endswith("no licence")


def test_a_master_that_outgrows_its_memory_is_told_the_key_to_raise(heddle):
    hungry = [sys.executable, "-c", "import time; x = b'x' * 2**28; time.sleep(99)"]
    result = heddle("submit", app(master={"command": hungry, "resources": {"memory": "32M"}}), code=FAILED)
    assert "its limit is 32 MiB" in result.err
    assert "Raise master.resources.memory" in result.err


def test_a_master_that_cannot_run_is_not_tried_again(heddle):
    write("app.yaml", "master: {command: ./absent --fast}")
    assert "could not run './absent'" in heddle("submit", "app.yaml", code=FAILED).err
    assert heddle.status()["attempt"] == 1


def test_a_very_long_name_is_cut_in_the_message_that_it_cannot_run(heddle):
    message = heddle("submit", app("x" + "é" * 20_000, name="long"), code=FAILED).err
    assert f"could not run 'x{'é' * 149}...'" in message and len(message) < 1000


@pytest.mark.parametrize(
    "text",
    [
        "master: {command: 'true', resources: {memory: 64G}}",
        "master: {command: 'true'}\ncontainers: [{cpus: 2}]",
        "master: {command: 'true'}\ncontainers: [{gpus: 1}]",
    ],
)
def test_a_declared_size_that_can_never_fit_is_refused_at_once(cluster, text):
    cluster("submit", write("app.yaml", text), code=CANNOT_FIT)
    assert cluster.json("app", "list") == []


def test_ctrl_c_kills_the_application(anywhere, gate):
    running = anywhere.start("submit", app(MASTERS, "plain", 1, "sh", "-c", gate.wait))
    gate.await_arrivals()
    running.send_signal(signal.SIGINT)
    assert "was killed" in running.finish(INTERRUPTED).err
    wait_until(lambda: anywhere.status()["state"] == "KILLED", "it is killed")


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 8)}]\n" for n in range(12)
)
BAD_FILES = {
    "empty": ("", 1, "nothing to run"),
    "unknown key": ("name: x\nmastr: {}\n", 2, "Did you mean 'master'?"),
    "no command": ("name: x\nmaster:\n  resources: {cpus: 1}\n", 3, "master: it has no command"),
    "blank command": ("master:\n  command: ' '\n", 2, "the command is empty"),
    "NUL": ('master:\n  command: "a\\0b"\n', 2, "NUL"),
    "colon": ("master:\n  command: echo a: b\n", 2, "quote a value"),
    "tab": ("master:\n\tcommand: x\n", 2, "indented with a tab"),
    "fence": ("```yaml\nmaster: {command: x}\n```\n", 1, "Markdown fence"),
    "no-break space": ("name: x\nmaster:\u00a0\n  command: x\n", 2, "no-break space"),
    "lone CR": ("name: x\rmaster:\r  command: x\r", 1, "lone CR"),
    "no unit": ("master:\n  command: x\n  resources:\n    memory: 512\n", 4, "master.resources.memory"),
    "cpu": ("master:\n  command: x\n  resources:\n    cpu: 1\n", 4, "Did you mean 'cpus'?"),
    "variable twice": ("master: {command: x}\nenv:\n  A: 1\n  A: 2\n", 4, "'A' is given twice"),
    "variable without value": ("env:\n  A:\n\n\nmaster: {command: x}\n", 2, "env.A"),
    "own variable": ("master: {command: x}\nenv: {HEDDLE_NODE: a}\n", 2, "Heddle's own"),
    "missing file": ("master: {command: x}\nfiles:\n  - app.yaml\n  - absent\n", 4, "absent, does not exist"),
    "attempts": ("master: {command: x}\nattempts: 0\n", 2, "attempts"),
    "alias bomb": (LAUGHS, 7, "aliases repeat more than 4 MiB"),
    "alias cycle": ("name: x\nenv: &e {A: *e}\n", 2, "inside its own anchor"),
    "nesting": ("name: x\nenv: " + "[" * 5000 + "]" * 5000, 2, "nested over 64 deep"),
    "stray comma": ("\n, name: x\n", 2, "a stray comma"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused_with_its_line_and_cause(heddle, case):
    text, line, cause = BAD_FILES[case]
    write("app.yaml", text)
    error = heddle("submit", "app.yaml", code=USAGE).err
    assert error.startswith(f"heddle: app.yaml, line {line}: ")
    assert cause in error


def test_a_file_with_no_end_is_refused(heddle):
    assert "larger than 512 KiB" in heddle("submit", "/dev/zero", code=OVER_LIMIT).err


def test_a_file_from_windows_with_merged_keys_gives_the_clean_result(heddle):
    text = "\ufeffAttempts: 1\nenv: &all {A: a, B: b}\n\n"
    text += "MASTER:\n  env: {<<: *all, B: c}\n  command: |\n    echo $A\n    echo $B\n"
    assert heddle("submit", write("app.yaml", text.replace("\n", "\r\n")), code=FAILED).out == "a\nc\n"
