"""Seeded inputs."""

import random


def prose(size, vocabulary=2000, seed=1):
    """About `size` bytes of lines of words, a few of which are very common."""
    rng = random.Random(seed)
    words = [bytes(rng.choices(b"abcdefghijklmnopqrstuvwxyz", k=rng.randint(1, 10))) for _ in range(vocabulary)]
    chosen = rng.choices(words, [1 / rank for rank in range(1, vocabulary + 1)], k=size // 6)
    return b"".join(b" ".join(chosen[start : start + 9]) + b"\n" for start in range(0, len(chosen), 9))


def random_lines(count, seed=1, alphabet=b"abcdefghijklmnopqrstuvwxyz ", longest=40):
    rng = random.Random(seed)
    return [bytes(rng.choices(alphabet, k=rng.randint(0, longest))) for _ in range(count)]


def text_of(lines):
    return b"".join(line + b"\n" for line in lines)


# A word count, as two shell commands.
WORDS_MAPPER = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
SUM_REDUCER = """awk -F '\\t' 'NR > 1 && $1 "" != key { print key "\\t" sum; sum = 0 }
{ key = $1 ""; sum += $2 } END { if (NR) print key "\\t" sum }'"""
