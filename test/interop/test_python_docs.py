"""Runs docs/python.md as it is written, and installs the package in each way that it names."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import BINARY, CHECKOUT, PATIENCE, write

PAGE = (CHECKOUT / "docs/python.md").read_text()
PRIMES = 788060  # Below 12 million.


def block(containing):
    (found,) = (
        text for text in re.findall(r"^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL) if containing in text
    )
    return found


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """The programs of an environment that has neither heddle nor thrift, but a `pip`."""
    folder = tmp_path_factory.mktemp("bare")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    write(folder / "bin/pip", f'#!/bin/sh\nexec {sys.executable} -m pip "$@"\n', executable=True)
    return folder / "bin"


@pytest.fixture
def shell(cluster, bare_python):
    environment = cluster.environment | {"PATH": f"{bare_python}:{BINARY.parent}:/usr/bin:/bin", "CHECKOUT": CHECKOUT}
    return lambda commands: run("sh", "-ec", commands, env=environment)


def test_the_tutorial_runs_on_three_nodes_that_lack_the_package(cluster, shell):
    for name, words in {"master.py": "class Primes", "worker.py": "sieve", "app.yaml": "name: primes"}.items():
        write(name, block(words))
    assert shell(block("--target lib")) == f"{PRIMES} primes\n" and f"`{PRIMES} primes`" in PAGE
    assert (cluster.status()["state"], cluster.status()["report"]["primes"]) == ("SUCCEEDED", PRIMES)

    assert shell(block("--external")) == f"{PRIMES} primes\n"
    outside = "export PYTHONPATH=lib; "
    write("cell.py", "from master import Primes\n" + block("Primes().run(files"))
    assert shell(outside + "python3 cell.py") == f"{PRIMES} primes\n"
    write("submit.py", block("client.logs("))
    printed, state, report = shell(outside + "python3 submit.py").replace("SUCCEEDED ", "SUCCEEDED\n").splitlines()
    assert (printed, state, json.loads(report)["primes"]) == (f"{PRIMES} primes", "SUCCEEDED", PRIMES)
    ends = [(each["state"], each["usage"]["containers"]) for each in cluster.json("app", "list")]
    assert ends == [("SUCCEEDED", 12)] * 4


def test_the_dask_example_computes_its_sum(cluster):
    environment = cluster.environment | {"TMPDIR": os.getcwd()}  # Dask's scheduler leaves a folder there.
    printed = run(sys.executable, write("example.py", block("HeddleCluster(")), env=environment)
    assert int(printed) == sum(n * n for n in range(1000))
    assert cluster.status()["state"] == "SUCCEEDED"


def test_pip_installs_it_from_a_git_url_with_no_thrift_compiler(cluster, tmp_path):
    shutil.copytree(CHECKOUT / "appmaster/python", "repository/appmaster/python")
    git = "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    run("sh", "-c", git, cwd="repository")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "fresh")
    python = tmp_path / "fresh/bin/python"
    for tool in ("git", "git-upload-pack"):
        os.symlink(shutil.which(tool), python.with_name(tool))
    environment = cluster.environment | {"PATH": str(python.parent)}
    url = f"git+file://{Path.cwd()}/repository#subdirectory=appmaster/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", url, env=environment)
    shutil.rmtree("repository")
    printed = run(python, "-c", "import heddle; print(heddle.__file__, len(heddle.Client().nodes()))", env=environment)
    assert printed.startswith(str(tmp_path / "fresh")) and printed.endswith(" 3\n")


def test_its_wheel_lets_a_type_checker_pass_the_tutorial_and_catch_a_mistake():
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT / "appmaster/python")
    (wheel,) = Path().glob("heddle-*-py3-none-any.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    zipfile.ZipFile(wheel).extractall(*Path().glob("fresh/lib/python*/site-packages"))
    write("master.py", block("class Primes"))
    write("submit.py", block("client.logs("))
    write("wrong.py", "import heddle\nheddle.Client().status('last').report.progres\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "fresh/bin/python", "--no-error-summary"]
    found = subprocess.run([*mypy, "master.py", "submit.py", "wrong.py"], capture_output=True, text=True, check=False)
    assert re.fullmatch(r'wrong\.py:2: error: "Report" has no attribute "progres".*\n', found.stdout), found
