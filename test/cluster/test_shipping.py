"""Files and archives that travel with a job."""

import io
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import ONE_MAP_A_FILE, SANITIZED, cores, define, lines, script, write


@pytest.fixture(autouse=True)
def small_input(environment):
    write("in", "x\n")


def write_tar(path, *entries):
    """An entry is (name, bytes) for an executable file, or (name, type, target) for a link."""
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name, *rest in entries:
            info = tarfile.TarInfo(str(name))
            info.mode = 0o755
            if len(rest) == 1:
                info.size = len(rest[0])
                archive.addfile(info, io.BytesIO(rest[0]))
            else:
                info.type, info.linkname = rest[0], str(rest[1])
                archive.addfile(info)


def test_an_archive_keeps_its_modes_and_inner_links(anywhere):
    write_tar(
        "env.tgz",
        ("lib/tool", b"#!/bin/sh\necho tool ran\n"),
        ("bin/soft", tarfile.SYMTYPE, "../lib/tool"),
        ("bin/hard", tarfile.LNKTYPE, "lib/tool"),
    )
    anywhere.streaming(*ONE_MAP_A_FILE, "-archives", "env.tgz#env", "-mapper", "sh -c 'env/bin/soft; env/bin/hard'")
    assert lines() == [b"tool ran\t"] * 2


def test_a_folder_and_a_large_file_arrive_whole(anywhere):
    write("folder/inner/small", "inner\n")
    large = write("large", random.Random(1).randbytes(9_000_000))
    mapper = f"sh -c 'cmp copy {large} && cat folder/inner/small'"
    anywhere.streaming(*ONE_MAP_A_FILE, "-files", "folder,large#copy", "-mapper", mapper)
    assert lines() == [b"inner\t"]


@pytest.mark.parametrize("way", ["parent path", "absolute path", "through a link", "hard link", "zip"])
def test_an_archive_cannot_write_outside_its_folder(heddle, way):
    canary = write("outside/canary", "intact")
    upwards = "../" * 30 + str(canary).lstrip("/")
    name = "escape.zip" if way == "zip" else "escape.tar"
    if way == "zip":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(upwards, "changed")
    else:
        entries = {
            "parent path": [(upwards, b"changed")],
            "absolute path": [(canary, b"changed")],
            "through a link": [("link", tarfile.SYMTYPE, canary.parent), ("link/canary", b"changed")],
            "hard link": [("link", tarfile.LNKTYPE, canary), ("link", b"changed")],
        }
        write_tar(name, *entries[way])
    result = heddle.streaming("-archives", name, "-mapper", "cat", code=None)
    assert canary.read_text() == "intact"
    assert os.listdir("outside") == ["canary"]
    assert result.code > 0 and name in result.err
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["cut.tar", "cut.tgz", "cut.zip"])
def test_a_truncated_archive_fails_the_job_and_is_named(heddle, name):
    content = random.Random(1).randbytes(100_000)
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("data", content)
    else:
        write_tar(name, ("data", content))
    os.truncate(name, 50_000)
    result = heddle.streaming("-archives", f"{name}#alias", "-mapper", "cat", code=None)
    assert result.code > 0
    assert name in result.err.partition("To run that task")[0]
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["two words", "it's", 'say "x"', "a;touch canary", "$(touch canary)", "-rf", "a\nb"])
def test_names_are_plain_data(heddle, name):
    write(f"{name}/{name}", "line\n")
    write(f"shipped/{name}", "shipped\n")
    mapper = script("map.sh", 'cat - "./$NAME"')
    options = ["-file", f"shipped/{name}", "-cmdenv", f"NAME={name}", "-mapper", mapper, "--name", f"job {name}"]
    heddle.streaming(*ONE_MAP_A_FILE, *options, input=f"./{name}", output=f"./{name}.out")
    assert lines(f"{name}.out") == [b"line\t", b"shipped\t"]
    assert heddle.status()["name"] == f"job {name}"
    assert heddle("run", "--", "echo", name).out == name + "\n"
    assert list(Path().rglob("canary")) == []


def test_a_working_directory_may_look_like_a_pattern(heddle, monkeypatch):
    monkeypatch.chdir(write("odd [1] {a,b} #*/in", "x\n").parent)
    script("map.sh", "cat")
    heddle.streaming("-files", "map.sh", "-mapper", "map.sh")
    assert lines() == [b"x\t"]


def test_200_tasks_start_a_freshly_copied_script_with_no_failure(start_cluster):
    cluster = start_cluster("--nodes", 2, "--cpus", 10 if SANITIZED else 100, "--memory", "16G")
    write("in", "".join(f"{number}\n" for number in range(200)))
    script("map.sh", "exec cut -f 2")
    options = ["-inputformat", "NLineInputFormat", "-files", "map.sh", "-mapper", "map.sh"]
    result = cluster.streaming(*options, *define({"mapreduce.map.maxattempts": 1}))
    assert sorted(map(int, lines())) == list(range(200))
    assert result.counters["Launched map tasks"] == 200


def test_the_submitted_version_of_a_script_runs(heddle, gate):
    script("reduce.sh", "echo submitted")
    options = ["-files", "reduce.sh", "-mapper", script("map.sh", gate.wait), "-reducer", "reduce.sh"]
    job = heddle.start_streaming(*cores(1), *options)
    gate.await_arrivals()
    script("reduce.sh", "echo edited")
    gate.open()
    job.finish()
    assert lines() == [b"submitted\t"]
