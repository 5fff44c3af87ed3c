"""A small event loop. asyncio's cannot run inside another, and a notebook's thread is running one already."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable

Action = Callable[[], object]


class Timer:
    def __init__(self, action: Action) -> None:
        self._action: Action | None = action

    def cancel(self) -> None:
        """Does nothing if it has fired."""
        self._action = None

    @property
    def pending(self) -> bool:
        return self._action is not None

    def _fire(self) -> None:
        action, self._action = self._action, None
        if action:
            action()


class Loop:
    """What an action raises leaves run_until, and the loop can be run again."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._ready: deque[Action] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._bell, self._clapper = socket.socketpair()
        self._clapper.setblocking(False)
        self.watch(self._bell, selectors.EVENT_READ, lambda: self._bell.recv(4096))

    def close(self) -> None:
        self._selector.close()
        self._bell.close()
        self._clapper.close()

    def post(self, action: Action) -> None:
        self._ready.append(action)

    def post_from_anywhere(self, action: Action) -> None:
        """For other threads and signal handlers."""
        self.post(action)
        with contextlib.suppress(OSError):  # The bell is ringing already, or the loop has closed.
            self._clapper.send(b"!")

    def after(self, seconds: float, action: Action) -> Timer:
        timer = Timer(action)
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), timer))
        return timer

    def watch(self, sock: socket.socket, events: int, action: Action) -> None:
        """Runs `action` whenever the socket is ready, instead of the one before."""
        try:
            self._selector.modify(sock, events, action)
        except KeyError:
            self._selector.register(sock, events, action)

    def forget(self, sock: socket.socket) -> None:
        with contextlib.suppress(KeyError, ValueError):
            self._selector.unregister(sock)

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            for key, _ in self._selector.select(self._idle_time()):
                key.data()
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                self.post(heapq.heappop(self._timers)[2]._fire)
            for _ in range(len(self._ready)):
                self._ready.popleft()()

    def _idle_time(self) -> float | None:
        if self._ready:
            return 0
        return min(self._timers[0][0] - time.monotonic(), 3600) if self._timers else None
