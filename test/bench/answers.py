"""The right answer to each piece of work, worked out without Heddle and cached as a digest."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

from checks import DIGEST_VERSION, Digest, digest
from contenders import Call
from inputs import cached

from common import remove


def lines_of(source: Path, suffix: str = "") -> Digest:
    """For a sort: the input's own lines, each with `suffix` added."""
    return _remembered(repr((source, suffix)), lambda _: digest(source, suffix))


def output_of(peer: Call) -> Digest:
    """For other work: what a peer writes."""

    def compute(output: Path) -> Digest:
        with peer.session(output) as run:
            run()
        return digest(output)

    return _remembered(repr((peer.name, peer.function.__name__, peer.arguments)), compute)


def _remembered(question: str, compute: Callable[[Path], Digest]) -> Digest:
    def write(path: Path) -> None:
        answer = compute(path)
        remove(path)
        path.write_text(json.dumps(astuple(answer)))

    key = hashlib.sha256(f"{DIGEST_VERSION} {question}".encode()).hexdigest()[:16]
    return Digest(*json.loads(cached(f"answer-{key}", write).read_text()))
