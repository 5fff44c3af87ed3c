"""Streaming gives what Hadoop gave. The expected values were recorded from Hadoop 3.4.2.

Each case in streaming_cases.json has these fields:
  name, about  an id, and one line on what the case shows
  files        path -> text, or {"text" or "base64", "mode": "755"}; a path ending in / is a folder
  args         the words after `heddle streaming`; the job writes to "out", or to the folder named by "output"
  compare      "bytes": each part, byte for byte
               "keys":  each part, but neighbours that agree up to the first tab may come in any order
               "lines": the lines of all parts together, in any order
  counters     optional: the groups to compare
  mentions     optional: text that stderr must hold, such as the path at fault
  expect       what Hadoop did: "succeeds", "output" (decompressed) and "counters"
"""

import base64
import bz2
import gzip
import io
import itertools
import json
import re
import zlib
from pathlib import Path

import pytest
from harness import write

CASES = json.loads(Path(__file__).with_name("streaming_cases.json").read_bytes())
UNPACK = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".deflate": zlib.decompress}


def to_bytes(content):
    if isinstance(content, str):
        return content.encode()
    return base64.b64decode(content["base64"]) if "base64" in content else content["text"].encode()


def write_files(files):
    for name, content in files.items():
        if name.endswith("/"):
            Path(name).mkdir(parents=True, exist_ok=True)
            continue
        path = write(name, to_bytes(content))
        if isinstance(content, dict) and "mode" in content:
            path.chmod(int(content["mode"], 8))


def canonical(files, mode):
    """Each file's lines, without the differences that the mode allows."""
    result = {}
    for name, content in files.items():
        lines = io.BytesIO(content).readlines()
        if mode == "keys":
            groups = itertools.groupby(lines, lambda line: line.partition(b"\t")[0])
            lines = [line for _, group in groups for line in sorted(group)]
        elif mode == "lines":
            name = re.sub(r"^part-\d{5}", "part-NNNNN", name)
            lines = sorted(result.get(name, []) + lines)
        result[name] = lines
    return result


def counters_by_group(stderr, groups):
    block = re.findall(r"Counters: \d+\n((?:\t.*\n)*)", stderr)[-1]
    return {
        group.strip(): {name: int(value) for name, value in re.findall(r"\t\t(.*)=(-?\d+)\n", lines)}
        for group, lines in re.findall(r"\t(.*)\n((?:\t\t.*\n)*)", block)
        if group.strip() in groups
    }


def check(heddle, case):
    write_files(case["files"])
    result = heddle("streaming", *case["args"], code=None)
    expect, folder = case["expect"], Path(case.get("output", "out"))

    assert case.get("mentions", "") in result.err
    for name, content in case["files"].items():
        assert Path(name).is_dir() if name.endswith("/") else Path(name).read_bytes() == to_bytes(content)
    if not expect["succeeds"]:
        assert result.code > 0
        assert not (folder / "_SUCCESS").exists()
        return
    result.expect(0)
    got = {path.name: UNPACK.get(path.suffix, bytes)(path.read_bytes()) for path in folder.iterdir()}
    wanted = {name: to_bytes(content) for name, content in expect["output"].items()}
    assert canonical(got, case["compare"]) == canonical(wanted, case["compare"]), case["about"]
    if "counters" in case:
        assert counters_by_group(result.err, case["counters"]) == expect["counters"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_agrees_with_hadoop(heddle, case):
    check(heddle, case)


def test_agrees_with_hadoop_on_three_nodes(cluster, monkeypatch):
    work = Path.cwd()
    for case in CASES:
        print(case["name"])
        (work / case["name"]).mkdir()
        monkeypatch.chdir(work / case["name"])
        check(cluster, case)
