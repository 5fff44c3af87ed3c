"""Which files are read, and compression at each step."""

import bz2
import gzip
import os
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import FAILED, SPLIT_SIZE, USAGE, count_words, counts, define, lines, parts, write
from samples import prose, random_lines, text_of


def zstd(data, *options):
    return subprocess.run(["zstd", "-c", *options], input=data, stdout=subprocess.PIPE, check=True).stdout


PACK = {"gz": gzip.compress, "bz2": bz2.compress, "zst": zstd, "deflate": zlib.compress}
UNPACK = {
    "gz": gzip.decompress,
    "bz2": bz2.decompress,
    "zst": lambda data: zstd(data, "-d"),
    "deflate": zlib.decompress,
}


def write_named_files(*names):
    """Each file holds its own name."""
    for name in names:
        write(name, name + "\n")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("d", "d/a1 d/a2 d/b1 d/c,1"),
        ("d/", "d/a1 d/a2 d/b1 d/c,1"),
        ("d/*", "d/a1 d/a2 d/b1 d/c,1"),
        ("d/a?", "d/a1 d/a2"),
        ("d/[b-c]*", "d/b1 d/c,1"),
        ("d/[!a]1", "d/b1"),
        ("d/[^a]1", "d/b1"),
        ("{d/{a,b}1,e/a1}", "d/a1 d/b1 e/a1"),
        ("*/a1", "d/a1 e/a1"),
        ("**/a1", "d/a1 e/a1"),
        (r"e/\*", "e/*"),
        ("e/x[1]", "e/x[1]"),
        ("d/c,1", "d/c,1"),
        ("e/../d/a1", "d/a1"),
    ],
)
def test_a_pattern_reads_the_visible_files_that_it_matches(heddle, pattern, expected):
    write_named_files("d/a1", "d/a2", "d/b1", "d/c,1", "d/_a1", "d/.a1", "e/a1", "e/*", "e/x[1]")
    heddle.mr("sort", input=pattern)
    assert b" ".join(lines()).decode() == expected


def test_inputs_add_up_whether_paths_links_or_uris(heddle):
    write_named_files("a", "b")
    os.symlink("b", "link")
    heddle.mr("wordcount", "--input", "a", "link", f"file://{Path('b').absolute()}", input="a")
    assert counts() == {b"a": 2, b"b": 2}


def test_a_folder_within_the_input_is_refused_read_or_skipped_as_asked(heddle):
    write_named_files("in/top", "in/inner/deep/file", "in/_logs/file")
    refusal = heddle.mr("sort", code=USAGE).err
    assert "Not a file" in refusal and "in/inner" in refusal
    prefix = "mapreduce.input.fileinputformat.input.dir."
    heddle.mr("sort", *define({prefix + "recursive": "true"}), output="all")
    assert lines("all") == [b"in/inner/deep/file", b"in/top"]
    heddle.mr("sort", *define({prefix + "nonrecursive.ignore.subdirs": "true"}), output="top")
    assert lines("top") == [b"in/top"]


def test_an_empty_folder_gives_an_empty_output(anywhere):
    os.mkdir("in")
    anywhere.mr("wordcount")
    assert counts() == {}


def test_one_jobs_output_is_the_next_ones_input(heddle):
    write("in", "b a b\nc b a\n")
    heddle.mr("wordcount", "--reducers", 2, "--compress", "gzip", output="deep/er/first")
    heddle.streaming("-mapper", "cut -f 2", input="deep/er/first")
    assert lines() == [b"1\t", b"2\t", b"3\t"]


def test_small_files_are_packed_by_built_in_jobs_and_by_streaming_only_when_asked(heddle):
    names = [f"in/{number:03}" for number in range(200)]
    for name in names:
        write(name, name)  # With no line end, so files that ran together would show.
    assert heddle.mr("sort").counters["Launched map tasks"] <= os.cpu_count()
    assert lines() == [name.encode() for name in names]
    assert heddle.streaming(output="each").counters["Launched map tasks"] == 200
    packing = ["-inputformat", "CombineTextInputFormat", *define({"stream.map.input.ignoreKey": "true"})]
    assert heddle.streaming(*packing, output="packed").counters["Launched map tasks"] <= os.cpu_count()
    assert lines("each") == lines("packed") == [name.encode() + b"\t" for name in names]


