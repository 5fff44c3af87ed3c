from __future__ import annotations

import logging

from .wire import ErrorCode

log = logging.getLogger("heddle")


class Error(Exception):
    """A refusal or failure, from the cluster or on the way to it. Its text names the cause."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def is_outage(self) -> bool:
        """Whether the same call may work later."""
        return self.code in (ErrorCode.UNAVAILABLE, ErrorCode.TIMED_OUT)
