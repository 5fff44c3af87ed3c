"""Word count equals an independent count, whichever way its records travel."""

import os

import pytest
from harness import MERGE_FACTOR, SORT_BUFFER, SPLIT_SIZE, count_words, counts, define, parts, script, write
from samples import SUM_REDUCER, WORDS_MAPPER, prose


def test_counts_equal_an_independent_count(anywhere):
    text = prose(300_000)
    write("in", text)
    result = anywhere.mr("wordcount", "--reducers", 3)
    assert counts() == count_words(text)
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-r-00000", "part-r-00001", "part-r-00002"]
    for part in parts():
        words = [line.split(b"\t")[0] for line in part.splitlines()]
        assert words and words == sorted(words)
    assert result.stdout == b""
    assert result.counters["Map input records"] == text.count(b"\n")
    assert result.counters["Map output records"] == len(text.split())
    assert result.counters["Reduce output records"] == len(count_words(text))
    assert result.counters["Bytes Read"] == len(text)
    assert result.counters["Bytes Written"] == sum(map(len, parts()))


def test_words_end_at_space_tab_cr_lf_and_form_feed_only(heddle):
    write("in", b"a b\tc\rd\ne\ff\r\n  a\x0bb a\x00b \xc2\xa0 a")
    heddle.mr("wordcount")
    once = [b"b", b"c", b"d", b"e", b"f", b"a\x0bb", b"a\x00b", b"\xc2\xa0"]
    assert counts() == {b"a": 2} | dict.fromkeys(once, 1)


def test_spills_and_merge_rounds_change_no_count(anywhere):
    text = prose(400_000, vocabulary=20_000)
    write("in", text)
    spilling = {SPLIT_SIZE: 50_000, SORT_BUFFER: "4K"}
    runs = {"roomy": {SPLIT_SIZE: 50_000}, "spills": spilling, "rounds": spilling | {MERGE_FACTOR: 2}}
    spilled = []
    for name, properties in runs.items():
        result = anywhere.mr("wordcount", "--reducers", 2, *define(properties), output=name)
        assert counts(name) == count_words(text)
        spilled.append(result.counters["Spilled Records"])
    assert spilled[0] < spilled[1] < spilled[2]


@pytest.mark.parametrize("combiner", [[], ["-combiner", "sum.sh"]], ids=["plain", "combined"])
def test_scripts_count_the_same_through_spills_and_merge_rounds(anywhere, combiner):
    text = prose(40_000)
    write("in", text)
    script("words.sh", WORDS_MAPPER)
    script("sum.sh", SUM_REDUCER)
    result = anywhere.streaming(
        *("-files", "words.sh,sum.sh", "-mapper", "words.sh", "-reducer", "sum.sh", "-numReduceTasks", 3),
        *combiner,
        *define({SORT_BUFFER: "16K", MERGE_FACTOR: 2}),
    )
    assert counts() == count_words(text)
    assert result.counters["Spilled Records"] > 2 * len(count_words(text))  # Unspilled, two maps write that many.
    assert result.counters["Combine input records"] == (len(text.split()) if combiner else 0)


def test_every_core_gets_work_with_no_options(anywhere):
    text = prose(500_000)
    write("in", text * 40)
    slots = sum(node["capacity"]["millicores"] for node in anywhere.json("node", "list")) // 1000
    result = anywhere.mr("wordcount")
    assert counts() == {word: 40 * count for word, count in count_words(text).items()}
    assert result.counters["Launched map tasks"] >= min(slots, 3)
    assert result.counters["Launched reduce tasks"] >= min(slots, 3)
