"""Where Hadoop 3.4.2 surprises its users, Heddle does what they meant."""

import os
from pathlib import Path

import pytest
from harness import ONE_MAP_A_FILE, SORT_BUFFER, USAGE, counts, define, lines, output, parts, script, write


def sorted_by(heddle, options, keys, separator="\t", code=0):
    """The order in which a reducer gets whole-line keys under KeyFieldBasedComparator."""
    write("in", "".join(key + "\n" for key in keys))
    properties = {
        "stream.num.map.output.key.fields": 9,
        "mapreduce.map.output.key.field.separator": separator,
        "mapreduce.job.output.key.comparator.class": "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
        "mapreduce.partition.keycomparator.options": options,
    }
    result = heddle.streaming(*define(properties), code=code)
    return result if code else [line.decode().removesuffix("\t") for line in lines()]


def test_keys_that_tie_are_ordered_by_the_whole_key(heddle):
    keys = ["a\t5", "b\t5", "c\t10", "a\t5", "b\t5"]
    assert sorted_by(heddle, "-k2,2nr", keys) == ["c\t10", "a\t5", "a\t5", "b\t5", "b\t5"]


def test_missing_fields_are_equal_and_the_next_key_decides(heddle):
    keys = ["e", "b", "a\tx", "d", "c", "b"]
    assert sorted_by(heddle, "-k2,2 -k1,1r", keys) == ["e", "d", "c", "b", "b", "a\tx"]


def test_rn_means_nr(heddle):
    assert sorted_by(heddle, "-rn", ["9", "100", "20"]) == ["100", "20", "9"]


def test_an_unknown_comparator_option_is_refused(heddle):
    assert "--sideways" in sorted_by(heddle, "-n --sideways", ["1"], code=USAGE).err


def test_what_is_not_a_number_counts_as_zero(heddle):
    assert sorted_by(heddle, "-n", ["xyz", "1", "0", "abc", "-1"]) == ["-1", "0", "abc", "xyz", "1"]


def test_the_comparator_cuts_fields_at_the_whole_separator(heddle):
    keys = ["a::x::100", "b::x::4", "c::x::30", "d::x::25"]
    assert sorted_by(heddle, "-k3,3n", keys, separator="::") == ["b::x::4", "d::x::25", "c::x::30", "a::x::100"]


def test_the_partitioner_cuts_fields_at_the_whole_separator(heddle):
    write("in", "d::x\na::x::1\n")
    properties = {
        "mapreduce.map.output.key.field.separator": "::",
        "mapreduce.partition.keypartitioner.options": "-k2,2",
    }
    heddle.streaming(*define(properties), "-partitioner", "KeyFieldBasedPartitioner", "-numReduceTasks", 7)
    assert parts()[ord("x") % 7] == output() == b"a::x::1\t\nd::x\t\n"


def test_key_value_input_is_cut_at_the_whole_separator(heddle):
    write("in", "a::b\nc:d::e::f\n")
    separator = define({"mapreduce.input.keyvaluelinerecordreader.key.value.separator": "::"})
    heddle.streaming("-inputformat", "KeyValueTextInputFormat", *separator, "-mapper", "cat")
    assert lines() == [b"a\tb", b"c:d\te::f"]


def test_a_combiner_that_changes_keys_has_them_sorted_and_partitioned_again(heddle):
    write("in", "a\t1\nb\t1\nc\t1\n" * 400)
    script("count.sh", """cut -f 1 | uniq -c | awk '{ print $2 "\\t" $1 }'""")
    # Running it twice changes nothing more, as a combiner's contract asks.
    options = ["-combiner", "tr abc zyx", "-file", "count.sh", "-reducer", "count.sh", "-numReduceTasks", 2]
    heddle.streaming(*options, *define({SORT_BUFFER: "4K"}))
    assert parts() == [b"y\t400\n", b"x\t400\nz\t400\n"]


