"""Wherever a file is cut, each record is read exactly once."""

import bz2
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import MAPS, SPLIT_SIZE, define, lines, write
from samples import random_lines, text_of

AWKWARD = (
    b"\n\nfirst\n\n" + b"long " * 24 + b"\na\nb\n\n\n" + b"twin\n" * 6 + b"\t\n \n" + b"the last line has no line end."
)
LINE_ENDS = b"\r\na\r\n\r\nbb\rc\r\r\nd\n\re\n\n\r\r\rlast\r"


def for_each_size(sizes, check):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, sizes))


def read_in_splits_of(heddle, size, *options):
    """The `offset<TAB>record` lines that mappers get, in order of offset."""
    exactly = {"mapreduce.input.fileinputformat.split.minsize": size, MAPS: 100_000}
    heddle.streaming(*define(exactly | {"stream.map.input.ignoreKey": "false"}), *options, output=size)
    return sorted((int(offset), record) for offset, record in (line.split(b"\t", 1) for line in lines(str(size))))


def with_offsets(records, lengths):
    return [(sum(lengths[:number]), record) for number, record in enumerate(records)]


def lines_with_offsets(text):
    return with_offsets(text.splitlines(), [len(line) for line in text.splitlines(keepends=True)])


@pytest.mark.parametrize("text", [AWKWARD, LINE_ENDS], ids=["awkward lines", "CR and CRLF"])
def test_each_line_is_read_once_at_every_split_size(heddle, text):
    write("in", text)

    def check(size):
        assert read_in_splits_of(heddle, size) == lines_with_offsets(text), f"splits of {size}"

    for_each_size(range(1, len(text) + 1), check)


def test_built_in_jobs_read_each_line_once_at_every_split_size(anywhere):
    text = b"\nab\n\nlong line\r\nc\rend"
    write("in", text)

    def check(size):
        anywhere.mr("sort", "--reducers", 2, *define({SPLIT_SIZE: size}), output=size)
        assert lines(str(size)) == sorted(text.splitlines()), f"splits of {size}"

    for_each_size(range(1, len(text) + 1), check)


@pytest.mark.parametrize(
    ("delimiter", "text"),
    [(b"aab", b"xaaabyaabaabaaaabzaaxab"), (b"aa", b"xaaaaayaaazaaaaw"), (b"aba", b"xababababayabaabaz")],
    ids=["with a false start", "overlapping itself", "ending as it starts"],
)
def test_a_delimiter_cut_in_two_gives_the_records_of_an_unsplit_read(heddle, delimiter, text):
    write("in", text)
    records = text.split(delimiter)
    expected = with_offsets(records, [len(record + delimiter) for record in records])

    def check(size):
        options = define({"textinputformat.record.delimiter": delimiter.decode()})
        assert read_in_splits_of(heddle, size, *options) == expected, f"splits of {size}"

    for_each_size(range(1, len(text) + 1), check)


def test_only_the_files_own_byte_order_mark_is_dropped_at_every_split_size(heddle):
    mark = b"\xef\xbb\xbf"
    text = mark + b"a\n" + mark + b"b\n"
    write("in", text)

    def check(size):
        assert [record for _, record in read_in_splits_of(heddle, size)] == [b"a", mark + b"b"], f"splits of {size}"

    for_each_size(range(1, len(text) + 1), check)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
def test_bzip2_is_split_with_no_line_lost_or_repeated(heddle, ending):
    rows = [b"%d %s" % numbered for numbered in enumerate(random_lines(16_000, alphabet=b"ab"))]
    rows.insert(5000, b"".join(random_lines(12_000, alphabet=b"cd")))  # It spans three blocks.
    text = text_of(rows).replace(b"\n", ending)
    # A member ends in mid-line, and one is empty.
    write("in.bz2", b"".join(bz2.compress(piece, 1) for piece in (text[:450_001], b"", text[450_001:])))

    def check(maps):
        result = heddle.mr("sort", *define({MAPS: maps}), input="in.bz2", output=maps)
        assert lines(str(maps)) == sorted(rows), f"{maps} maps"
        assert result.counters["Launched map tasks"] >= maps - 1

    for_each_size([1, 2, 3, 5, 8, 13, 60], check)


def test_a_split_may_be_larger_than_2_gib_and_start_beyond_it(heddle):
    with open("in", "wb") as sparse:
        for megabyte in range(1, 4400):
            sparse.seek(megabyte << 20)
            sparse.write(b" needle\n")
    result = heddle.mr("grep", "--pattern", "needle", *define({MAPS: 2}))
    assert lines() == [b"4399\tneedle"]
    assert result.counters["Bytes Read"] == (4399 << 20) + 8
