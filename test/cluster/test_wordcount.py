"""Word count equals an independent count, whichever way its records travel."""

import os

from harness import count_words, counts, parts, write
from samples import prose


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