def test_a_combiners_output_is_cut_as_map_output_is(heddle):
    write("in", "k\t10\tv\nk\t9\tv\nk\t100\tv\n")
    properties = {
        "stream.num.map.output.key.fields": 2,
        "mapreduce.job.output.key.comparator.class": "KeyFieldBasedComparator",
        "mapreduce.partition.keycomparator.options": "-k1,1 -k2,2n",
    }
    heddle.streaming(*define(properties), "-combiner", "cat", "-reducer", "cat")
    assert lines() == [b"k\t9\tv", b"k\t10\tv", b"k\t100\tv"]


def test_cmdenv_keeps_the_whole_value(heddle):
    write("in", "x\n")
    heddle.streaming(*ONE_MAP_A_FILE, "-cmdenv", "A=two words, a=b", "-mapper", "printenv A")
    assert lines() == [b"two words, a=b\t"]


def test_repeated_files_options_ship_all(heddle):
    for name in ("in", "x", "y"):
        write(name, name + "\n")
    heddle.streaming(*ONE_MAP_A_FILE, "-files", "x", "-files", "y", "-mapper", "cat x y")
    assert lines() == [b"x\t", b"y\t"]


def test_a_property_with_no_value_is_a_usage_error(heddle):
    write("in", "x\n")
    assert "NAME=VALUE" in heddle.streaming("-D", "name", code=USAGE).err


@pytest.mark.parametrize(("text", "expected"), [("k\n", [0, 0, 0, 1]), ("", [0, 0, 0, 0])], ids=["one key", "no input"])
def test_a_reducer_with_no_input_keeps_its_output_and_counters(heddle, text, expected):
    write("in", text)
    script("count.sh", "echo reporter:counter:Test,Reducers,1 >&2; wc -l")
    result = heddle.streaming("-file", "count.sh", "-reducer", "count.sh", "-numReduceTasks", 4)
    assert sorted(map(int, parts())) == expected
    assert result.counters["Reducers"] == 4


@pytest.mark.parametrize(
    ("role", "size"), [("-mapper", 1000), ("-mapper", 100_000_000), ("-reducer", 1000), ("-reducer", 5_000_000)]
)
def test_a_command_may_stop_reading_at_any_size(heddle, role, size):
    write("in", b"a\n" + (b"b" * 99 + b"\n") * (size // 100))
    whole_file = define({"mapreduce.input.fileinputformat.split.minsize": 2 * size})
    heddle.streaming(*whole_file, role, "head -1")
    assert lines() == [b"a\t"]


def test_the_mapper_starts_with_20000_input_paths(heddle):
    folder = "a-folder-with-nothing-in-it"
    os.mkdir(folder)
    write("in", "x\n")
    heddle.streaming("-input", *[folder] * 20_000, "-mapper", "cat")
    assert lines() == [b"x\t"]


def test_an_input_may_have_a_colon_in_its_name(heddle):
    write("a:b", "x\n")
    heddle.streaming(input="a:b")
    assert lines() == [b"x\t"]


def test_lines_skipped_for_their_length_are_counted_and_mentioned(heddle):
    write("in", "short\t1\n" + "long" * 50 + "\nbrief\t2\n")
    result = heddle.streaming(*define({"mapreduce.input.linerecordreader.line.maxlength": 100}), "-mapper", "cat")
    assert counts() == {b"short": 1, b"brief": 2}
    assert result.counters["Input lines skipped for their length"] == 1
    assert "were skipped" in result.err


def test_lines_pass_through_with_no_mapper(heddle):
    write("in", "b\t2\na\t1\n")
    heddle.streaming()
    assert Path("out/part-00000").read_bytes() == b"a\t1\nb\t2\n"


def test_values_come_in_byte_order_unless_that_is_waived(heddle):
    rows = [b"%d\t%d" % (number % 3, number * 7919 % 1000) for number in range(2000)]
    write("in", b"\n".join(rows))
    heddle.streaming("-reducer", "cat", *define({SORT_BUFFER: "4K"}))
    assert lines() == sorted(rows)
    heddle.streaming("-reducer", "cat", *define({"heddle.streaming.sort.values": "false"}), output="waived")
    assert sorted(lines("waived")) == sorted(rows)
    assert [line[:1] for line in lines("waived")] == sorted(row[:1] for row in rows)
