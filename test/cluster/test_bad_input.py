"""A mistake gets one clear message and its exit code, before anything runs."""

import os
import shlex
from pathlib import Path

import pytest
from harness import CANNOT_FIT, EXISTS, NOT_FOUND, UNREACHABLE, USAGE, write

COUNT = "mr wordcount --input in --output out"
STREAM = "streaming -input in -output out"

# The command, its exit code, and what its message must name.
MISTAKES = [
    ("mr wordcount --input absent --output out", NOT_FOUND, "absent"),
    ("mr wordcount --input in absent --output out", NOT_FOUND, "absent"),
    ("mr wordcount --input 'absent*' --output out", NOT_FOUND, "matches 0 files"),
    ("mr wordcount --input _hidden --output out", NOT_FOUND, "hidden"),
    ("mr wordcount --input '' --output out", USAGE, "empty"),
    ("mr wordcount --input in --output existing", EXISTS, "--overwrite"),
    ("mr wordcount --input in --output in", EXISTS, "exists"),
    ("mr wordcount --input in --output broken.yaml --overwrite", EXISTS, "is a file"),
    ("mr wordcount --input existing --output existing --overwrite", USAGE, "input"),
    ("mr wordcount --input 'existing/k*' --output existing/ --overwrite", USAGE, "input"),
    ("mr wordcount --input in --output . --overwrite", USAGE, "work"),
    ("mr wordcount --input in", USAGE, "--output"),
    ("mr wordcount --output out", USAGE, "--input"),
    ("mr wordcuont --input in --output out", USAGE, "wordcount"),
    ("mr ./absent --input in --output out", NOT_FOUND, "./absent"),
    ("mr /bin/true --input in --output out", USAGE, "described no job"),
    (f"{COUNT} --sideways", USAGE, "--sideways"),
    (f"{COUNT} --reducer 2", USAGE, "--reducer"),
    (f"{COUNT} --reducers many", USAGE, "many"),
    (f"{COUNT} --reducers -1", USAGE, "-1"),
    (f"{COUNT} --memory lots", USAGE, "lots"),
    (f"{COUNT} --memory 1M", USAGE, "at least"),
    (f"{COUNT} --memory 900T", CANNOT_FIT, "node"),
    (f"{COUNT} -D mapreduce.map.cpu.vcores=9999", CANNOT_FIT, "node"),
    (f"{COUNT} -D novalue", USAGE, "novalue"),
    (f"{COUNT} -D mapreduce.task.io.sort.factor=1", USAGE, "mapreduce.task.io.sort.factor"),
    (f"{COUNT} --compress rar", USAGE, "rar"),
    (f"{COUNT} --file absent", NOT_FOUND, "absent"),
    (f"{COUNT} --replay nonsense", USAGE, "--replay"),
    ("mr grep --input in --output out", USAGE, "--pattern"),
    ("mr grep --input in --output out --pattern '('", USAGE, "--pattern"),
    ("mr join --input in --output out", USAGE, "two inputs"),
    ("mr teragen --output out", USAGE, "--records"),
    ("mr pagerank --input in --output out --damping 2", USAGE, "--damping"),
    ("streaming -input absent -output out", NOT_FOUND, "absent"),
    ("streaming -input in -output existing", EXISTS, "existing"),
    ("streaming -input in", USAGE, "-output"),
    ("streaming -output out", USAGE, "-input"),
    (f"{STREAM} -maper cat", USAGE, "-mapper"),
    (f"{STREAM} -mapper", USAGE, "-mapper"),
    (f"{STREAM} -mapper cut -f 1", USAGE, "-f"),
    (f"{STREAM} -mapper python3 map.py", USAGE, "quotes"),
    (f"{STREAM} -mapper 'python3 absent.py'", NOT_FOUND, "absent.py"),
    (f"{STREAM} -numReduceTasks some", USAGE, "some"),
    (f"{STREAM} -files absent.py", NOT_FOUND, "absent.py"),
    (f"{STREAM} -files in#same,broken.yaml#same", USAGE, "same"),
    (f"{STREAM} -files in#../up", USAGE, "../up"),
    (f"{STREAM} -conf broken.yaml", USAGE, "broken.yaml"),
    ("run", USAGE, "command"),
    ("run --cpus -1 -- true", USAGE, "-1"),
    ("run --cpus 9999 -- true", CANNOT_FIT, "node"),
    ("run --memory 900T -- true", CANNOT_FIT, "node"),
    ("run --file absent -- true", NOT_FOUND, "absent"),
    ("app status application_1_0001", NOT_FOUND, "application_1_0001"),
    ("app wait last", NOT_FOUND, "application"),
    ("app kill nonsense", USAGE, "nonsense"),
    ("frobnicate", USAGE, "frobnicate"),
]

MISTAKES_WITH_NO_CLUSTER = [
    (f"{COUNT} --config broken.yaml", USAGE, "broken.yaml"),
    (f"{COUNT} --config mistyped.yaml", USAGE, "memory"),
    (f"{COUNT} --config absent.yaml", NOT_FOUND, "absent.yaml"),
    (f"{COUNT} --cluster absent", UNREACHABLE, "heddle cluster up"),
    ("mr wordcount --input absent --output out --detach", NOT_FOUND, "absent"),
    ("cluster up --dir new --config broken.yaml", USAGE, "broken.yaml"),
    ("cluster up --dir new --nodes 0", USAGE, "--nodes"),
    ("cluster up", USAGE, "--dir"),
    ("cluster status --dir absent", UNREACHABLE, "absent"),
]


@pytest.fixture(autouse=True)
def files(environment):
    write("in", "text\n")
    write("_hidden", "text\n")
    write("existing/kept", "kept\n")
    write("broken.yaml", "nodes: {cpus: [2\n")
    write("mistyped.yaml", "nodes: {memroy: 1G}\n")


def check(heddle, command, code, named):
    before = sorted(Path().rglob("*"))
    result = heddle(*shlex.split(command), code=code)
    assert named in result.err
    assert result.err.startswith("heddle: ") and result.err.count("\n") == 1
    assert result.stdout == b""
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("mistake", MISTAKES + MISTAKES_WITH_NO_CLUSTER, ids=lambda mistake: mistake[0])
def test_a_mistake_is_refused(heddle, mistake):
    check(heddle, *mistake)
    assert heddle.json("app", "list") == []


def test_a_cluster_refuses_the_same_mistakes(cluster):
    for mistake in MISTAKES:
        print(mistake)
        check(cluster, *mistake)
    assert cluster.json("app", "list") == []


def test_a_request_must_fit_one_node_and_not_just_their_sum(cluster):
    check(cluster, "run --cpus 2 -- true", CANNOT_FIT, "node")


def test_an_output_beneath_a_file_is_refused(heddle):
    result = heddle.mr("wordcount", output="in/out", code=None)
    assert result.code > 1 and "in/out" in result.err
    assert heddle.json("app", "list") == []


def test_a_dangling_link_at_the_output_counts_as_existing(heddle):
    os.symlink("nowhere", "out")
    check(heddle, COUNT, EXISTS, "out")


def test_a_fifo_as_input_is_refused_and_hangs_nothing(heddle):
    os.mkfifo("pipe")
    check(heddle, "mr wordcount --input pipe --output out", USAGE, "pipe")
