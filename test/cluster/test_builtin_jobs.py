"""Each built-in job agrees with a plain Python twin."""

import math
import random
import re
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from harness import FAILED, MAPS, MERGE_FACTOR, SORT_BUFFER, SPLIT_SIZE, USAGE, define, lines, output, parts, write
from samples import prose, random_lines, text_of

CRAMPED = define({SPLIT_SIZE: 40_000, SORT_BUFFER: "8K", MERGE_FACTOR: 3})


def tera_records(data):
    assert len(data) % 100 == 0
    return [data[start : start + 100] for start in range(0, len(data), 100)]


def test_teragen_writes_the_benchmarks_records_on_any_number_of_maps(heddle):
    heddle("mr", "teragen", "--records", 1000, "--output", "one", *define({MAPS: 1}))
    heddle("mr", "teragen", "--records", 1000, "--output", "seven", *define({MAPS: 7}))
    assert len(parts("seven")) == 7
    assert output("seven") == output("one")
    records = tera_records(output("one"))
    assert len(records) == 1000
    assert records[0].startswith(b"JimGrayRIP")
    state = 0
    for row, record in enumerate(records):
        state = (state * 0x2360ED051FC65DA44385DF649FCCF645 + 0x4A696D47726179524950202020202001) % 2**128
        filler = "".join(4 * digit for digit in f"{state:032X}"[20:]).encode()
        assert record == state.to_bytes(16)[:10] + b"\0\x11%032X\x88\x99\xaa\xbb%s\xcc\xdd\xee\xff" % (row, filler)


