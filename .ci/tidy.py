"""Runs clang-tidy on every source file of a finished build, except those that passed before with the same headers.

Usage: tidy.py BUILD_FOLDER [FILE...]
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "heddle" / "tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def includes_by_source(build: Path) -> dict[Path, list[Path]]:
    """What the compiler read for each source file, which Ninja lists first."""
    resolve = functools.cache(lambda name: (build / name).resolve())
    includes = {}
    for block in output_of("ninja", "-C", str(build), "-t", "deps").split("\n\n"):
        if files := [resolve(line.strip()) for line in block.splitlines()[1:]]:
            includes[files[0]] = files
    return includes


def passes(build: Path, source: Path, mark: Path | None) -> bool:
    if mark and mark.exists():
        return True
    result = subprocess.run([TIDY, "-p", str(build), "--quiet", str(source)], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    elif mark:
        mark.touch()
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    chosen = {Path(name).resolve() for name in sys.argv[2:]}
    includes = includes_by_source(build)
    tool = output_of(TIDY, "--version").encode() + digest_of(ROOT / ".clang-tidy")
    PASSED.mkdir(parents=True, exist_ok=True)

    marks: dict[Path, Path | None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(build) or (chosen and source not in chosen):
            continue
        key = hashlib.sha256(tool + entry["command"].replace(str(ROOT), "").encode())
        for path in includes.get(source, []):
            key.update(digest_of(path))
        # A file that the build left out has no list of headers, so it is checked every time.
        marks[source] = PASSED / key.hexdigest() if source in includes else None

    tracked = {ROOT / name for name in output_of("git", "-C", str(ROOT), "ls-files", "*.cpp").splitlines()}
    if unknown := sorted((chosen or tracked) - marks.keys()):
        print("clang-tidy: no CMake target compiles", *unknown)
        return 1

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(build, source, marks[source]), marks))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
