"""What a large Python environment costs the first job that ships it, and each job after that."""

import os
import random
import shutil
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import inputs
from benchmark import Bench, Row
from checks import digest
from contenders import Command, run_pipeline
from findings import Finding

from common import GB, KB, MB, BenchError, remove, show_time

MODULES = 30_000
MODULES_IN_PACKAGE = 12
MODULE_SIZE = 10 * KB
LIBRARY_SIZE = 50 * MB
TARGET_SECONDS = 0.050


def _write_environment(size: int, modules: int, path: Path) -> None:
    """This interpreter and its standard library, filled up with small modules and a few large libraries."""
    version = f"python{sysconfig.get_python_version()}"
    unwanted = shutil.ignore_patterns("__pycache__", "test", "config-*", "site-packages")
    shutil.copytree(sysconfig.get_path("stdlib"), path / "lib" / version, symlinks=True, ignore=unwanted)
    (path / "bin").mkdir()
    shutil.copy(sys.executable, path / "bin" / version)
    (path / "bin" / "python").symlink_to(version)
    (path / "stamp").write_text("ready\n")
    seeded = random.Random(inputs.SEED)
    for number in range(modules):
        package = path / "lib" / version / f"package_{number // MODULES_IN_PACKAGE}"
        package.mkdir(exist_ok=True)
        (package / f"module_{number}.py").write_text(
            f"NUMBER = {number}\n#{seeded.randbytes(MODULE_SIZE // 2).hex()}\n"
        )
    missing = size - sum(file.lstat().st_size for file in path.rglob("*"))
    for number, start in enumerate(range(0, missing, LIBRARY_SIZE)):
        (path / "lib" / f"lib{number}.so").write_bytes(seeded.randbytes(min(LIBRARY_SIZE, missing - start)))


def _ship(bench: Bench, where: str, cluster: tuple[str | Path, ...], how: str, source: Path) -> Finding:
    def job(name: str, *words: str | Path) -> Command:
        return bench.heddle("run", *cluster, *words, name=f"{name}, {where}")

    (bench.scratch / "expected").write_text("ready\n")
    expected = digest(bench.scratch / "expected")
    shipping = (how, f"{source}#env", "--")
    first = bench.time(job(f"first job with {how}", *shipping, "cat", "env/stamp"), expected, once=True)
    program = "import os, sys, package_0.module_0; print(os.path.samefile(sys.prefix, 'env'))"
    if bench.ask("run", *cluster, *shipping, "env/bin/python", "-I", "-c", program) != "True":
        raise BenchError("the shipped interpreter did not use the shipped environment")
    os.sync()
    later = bench.time(job(f"later job with {how}", *shipping, "cat", "env/stamp"), expected)
    bare = bench.time(job("no file", "--", "cat", bench.scratch / "expected"), expected)
    extra = later.seconds - bare.seconds
    return Finding(
        f"{where}, {how}: first job {show_time(first.seconds)}, then {show_time(later.seconds)}",
        f"with no file {show_time(bare.seconds)}",
        f"{show_time(extra)} more",
        f"under {show_time(TARGET_SECONDS)} more",
        extra < TARGET_SECONDS,
    )


def environment(bench: Bench) -> list[Finding]:
    size, modules = bench.scaled(GB), bench.scaled(MODULES)
    folder = inputs.cached(f"environment-{size}", lambda path: _write_environment(size, modules, path))
    archive = inputs.cached(f"{folder.name}.tar", lambda path: run_pipeline([("tar", "-cf", path, "-C", folder, ".")]))
    findings = []
    home = bench.scratch / "shipping"
    cluster = ("--cluster", home / "cluster")
    for how, source in (("--archive", archive), ("--file", folder)):
        try:
            with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(home / "embedded")):
                findings.append(_ship(bench, "embedded", (), how, source))
            bench.ask("cluster", "up", *cluster, "--nodes", "1")
            try:
                with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(home / "client")):
                    findings.append(_ship(bench, "on a cluster", cluster, how, source))
            finally:
                bench.ask("cluster", "down", *cluster)
        finally:
            remove(home)
    return findings


ROWS = [Row("environment", "A Python environment of 1 GB and 30,000 files, as an archive and as a folder", environment)]