@pytest.mark.parametrize("options", [[], CRAMPED], ids=["roomy", "cramped"])
def test_terasort_sorts_and_teravalidate_agrees(anywhere, options):
    anywhere("mr", "teragen", "--records", 6000, "--output", "in", *define({MAPS: 2}))
    anywhere.mr("terasort", "--reducers", 4, *options)
    records = tera_records(output("in"))
    assert tera_records(output()) == sorted(records)
    assert all(1000 < len(part) // 100 < 2000 for part in parts())
    verdict = anywhere("mr", "teravalidate", "--input", "out", *options)
    assert verdict.out == f"checksum\t{sum(map(zlib.crc32, records)):x}\nrecords\t6000\n"


@pytest.mark.parametrize("where", ["within a file", "between splits", "between files"])
def test_teravalidate_names_the_record_that_is_out_of_order(heddle, where):
    records = [b"%010d" % number + b"v" * 90 for number in range(200)]
    second = {"within a file": 120, "between splits": 150, "between files": 100}[where]
    records[second - 1], records[second] = records[second], records[second - 1]
    write("in/part-0", b"".join(records[:100]))
    path = write("in/part-1", b"".join(records[100:]))
    for size in (5000, 100, 100_000):
        result = heddle("mr", "teravalidate", "--input", "in", *define({SPLIT_SIZE: size}), code=FAILED)
        assert f"not sorted: the record at byte {(second - 100) * 100} of {path}" in result.err
        assert result.stdout == b""


def test_terasort_refuses_a_file_that_ends_within_a_record(heddle):
    write("in", b"x" * 250)
    assert "no whole number of records" in heddle.mr("terasort", code=USAGE).err


def shuffled(items):
    return random.Random(1).sample(items, len(items))


SORT_INPUTS = {
    "random": lambda: random_lines(8000),
    "every byte": lambda: random_lines(8000, alphabet=bytes(set(range(256)) - set(b"\r\n"))),
    "NUL and its prefixes": lambda: random_lines(8000, alphabet=b"\0\0\0\xff", longest=24),
    "shared prefix": lambda: [b"2024-01-01T00:00:00 INFO request " * 3 + line for line in random_lines(3000)],
    "sorted": lambda: sorted(random_lines(8000)),
    "reversed": lambda: sorted(random_lines(8000), reverse=True),
    "all equal": lambda: [b"the same line"] * 12_000,
    "one hot line": lambda: shuffled([b"m is hot"] * 9000 + random_lines(3000)),
    "three values": lambda: shuffled([b"alpha alpha", b"beta beta", b"gamma gamma"] * 4000),
}


@pytest.mark.parametrize("kind", SORT_INPUTS)
def test_sort_gives_byte_order_in_balanced_parts(heddle, kind):
    unsorted = SORT_INPUTS[kind]()
    write("in", text_of(unsorted))
    for name, options in {"roomy": [], "cramped": CRAMPED}.items():
        heddle.mr("sort", "--reducers", 4, *options, output=name)
        assert lines(name) == sorted(unsorted)
        shares = [part.count(b"\n") / len(unsorted) for part in parts(name)]
        assert len(shares) == 4
        assert min(shares) > 0.12 and max(shares) < 0.4, name


def test_sort_gives_byte_order_on_three_nodes(cluster):
    unsorted = random_lines(30_000) + [b"hot\twith a tab\t"] * 5000
    write("in", text_of(unsorted))
    cluster.mr("sort", "--reducers", 5, *CRAMPED)
    assert lines() == sorted(unsorted)


@pytest.mark.parametrize("text", [b"", b"\n", b"only"])
def test_sort_copes_with_fewer_lines_than_reducers(heddle, text):
    write("in", text)
    heddle.mr("sort", "--reducers", 3)
    assert lines() == text.splitlines()


PATTERNS = [
    *("the", "aa", "a", "th[a-z]+", "the?", "ab*c", "ab{0,2}", "[a-c]+ [d-f]+", "the|and", "(?i)THE", "x*", "é+"),
    *(r"^\w+", r"\w+$", r"^the", r"\bthe\b", r"the\b", r"the\B.", r"e\s+\w", r"[^a-z]+", r"t.*e", r"\d+\.\d+"),
    *(r"\Athe", r"(?s)e.t", r"the\s*$"),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_grep_counts_the_matches_that_python_finds(heddle, ending):
    rows = prose(20_000).decode().splitlines()
    rows += ["the theme, The end and 3.14 aaaaa", "", "bathe the", "the the ", "ac abc abbbc éé café", "xx axb"] * 3
    write("in", ending.join(rows))
    for number, pattern in enumerate(PATTERNS):
        heddle.mr("grep", "--pattern", pattern, *define({SPLIT_SIZE: 7000}), output=number)
        found = Counter(match[0].encode() for row in rows for match in re.finditer(pattern, row, re.ASCII) if match[0])
        ranked = sorted(found.items(), key=lambda item: (-item[1], item[0]))
        assert lines(str(number)) == [b"%d\t%s" % (count, match) for match, count in ranked], pattern


def test_grep_with_no_match_succeeds_with_no_lines(anywhere):
    write("in", "some text\n")
    anywhere.mr("grep", "--pattern", "absent")
    assert output() == b""


def test_join_pairs_every_two_rows_with_the_same_key(anywhere):
    rng = random.Random(1)
    left = [(b"%d" % rng.randrange(1500), b"left %d\tmore" % row) for row in range(3000)]
    right = [(b"%d" % rng.randrange(500, 2000), b"right %d" % row) for row in range(3000)]
    for side in (left, right):
        side += [(b"", b"no key"), (b"no value", b""), (b"1\0", b"NUL"), *[(b"hot", b"twin")] * 30]
    write("left", text_of(map(b"\t".join, left)))
    write("right", text_of(map(b"\t".join, right)))
    anywhere.mr("join", "--input", "right", "--reducers", 3, *CRAMPED, input="left")
    by_key = defaultdict(list)
    for key, rest in right:
        by_key[key].append(rest)
    assert sorted(lines()) == sorted(b"\t".join([key, rest, other]) for key, rest in left for other in by_key[key])


def plain_pagerank(links, rounds, damping=0.85):
    pages = {page for link in links for page in link}
    degree = Counter(source for source, _ in links)
    ranks = dict.fromkeys(pages, 1 / len(pages))
    for _ in range(rounds):
        unspent = sum(ranks[page] for page in pages if not degree[page])
        before, ranks = ranks, dict.fromkeys(pages, (1 - damping + damping * unspent) / len(pages))
        for source, target in links:
            ranks[target] += damping * before[source] / degree[source]
    return ranks


@pytest.fixture
def links():
    """A graph in which a quarter of the pages link to nothing."""
    rng = random.Random(1)
    graph = sorted({(b"p%d" % rng.randrange(150), b"p%d" % rng.randrange(200)) for _ in range(900)})
    write("in", b"# from to\n" + text_of(map(b" ".join, graph)))
    return graph


def read_ranks():
    return {page: float(rank) for page, rank in (line.split(b"\t") for line in lines())}


def test_pagerank_equals_a_plain_one_after_as_many_rounds(anywhere, links):
    anywhere.mr("pagerank", "--iterations", 4, "--damping", 0.7, "--reducers", 3)
    assert read_ranks() == pytest.approx(plain_pagerank(links, 4, 0.7), rel=1e-9)
    assert len(anywhere.json("app", "list")) == 1


def test_pagerank_stops_once_the_ranks_stand_still(heddle, links):
    heddle.mr("pagerank")
    assert read_ranks() == pytest.approx(plain_pagerank(links, 200), rel=1e-5)
    assert 4 < max(stage["rounds"] for stage in heddle.status()["report"]["stages"]) < 100


def test_pagerank_of_no_links_is_empty(heddle):
    write("in", "")
    heddle.mr("pagerank")
    assert output() == b""


def test_pi_is_close_and_the_same_on_any_number_of_maps(anywhere):
    one, five = (anywhere("mr", "pi", "--samples", 1_000_000, *define({MAPS: maps})).out for maps in (1, 5))
    assert one == five
    name, estimate = one.split()
    assert (name, float(estimate)) == ("pi", pytest.approx(math.pi, abs=1e-3))
    assert list(Path().iterdir()) == []
