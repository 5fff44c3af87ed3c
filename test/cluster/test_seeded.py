"""Seeded jobs of random shapes agree with naive twins."""

import bz2
import gzip
import random

import pytest
from harness import MAPS, MERGE_FACTOR, SORT_BUFFER, count_words, counts, define, lines, write
from samples import random_lines

SEEDS = range(12)
ALPHABETS = [b"ab", b"a \t", b"\0\1\xff ", b"\0\ta", bytes(set(range(256)) - set(b"\r\n\xef\xfe\xff"))]


def write_random_input(rng):
    """Returns the lines of all its files."""
    alphabet = rng.choice(ALPHABETS)
    prefix = bytes(rng.choices(alphabet, k=rng.choice([0, 0, 7, 8, 16, 300])))
    written = []
    for number in range(rng.randint(1, 4)):
        rows = random_lines(rng.choice([0, 1, 50, 2000]), rng.random(), alphabet, longest=rng.choice([2, 9, 20, 150]))
        endings = rng.choice([[b"\n"], [b"\r\n"], [b"\n", b"\r", b"\r\n"]])
        text = b"".join(prefix[: rng.choice([len(prefix), 3])] + row + rng.choice(endings) for row in rows)
        text = text[: len(text) - rng.randint(0, 1)]
        ending, pack = rng.choice([("txt", bytes), ("txt", bytes), ("gz", gzip.compress), ("bz2", bz2.compress)])
        write(f"in/{number}.{ending}", pack(text))
        written += text.splitlines()
    return written


def random_tuning(rng):
    return define(
        {
            MAPS: rng.choice([1, 2, 9, 30]),
            SORT_BUFFER: rng.choice(["1", "1K", "20K", "10M"]),
            MERGE_FACTOR: rng.choice([2, 3, 100]),
            "mapreduce.job.reduces": rng.choice([1, 2, 7]),
            "mapreduce.map.output.compress": rng.choice(["true", "false"]),
            "mapreduce.map.output.compress.codec": rng.choice(["lz4", "zstd"]),
            "mapreduce.job.reduce.slowstart.completedmaps": rng.choice([0, 0.5, 1]),
        }
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_of_random_shape_agrees_with_its_twin(heddle, seed):
    rng = random.Random(seed)
    rows = write_random_input(rng)

    heddle.mr("sort", *random_tuning(rng), output="sorted")
    assert lines("sorted") == sorted(rows)

    heddle.mr("wordcount", *random_tuning(rng), output="counted")
    assert counts("counted") == count_words(b"\n".join(rows))

    heddle.streaming(*random_tuning(rng), "-numReduceTasks", 1, "-reducer", "cat", output="streamed")
    assert lines("streamed") == [b"\t".join(pair) for pair in sorted(row.partition(b"\t")[::2] for row in rows)]
