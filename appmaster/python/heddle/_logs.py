"""Reads an application's logs through the ResourceManager."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from . import wire
from ._caller import Caller


@dataclass(frozen=True)
class LogPiece:
    """The next bytes of one container's stream. A piece may end within a line."""

    container: str
    node: str
    stream: wire.LogStream
    data: bytes


def read_logs(caller: Caller, application: str, follow: bool) -> Iterator[LogPiece]:
    for file in caller.get(wire.list_logs, wire.ListLogsRequest(application)).files:
        offset = 0
        while offset < file.size:
            result = caller.call(wire.read_log, wire.ReadLogRequest(file.container_id, file.node, file.stream, offset))
            result.value()
            offset += len(result.attachment)
            yield LogPiece(file.container_id, file.node, file.stream, result.attachment)
