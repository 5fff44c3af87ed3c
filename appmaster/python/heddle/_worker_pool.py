"""The master behind a HeddleCluster. It knows nothing of Dask: it keeps one container for each wanted name."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Protocol

from . import wire
from ._error import log
from ._launch import Command, Variables
from .master import Answer, Master, succeeded

_MAX_FALSE_STARTS = 3
_RESTART_PAUSE = 1.0
_NO_FAULT = (wire.ExitReason.STOPPED, wire.ExitReason.PREEMPTED, wire.ExitReason.NODE_LOST, wire.ExitReason.EXPIRED)


class Owner(Protocol):
    """What the pool tells its cluster, from the pool's own thread."""

    def _on_ready(self, application: str) -> None: ...
    def _on_yield(self, name: str) -> None: ...
    def _on_gone(self, name: str) -> None: ...
    def _on_scale(self, count: int) -> None: ...


class WorkerPool(Master):
    def __init__(self, owner: Owner, size: wire.Resources, label: str, env: Variables) -> None:
        #: Until one worker has joined, failures mean a wrong set-up, and end the application.
        self.proven = False
        #: Why it has ended, unless it succeeded.
        self.failure = ""
        self._owner, self._size, self._label, self._env = owner, size, label, env
        self._commands: dict[str, Command] = {}
        self._waiting: list[str] = []
        self._names: dict[str, str] = {}
        self._when_gone: dict[str, list[Callable[[], object]]] = {}
        self._false_starts = 0

    def add(self, name: str, command: Command) -> None:
        self._commands[name] = command
        self._enqueue(name)

    def remove(self, name: str, when_gone: Callable[[], object]) -> None:
        self._commands.pop(name, None)
        if name in self._waiting:
            self._waiting.remove(name)
            self._update()
        if not (container := self._container_of(name)):
            when_gone()
            return
        self._when_gone.setdefault(container, []).append(when_gone)
        self.stop(container)

    def move(self, name: str) -> None:
        """Gives the worker's container back, and waits for another."""
        if container := self._container_of(name):
            self.stop(container)

    def on_registered(self, registration: wire.MasterRegistration) -> None:
        self._owner._on_ready(registration.application_id)

    def on_granted(self, grant: wire.Grant) -> None:
        if not self._waiting:
            return self.stop(grant.container_id)
        name = self._names[grant.container_id] = self._waiting.pop(0)
        self.launch(grant, self._commands[name], {**self._env, "HEDDLE_TASK_NAME": name})
        self._update()

    def on_yield(self, container: str) -> None:
        if name := self._names.get(container):
            self._owner._on_yield(name)

    def on_exit(self, exit: wire.ContainerExit) -> None:
        if not (name := self._names.pop(exit.container_id, None)):
            return
        self._owner._on_gone(name)
        awaited = self._when_gone.pop(exit.container_id, [])
        for when_gone in awaited:
            when_gone()
        if awaited or exit.reason in _NO_FAULT:
            self._enqueue(name)
        elif not succeeded(exit):  # One that exits cleanly has been told to close.
            self._failed(name, exit)
        self._update()

    def on_user_call(self, user: str, call: wire.MasterCall, answer: Answer) -> None:
        if call.method != "scale":
            return super().on_user_call(user, call, answer)
        wish = json.loads(call.body)
        if wish["service"] != "worker" or int(wish["instances"]) < 0:
            raise ValueError("a Dask cluster has one service, 'worker', of 0 or more instances.")
        self._owner._on_scale(int(wish["instances"]))
        answer(f"Scaling to {wish['instances']} workers.")

    def on_kill(self) -> None:
        self.failure = "it was killed"
        super().on_kill()

    def _failed(self, name: str, exit: wire.ContainerExit) -> None:
        cause = f"{name} {exit.message}\n{exit.stderr_tail.decode(errors='replace')}".strip()
        self._false_starts += 1
        if not self.proven and (exit.reason == wire.ExitReason.NOT_RUNNABLE or self._false_starts >= _MAX_FALSE_STARTS):
            self.failure = f"no worker could start: {cause}"
            return self.fail(self.failure)
        log.warning("Starting a worker again: %s", cause)
        self.after(_RESTART_PAUSE, lambda: self._enqueue(name))

    def _container_of(self, name: str) -> str | None:
        return next((container for container, held_by in self._names.items() if held_by == name), None)

    def _enqueue(self, name: str) -> None:
        if name in self._commands and name not in self._waiting and not self._container_of(name):
            self._waiting.append(name)
            self._update()

    def _update(self) -> None:
        self.ask(self._size, len(self._waiting), label=self._label)
        self.progress(0, f"workers: {len(self._names)} started, {len(self._waiting)} waiting")
