"""`heddle run` behaves like the command that it runs."""

import os
import random
import signal
from pathlib import Path

import pytest
from harness import FAILED, is_alive, kill, script, write


def test_output_and_exit_code_pass_through(anywhere):
    result = anywhere("run", "--", "sh", "-c", "echo out; printf err >&2; exit 42", code=42)
    assert (result.out, result.err) == ("out\n", "err")
    assert anywhere.status()["state"] == "FAILED"
    result = anywhere("run", "--", "true")
    assert (result.out, result.err) == ("", "")
    assert anywhere.status()["state"] == "SUCCEEDED"


def test_much_binary_output_passes_through_unchanged(anywhere):
    data = random.Random(1).randbytes(10_000_000)
    write("data", data)
    result = anywhere("run", "--", "sh", "-c", "cat data; cat data >&2")
    assert result.stdout == data and result.stderr == data


def test_output_arrives_while_the_command_runs(anywhere, gate):
    command = anywhere.start("run", "--", "sh", "-c", f"echo early; {gate.wait}; echo late", bufsize=0)
    assert command.stdout.readline() == b"early\n"
    gate.open()
    assert command.finish().out == "late\n"


def test_a_reader_that_leaves_ends_the_command(heddle):
    command = heddle.start("run", "--", "yes")
    assert command.stdout.readline() == b"y\n"
    command.stdout.close()
    command.finish(128 + signal.SIGPIPE)


def test_a_signal_gives_a_shells_exit_code_and_is_named(heddle):
    assert "SIGKILL" in heddle("run", "--", "sh", "-c", "kill -KILL $$", code=128 + signal.SIGKILL).err


@pytest.mark.parametrize(("command", "code"), [("no-such-program", 127), ("./plain-file", 126)])
def test_a_command_that_cannot_start_gives_a_shells_exit_code(heddle, command, code):
    write("plain-file", "text")
    assert command in heddle("run", "--", command, code=code).err


def test_the_command_has_its_arguments_folder_and_variables(anywhere):
    show = 'pwd; echo "$MINE $HEDDLE_TASK_INDEX"; printf "[%s]" "$@"; cat'
    result = anywhere("run", "--", "sh", "-c", show, "sh", "", "--detach", "two words", env={"MINE": "mine"})
    folder, variables, arguments = result.out.split("\n")
    assert folder == os.getcwd()
    assert variables.split()[0] == "mine" and variables.split()[1].isdigit()
    assert arguments == "[][--detach][two words]"


def test_a_shipped_script_runs_beside_its_files(heddle):
    write("job/tool.sh", "#!/bin/sh\ncat data\n")
    write("job/data", "shipped")
    assert heddle("run", "--file", "job/tool.sh", "--file", "job/data", "--", "./tool.sh").out == "shipped"


def test_the_command_inherits_no_descriptor_and_no_signal_setting(anywhere):
    assert anywhere("run", "--", "sh", "-c", "ls /proc/$$/fd").out.split() == ["0", "1", "2"]
    masks = anywhere("run", "--", "grep", "-E", "Sig(Ign|Blk)", "/proc/self/status").out.split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0]


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_descendants_that_escape_end_with_the_container(start_cluster, gate, ending):
    cluster = start_cluster("--config", write("config.yaml", "nodes: {stop_grace: 100ms}"))
    os.mkfifo("stop")
    stubborn = script("stubborn.sh", f"trap '' TERM HUP INT; {gate.wait}")
    command = cluster.start("run", "--", "sh", "-c", f"(setsid {stubborn} &); read line < stop")
    [escaped] = gate.await_arrivals()
    if ending == "exits":
        Path("stop").write_text("\n")
    else:
        cluster("app", "kill", "last")
    command.finish(0 if ending == "exits" else 1)
    assert not is_alive(escaped)


def test_a_killed_command_may_tidy_up_first(heddle, gate):
    tidy = script("tidy.sh", f"trap 'echo tidied > mark; exit' TERM; {gate.wait} & wait")
    application = heddle.detach("run", "--", tidy)
    gate.await_arrivals()
    heddle("app", "kill", application)
    assert Path("mark").read_text() == "tidied\n"


def test_a_command_whose_master_dies_is_not_run_twice(anywhere, gate):
    command = anywhere.start("run", "--", "sh", "-c", gate.wait)
    gate.await_arrivals()
    kill(anywhere.status()["master_pid"])
    assert "not run twice" in command.finish(FAILED).err
    assert len(gate.arrivals()) == 1
