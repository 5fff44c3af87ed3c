from __future__ import annotations

import json
from collections.abc import Mapping

from . import wire
from ._error import Error

_MAX_SIZE = 1 << 20


class Report:
    """It becomes JSON only when it is sent, so a master may change it as often as it likes."""

    def __init__(self) -> None:
        self.progress = 0.0
        self.status = ""
        self.fields: Mapping[str, object] = {}
        #: The last one that could be sent.
        self.latest = wire.Report(json="{}")

    def render(self) -> wire.Report:
        fields = {**self.fields, "status": self.status} if self.status else dict(self.fields)
        try:
            text = json.dumps(fields, allow_nan=False, separators=(",", ":"))
        except (TypeError, ValueError) as error:
            raise Error(wire.ErrorCode.INVALID, f"the report cannot be written as JSON: {error}") from None
        if len(text) > _MAX_SIZE:
            raise Error(wire.ErrorCode.LIMIT, f"the report is {len(text):,} bytes of JSON, and may be 1 MiB at most")
        self.latest = wire.Report(self.progress, text)
        return self.latest