def test_built_in_jobs_take_a_custom_delimiter(heddle):
    write("in", "c<>a<>b")
    heddle.mr("sort", *define({"textinputformat.record.delimiter": "<>"}))
    assert lines() == [b"a", b"b", b"c"]


def test_odd_bytes_survive_and_sort_unsigned_in_any_locale(heddle):
    keys = [
        b"\xff\xfe",
        b"\x80",
        b"a\0b",
        b"a",
        b"a\0",
        b"\0",
        b"B",
        "é".encode(),
        b"\xc3",
        b"\xef\xbb\xbfmark",
        b"\x7f",
    ]
    write("in", b"\xef\xbb\xbf" + text_of(keys))
    heddle.mr("sort", env={"LC_ALL": "en_US.UTF-8"})
    assert lines() == sorted(keys)
    heddle.streaming("-mapper", "cat", "-reducer", "cat", output="streamed", env={"LC_ALL": "C.UTF-8"})
    assert lines("streamed") == [key + b"\t" for key in sorted(keys)]


@pytest.mark.parametrize("ending", PACK)
def test_every_member_of_a_compressed_file_is_read_whatever_the_endings_case(heddle, ending):
    text = prose(200_000)
    members = b"".join(PACK[ending](piece) for piece in (text[:70_001], b"", text[70_001:]))
    write(f"in/lower.{ending}", members)
    write(f"in/upper.{ending.upper()}", members)
    write("in/plain", text)
    heddle.mr("wordcount", *define({SPLIT_SIZE: 30_000}))
    assert counts() == count_words(text * 3)


def flip_middle(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 0x55]) + data[middle + 1 :]


DAMAGE = {
    "cut in half": lambda data: data[: len(data) // 2],
    "last byte missing": lambda data: data[:-1],
    "empty": lambda data: b"",
    "flipped byte": flip_middle,
    "not compressed": lambda data: b"plain text\n" * 20,
    "second member cut short": lambda data: data + data[:7],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ending", PACK)
def test_a_damaged_compressed_file_fails_the_job_and_is_named(heddle, ending, damage):
    write("in/good", "fine\n")
    bad = write(f"in/bad.{ending}", DAMAGE[damage](PACK[ending](prose(20_000))))
    result = heddle.mr("wordcount", code=FAILED)
    assert f"{bad} is damaged" in result.err
    assert not Path("out").exists()


def test_a_codec_that_heddle_lacks_is_refused_and_not_read_as_text(heddle):
    write("in.xz", b"\xfd7zXZ\0")
    assert "in.xz" in heddle.mr("wordcount", input="in.xz", code=USAGE).err


@pytest.mark.parametrize(("codec", "ending"), [("gzip", "gz"), ("bzip2", "bz2"), ("zstd", "zst"), ("deflate",) * 2])
def test_output_is_compressed_so_that_other_tools_read_it(heddle, codec, ending):
    rows = random_lines(20_000)
    write("in", text_of(rows))
    heddle.mr("sort", "--reducers", 2, "--compress", codec)
    assert sorted(os.listdir("out")) == ["_SUCCESS", f"part-r-00000.{ending}", f"part-r-00001.{ending}"]
    assert b"".join(map(UNPACK[ending], parts())) == text_of(sorted(rows))

    write("nothing", "")
    heddle.mr("wordcount", "--reducers", 1, "--compress", codec, input="nothing", output="empty")
    assert parts("empty") != [b""]
    assert list(map(UNPACK[ending], parts("empty"))) == [b""]


def test_compressed_map_output_is_smaller_and_changes_no_line(anywhere):
    rows = [b"a prefix that every line has: " + row for row in random_lines(20_000)]
    write("in", text_of(rows))
    sizes = {}
    for codec in ("none", "lz4", "zstd"):
        properties = {"mapreduce.map.output.compress": str(codec != "none").lower(), SPLIT_SIZE: 200_000}
        if codec != "none":
            properties["mapreduce.map.output.compress.codec"] = codec
        result = anywhere.mr("sort", "--reducers", 3, *define(properties), output=codec)
        assert lines(codec) == sorted(rows)
        sizes[codec] = result.counters["Map output materialized bytes"]
    assert sizes["zstd"] < sizes["lz4"] < sizes["none"]
