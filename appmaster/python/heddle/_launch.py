"""Commands and variables as users give them, and as the protocol takes them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Union

#: A string is a shell command. A list runs as it is, each word as its str().
Command = Union[str, Sequence[Union[str, int, float, "os.PathLike[str]"]]]
Variables = Mapping[str, object]


def words_of(command: Command) -> list[str]:
    if not command:
        raise ValueError("the command is empty.")
    return ["/bin/sh", "-c", command] if isinstance(command, str) else [_text(word) for word in command]


def inherited_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name and not name.startswith("HEDDLE_")}


def with_variables(inherited: dict[str, str], added: Variables | None) -> dict[str, str]:
    return inherited | {name: _text(value) for name, value in added.items()} if added else inherited


def as_bytes(body: bytes | str) -> bytes:
    return body.encode() if isinstance(body, str) else bytes(memoryview(body))


def _text(word: object) -> str:
    return os.fsdecode(word) if isinstance(word, (bytes, os.PathLike)) else str(word)
