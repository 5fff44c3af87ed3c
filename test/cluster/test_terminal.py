"""Progress, the summary's notes, and signals."""

import gzip
import os
import pty
import re
import select
import signal
from pathlib import Path

import pytest
from harness import INTERRUPTED, ONE_MAP_A_FILE, PATIENCE, cores, is_alive, kill, lines, script, wait_until, write


@pytest.fixture(autouse=True)
def small_input(environment):
    write("in", "b\t2\na\t1\n")


def read_until(descriptor, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([descriptor], [], [], PATIENCE)[0], f"{pattern} never came after {seen}"
        more = os.read(descriptor, 4096)
        assert more, f"{pattern} never came after {seen}"
        seen += more
    return seen


def test_a_terminal_gets_a_bar_that_is_erased_before_the_summary(heddle, gate):
    screen, terminal = pty.openpty()
    reducer = script("reduce.sh", f"cat; {gate.wait}")
    job = heddle.start_streaming("-reducer", reducer, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    seen = read_until(screen, rb"\r\[#+-+\] +\d+% +map 100% reduce \d+%")
    gate.open()
    seen += read_until(screen, rb"Output directory")
    job.finish()
    os.close(screen)
    assert b"\r\x1b[KCounters: " in seen
    assert all(len(bar) < 80 for bar in re.findall(rb"\r(\[.*?)\x1b", seen))


def test_a_pipe_gets_plain_lines(heddle, gate):
    job = heddle.start_streaming("-reducer", script("reduce.sh", f"cat; {gate.wait}"))
    seen = read_until(job.stderr.fileno(), rb"\nmap 100% reduce \d+%\n")
    gate.open()
    seen += job.finish().stderr
    assert re.match(rb"Running application_\S+: 2 maps and 1 reducer", seen)
    assert b"\r" not in seen and b"\x1b" not in seen


def test_a_job_succeeds_though_stderr_cannot_be_written(heddle):
    with open("/dev/full", "wb") as full:
        heddle.streaming(stderr=full)
    assert lines() == [b"a\t1", b"b\t2"]


def test_quiet_prints_nothing_on_success(heddle):
    result = heddle.mr("sort", "--quiet")
    assert (result.out, result.err) == ("", "")


def test_a_scripts_status_shows_while_it_runs(heddle, gate):
    mapper = script("map.sh", f"echo reporter:status:loading the model >&2; {gate.wait}")
    job = heddle.start_streaming(*ONE_MAP_A_FILE, "-mapper", mapper)
    gate.await_arrivals()
    wait_until(lambda: heddle.status().get("report", {}).get("task_status") == "loading the model", "the status shows")
    gate.open()
    job.finish()


def test_a_scripts_control_characters_do_not_reach_the_terminal(heddle):
    result = heddle.streaming("-mapper", script("map.sh", r"printf 'red \033[31m\n' >&2; exit 1"), code=1)
    assert "red " in result.err and "\x1b" not in result.err


# These scripts take long over a large input and no time over a small one, as the notes are about time.
SLOW_IF_LARGE = '[ "$(wc -l)" -lt 5000 ] || sleep 0.5'


def test_the_summary_names_a_hot_key(heddle):
    write("in", "popular\t1\n" * 9000 + "".join(f"key {number}\t1\n" for number in range(1000)))
    result = heddle.streaming(*cores(2), "-reducer", script("reduce.sh", SLOW_IF_LARGE), "-numReduceTasks", 4)
    assert re.search(r"Note: The key 'popular' held the job up.* 9,000 records \(90% of all\)", result.err)


def test_the_summary_names_no_key_when_none_is_hot(heddle):
    write("in", "".join(f"key {number % 8}\t1\n" for number in range(16_000)))
    result = heddle.streaming(*cores(2), "-reducer", script("reduce.sh", SLOW_IF_LARGE), "-numReduceTasks", 2)
    assert "Note:" not in result.err


def test_the_summary_names_a_lone_unsplittable_file(heddle):
    large = write("logs/large.gz", gzip.compress(b"line\n" * 10_000))
    write("logs/small.gz", gzip.compress(b"line\n"))
    result = heddle.streaming(*cores(2), "-mapper", script("map.sh", SLOW_IF_LARGE), input="logs")
    assert f"Note: {large} held the job up" in result.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_ctrl_c_kills_the_job_and_leaves_nothing(anywhere, gate, number):
    job = anywhere.start_streaming("-reducer", script("reduce.sh", f"cat; {gate.wait}"))
    [reducer] = gate.await_arrivals()
    os.killpg(job.pid, number)
    result = job.finish(128 + number)
    assert not is_alive(reducer)
    assert sorted(os.listdir()) == ["in", "reduce.sh"]
    assert anywhere.status(result.id)["state"] == "KILLED"


def test_ctrl_c_ends_a_command(heddle, gate):
    command = heddle.start("run", "--", "sh", "-c", gate.wait)
    [shell] = gate.await_arrivals()
    os.killpg(command.pid, signal.SIGINT)
    command.finish(INTERRUPTED)
    assert not is_alive(shell)


@pytest.mark.parametrize(
    "words", [("run", "--"), ("run", "--array", "1", "--"), ("streaming", "-input", "in", "-output", "out", "-reducer")]
)
def test_ctrl_c_ends_a_shells_loop(heddle, gate, words):
    loop = ["bash", "-c", 'for round in 1 2; do "$@"; echo went on; done', "bash"]
    shell = heddle.start(*words, script("wait.sh", gate.wait), under=loop)
    gate.await_arrivals()
    os.killpg(shell.pid, signal.SIGINT)
    assert shell.finish(INTERRUPTED).out == ""


def test_a_command_that_exits_with_130_is_no_interrupt(heddle):
    command = heddle.start("run", "--", "sh", "-c", "exit 130")
    command.finish(None)
    assert command.returncode == 130


def test_ctrl_c_on_wait_leaves_the_job_running(cluster, gate):
    application = cluster.streaming("--detach", "-reducer", script("reduce.sh", f"cat; {gate.wait}")).id
    gate.await_arrivals()
    waiting = cluster.start("app", "wait", application)
    read_until(waiting.stderr.fileno(), rb"map \d+%")
    os.killpg(waiting.pid, signal.SIGINT)
    waiting.finish(INTERRUPTED)
    gate.open()
    cluster("app", "wait", application)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL], ids=lambda number: number.name)
def test_a_job_on_a_cluster_outlives_its_client(cluster, gate, number):
    job = cluster.start_streaming("-mapper", script("map.sh", f"{gate.wait}; cat"))
    gate.await_arrivals()
    os.killpg(job.pid, number)
    job.finish(None)
    gate.open()
    cluster("app", "wait", "last")
    assert lines() == [b"a\t1", b"b\t2"]


def test_killing_an_embedded_command_ends_its_containers(heddle, gate):
    mapper = script("map.sh", f"(setsid sh -c '{gate.wait}' &); {gate.wait}")
    job = heddle.start_streaming(*ONE_MAP_A_FILE, "-mapper", mapper)
    processes = [*gate.await_arrivals(2), heddle.status()["master_pid"]]
    kill(job.pid)
    job.finish(None)
    wait_until(lambda: not any(map(is_alive, processes)), "its containers have ended")
    assert heddle.status()["state"] == "KILLED"
    assert not Path("out").exists()
    # The next command clears away the folders that the killed one could not.
    heddle.streaming()
    assert lines() == [b"a\t1", b"b\t2"]
