"""The work as command-line tools would do it. The harness sets LC_ALL=C."""

from collections import Counter
from pathlib import Path

from contenders import Command

from common import CORES, HERE, MEMORY, MIB

MAPPER = HERE / "scripts" / "count_map.py"
REDUCER = HERE / "scripts" / "count_reduce.py"
#: GNU sort with every core and a third of the memory.
SORT = ("sort", f"--buffer-size={MEMORY // 3 // MIB}M", f"--parallel={CORES}")


def wordcount(source: Path) -> Command:
    stages = (("tr", "-s", r" \t\r\f", r"\n"), ("sort",), ("uniq", "-c"))
    return Command("`tr | sort | uniq -c`", stages, source, _from_uniq)


def scripts(source: Path) -> Command:
    return Command("`map | sort | reduce`", ((MAPPER,), SORT, (REDUCER,)), source)


def sort(source: Path) -> Command:
    return Command("GNU sort", ((*SORT, source),))


def ripgrep(source: Path, word: str) -> Command:
    """It only prints the matches: counting them is left out of its time."""
    return Command("`rg -o`", (("rg", "--no-config", "-o", "--fixed-strings", word, source),), None, _from_matches)


def _from_uniq(text: str) -> str:
    rows = (line.split() for line in text.splitlines())
    return "".join(f"{row[1]}\t{row[0]}\n" for row in rows if len(row) == 2)


def _from_matches(text: str) -> str:
    return "".join(f"{count}\t{match}\n" for match, count in Counter(text.splitlines()).most_common())
