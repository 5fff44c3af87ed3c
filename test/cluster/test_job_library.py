"""Users' own programs: the manual's, built against an installed Heddle, and those of jobs/jobs.cpp."""

import gzip
import json
import random
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BINARY, CHECKOUT, FAILED, USAGE, count_words, counts, define, lines, output, parts, script, write

JOBS = BINARY.parent / "heddle_test_jobs"


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The folder of two programs: the manual's first as it stands, and one that holds its other examples."""
    folder = tmp_path_factory.mktemp("manual")
    page = (CHECKOUT / "docs/writing-a-job.md").read_text()
    wordcount, secondary, filter_type, filter_job, loop, _ = re.findall(r"```cpp\n(.*?)```", page, re.DOTALL)
    examples = {"secondary": secondary, "filter": filter_job, "loop": loop}
    choices = "".join(f'if (job.settings().has("{name}")) {{ {code} }}\n' for name, code in examples.items())
    write(folder / "my-job.cpp", wordcount)
    write(
        folder / "others.cpp",
        f"#include <heddle/job.h>\n#include <fstream>\n{filter_type}"
        f"void define(heddle::Job& job) {{ {choices} }}\n"
        "int main(int argc, char** argv) { return heddle::run_job(argc, argv, define); }",
    )
    project = re.search(r"```cmake\n(.*?)```", page, re.DOTALL)[1]
    write(
        folder / "CMakeLists.txt",
        project + "add_executable(others others.cpp)\ntarget_link_libraries(others Heddle::job)\n",
    )
    for command in (
        ["--install", BINARY.parent, "--prefix", folder / "prefix"],
        ["-S", folder, "-B", folder / "out", f"-DCMAKE_PREFIX_PATH={folder}/prefix", "-DCMAKE_CXX_FLAGS=-Wall -Werror"],
        ["--build", folder / "out", "--parallel"],
    ):
        subprocess.run(["cmake", *command], check=True, stdout=subprocess.DEVNULL)
    return folder / "out"


def test_the_manuals_word_count_builds_and_counts(manual, anywhere):
    text = (CHECKOUT / "LICENSE").read_bytes()
    write("in/text", text)
    anywhere.mr(manual / "my-job", "--reducers", 3, *define({"mapreduce.job.maps": 4}))
    assert counts() == count_words(text)


def test_the_manuals_secondary_sort_orders_each_group(manual, heddle):
    generator = random.Random(1)
    visits = [(f"user{generator.randrange(30)}", generator.randrange(-500, 10**12)) for _ in range(3000)]
    write("in/visits", "".join(f"{user}\t{time}\n" for user, time in visits))
    heddle.mr(manual / "others", "--reducers", 4, *define({"secondary": 1, "heddle.sort.buffer": "8K"}))
    expected = defaultdict(list)
    for user, time in sorted(visits, reverse=True):
        expected[user].append(str(time))
    assert sorted(lines()) == sorted(f"{user}\t{','.join(times)}".encode() for user, times in expected.items())


def test_the_manuals_filter_has_a_side_file_a_named_output_and_a_counter(manual, anywhere):
    write("in/words", "pear\nfig\napple\nfig\n")
    write("lists/banned", "fig\n")
    result = anywhere.mr(manual / "others", "--banned", "lists/banned", *define({"filter": 1}))
    assert Path("out/part-m-00000").read_text() == "pear\napple\n"
    assert Path("out/dropped-m-00000").read_text() == "fig\nfig\n"
    assert result.counters["Dropped"] == 2


def test_the_manuals_loop_stops_on_its_counter(manual, anywhere):
    result = anywhere("mr", manual / "others", "--output", "out", *define({"loop": 1}))
    assert counts() == {b"%d" % number: number >> 9 for number in range(1000)}
    assert [stage["rounds"] for stage in anywhere.status(result.id)["report"]["stages"]] == [1, 9, 1]


def test_a_job_has_its_own_input_format_partitioner_and_output_format(anywhere):
    anywhere("mr", JOBS, "--job", "own-formats", "--output", "out", "--compress", "gzip")
    even, odd = (json.loads(gzip.decompress(Path(f"out/part-r-0000{i}.json.gz").read_bytes())) for i in (0, 1))
    assert (even, odd) == ([[2, 1], [4, 1], [6, 2]], [[3, 1], [9, 1]])


def test_a_key_type_of_the_jobs_own_sets_the_order(heddle):
    words = ["".join(random.Random(seed).choices("ab", k=seed % 9 + 1)) for seed in range(2000)]
    write("in/words", ";".join(words))
    heddle.mr(JOBS, "--job", "own-key", "--reducers", 3)
    assert output().decode().split() == sorted(words, key=lambda word: (len(word), word))


def test_float_keys_sort_by_value_across_ranges_and_tuples_fold(heddle):
    generator = random.Random(2)
    groups = defaultdict(list)
    pairs = [(generator.randrange(-200, 200) / 8, generator.randrange(100)) for _ in range(20_000)]
    for key, value in pairs:
        groups[key].append(value)
    write("in/pairs", "".join(f"{key},{value}\n" for key, value in pairs))
    result = heddle.mr(JOBS, "--job", "means", "--reducers", 4, *define({"mapreduce.job.maps": 3}))
    assert [tuple(map(float, line.split())) for line in lines()] == [
        (key, sum(values) / len(values)) for key, values in sorted(groups.items())
    ]
    assert all(parts())
    assert result.counters["Combine output records"] <= 3 * len(groups)


def test_a_result_is_both_written_and_joined_with_another_input(anywhere):
    write("first", "x\nx\ny\nx\nz\n")
    write("second", "z\nw\n")
    anywhere("mr", JOBS, "--job", "two-results", "--input", "first", "second", "--output", "out", "--reducers", 1)
    assert Path("out/firsts-r-00000").read_text() == "x=0\ny=1\nz=2\n"
    assert Path("out/sides-r-00000").read_text() == "w\tb\nx\ta\ny\ta\nz\tab\n"


def test_an_exception_costs_one_attempt_and_its_counters(heddle):
    write("in/orders", f"a\n{Path.cwd()}/tried\n")
    result = heddle.mr(JOBS, "--job", "obey")
    assert (result.counters["Failed map tasks"], result.counters["Lines"], len(lines())) == (1, 2, 2)
    assert "just once" in result.err


@pytest.mark.parametrize(
    ("order", "message", "attempts"),
    [("refuse", "I refuse", 1), ("crash", "killed by SIGABRT", 4), ("stray", "the partitioner chose reducer 9", 1)],
)
def test_a_failing_mapper_is_reported_with_its_input(heddle, order, message, attempts):
    write("in/orders", f"a\n{order}\n")
    result = heddle.mr(JOBS, "--job", "obey", code=FAILED)
    assert message in result.err
    assert "in/orders, bytes 0-" in result.err
    assert heddle.status()["report"]["counters"]["Job Counters"]["Failed map tasks"] == attempts
    assert not Path("out").exists()


def test_a_programs_options_are_checked_before_anything_runs(heddle):
    write("in/orders", "a\n")
    assert "Did you mean '--job'?" in heddle.mr(JOBS, "--jbo", "obey", code=USAGE).err
    assert "takes no --input" in heddle.mr(JOBS, "--job", "own-formats", code=USAGE).err
    assert "described no job" in heddle.mr(script("plain", "true"), code=USAGE).err
    assert heddle.json("app", "list") == []


def test_a_job_program_run_by_itself_says_how_to_run_it():
    result = subprocess.run([JOBS], capture_output=True, text=True)
    assert (result.returncode, f"heddle mr {JOBS}" in result.stderr) == (USAGE, True)
