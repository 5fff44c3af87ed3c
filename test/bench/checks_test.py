"""Shows that the output checks refuse wrong outputs. Every benchmark run starts with this."""

import tempfile
from pathlib import Path

from checks import Order, digest, verify

from common import BenchError

LINES = b"\na\nb\nb\nc\n"
COUNTS = b"10\tz\n9\ta\n9\tb\n"

#: What the case shows, the right lines, the output's parts, the promised order, and whether the output is right.
CASES = [
    ("the right lines in parts", LINES, [b"\na\nb\n", b"", b"b\nc\n"], Order.TOTAL, True),
    ("another order where none is promised", LINES, [b"c\nb\n\nb\na\n"], Order.ANY, True),
    ("parts that are each sorted", LINES, [b"b\nc\n", b"\na\nb\n"], Order.EACH_PART, True),
    ("counts that fall", COUNTS, [COUNTS], Order.MOST_FREQUENT_FIRST, True),
    ("no parts", LINES, [], Order.ANY, False),
    ("a lost empty line", LINES, [b"a\nb\nb\nc\n"], Order.ANY, False),
    ("a changed byte", LINES, [b"\na\nb\nb\nd\n"], Order.ANY, False),
    ("the wrong line repeated", LINES, [b"\na\na\nb\nc\n"], Order.ANY, False),
    ("a line cut short", LINES, [LINES[:-1]], Order.ANY, False),
    ("swapped lines", LINES, [b"\nb\na\nb\nc\n"], Order.EACH_PART, False),
    ("swapped parts", LINES, [b"b\nc\n", b"\na\nb\n"], Order.TOTAL, False),
    ("counts sorted as text", COUNTS, [b"9\ta\n9\tb\n10\tz\n"], Order.MOST_FREQUENT_FIRST, False),
    ("ties out of order", COUNTS, [b"10\tz\n9\tb\n9\ta\n"], Order.MOST_FREQUENT_FIRST, False),
]


def test_checks() -> None:
    for name, lines, parts, order, is_right in CASES:
        if _accepts(lines, parts, order) != is_right:
            raise BenchError(f"the output check misjudges {name}")


def _accepts(lines: bytes, parts: list[bytes], order: Order) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        answer, output = Path(folder, "answer"), Path(folder, "output")
        answer.write_bytes(lines)
        output.mkdir()
        for number, part in enumerate(parts):
            (output / f"part-{number}").write_bytes(part)
        try:
            verify(output, digest(answer), order)
        except BenchError:
            return False
        return True
