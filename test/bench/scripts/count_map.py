#!/usr/bin/python3
"""Streaming word count: writes word<TAB>1 for each word."""

import sys


def main() -> None:
    write = sys.stdout.write
    for line in sys.stdin:
        for word in line.split():
            write(word + "\t1\n")


if __name__ == "__main__":
    main()
