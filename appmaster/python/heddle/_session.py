"""One attempt of a master: the protocol's numbering and replay on one side, each event once on the other."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import wire
from ._asks import AskTable
from ._channel import NO_TIMEOUT, POLL, TIMEOUT, Channel, Result
from ._error import Error, log
from ._launch import as_bytes, inherited_variables
from ._loop import Action, Loop, Timer
from ._nodes import NodeLink
from ._report import Report
from ._schema import Method
from ._seat import Seat

if TYPE_CHECKING:
    from .master import Answer, Master

_REPORT_INTERVAL = 0.1


class Session:
    def __init__(self, master: Master, seat: Seat) -> None:
        self.loop = Loop()
        self.thread = threading.get_ident()
        self.variables = inherited_variables()
        self.registration = wire.MasterRegistration()
        self.report = Report()
        self.limit = wire.Resources()
        self.waits: list[wire.Wait] = []
        #: Once it is set, no event follows.
        self.outcome: wire.FinishRequest | None = None

        self._master, self._seat = master, seat
        self._files_directory = seat.home and os.path.realpath(os.environ["HEDDLE_FILES_DIR"])
        self._resourcemanager = Channel(self.loop, seat.resourcemanager, seat.token)
        # A master in a container is ended if its cluster stays away. One outside has to give up by itself.
        self._patience = NO_TIMEOUT if seat.home else TIMEOUT
        self._nodes: dict[str, NodeLink] = {}
        self._asks = AskTable()
        #: The node of each container that has not exited.
        self._held: dict[str, str] = {}
        #: Until a call that carried them is answered.
        self._releasing: set[str] = set()
        self._launch_failures: dict[str, str] = {}
        self._last_call = self._applied = self._journal_size = 0
        self._report_timer: Timer | None = None
        self._report_due = self._allocate_due = self._outcome_stored = False

    def run(self) -> None:
        """Returns once the outcome is stored."""
        self._resourcemanager.call(wire.register_master, wire.Empty(), self._registered, self._patience)
        self.loop.run_until(lambda: self._outcome_stored)

    def abandon(self, state: wire.ApplicationState, message: str) -> None:
        """Ends the application after run() has raised. That may have cut a call in half, so it connects anew."""
        self.outcome = self.outcome or wire.FinishRequest(state, message, self.report.latest)
        loop = Loop()
        channel = Channel(loop, self._seat.resourcemanager, self._seat.token, patient=self._seat.home is not None)
        try:
            channel.wait(wire.finish_application, self.outcome, self._patience)
        finally:
            channel.reset()
            loop.close()

    def close(self) -> None:
        for channel in (self._resourcemanager, *(node.channel for node in self._nodes.values())):
            channel.reset()
        self.loop.close()

    def deliver(self, event: Callable[..., object], *arguments: object) -> None:
        if not self.outcome:
            event(*arguments)

    def default_directory(self) -> str:
        here = "" if self.registration.files else os.getcwd()
        return "" if here == self._files_directory else here

    def ask(self, total: wire.Ask, places: Mapping[str, int]) -> None:
        if self._asks.set(total, places, self._last_call + 1):
            self._request_allocate()

    def launch(self, grant: wire.Grant, spec: wire.LaunchSpec) -> None:
        container, name = grant.container_id, grant.node.name
        if self.outcome or container not in self._held:
            return
        node = self._nodes.get(name)
        if not node or node.registration < grant.registration:
            if node:
                node.channel.reset()
            channel = Channel(self.loop, self._seat.endpoint_of(grant.node), self._seat.token)
            node = self._nodes[name] = NodeLink(channel, grant.registration, self._container_called)

        def started(error: Error | None) -> None:
            if container not in self._held:
                return
            if not error:
                return self.deliver(self._master.on_launched, container)
            self._launch_failures[container] = f"could not start on {name}: {error}"
            self.release(container)

        node.start(grant, spec, started)

    def release(self, container: str) -> None:
        if container in self._held and container not in self._releasing:
            self._releasing.add(container)
            self._request_allocate()

    def report_changed(self) -> None:
        def send() -> None:
            self._report_due = True
            self._request_allocate()

        if not (self._report_timer and self._report_timer.pending):
            self._report_timer = self.loop.after(_REPORT_INTERVAL, send)

    def journal(self, entry: bytes, stored: Action | None) -> None:
        def done(result: Result[wire.Empty]) -> None:
            if not self.outcome:
                result.value()
                if stored:
                    stored()

        request = wire.JournalRequest(self._journal_size, entry)
        self._resourcemanager.call(wire.append_journal, request, done, self._patience)
        self._journal_size += 1

    def finish(self, state: wire.ApplicationState, message: str) -> None:
        def done(result: Result[wire.Empty]) -> None:
            result.value()
            self._outcome_stored = True

        if not self.outcome:
            if state == wire.ApplicationState.SUCCEEDED:
                self.report.progress = 1.0
            self.outcome = wire.FinishRequest(state, message, self.report.render())
            self._resourcemanager.call(wire.finish_application, self.outcome, done, self._patience)

    def _registered(self, result: Result[wire.MasterRegistration]) -> None:
        self.registration = result.value()
        self._journal_size = len(self.registration.journal)
        self._request_allocate()
        self.deliver(self._master.on_registered, self.registration)

    def _request_allocate(self) -> None:
        """All that one round of the loop changes goes in one call."""
        if not self._allocate_due:
            self._allocate_due = True
            self.loop.post(self._allocate)

    def _allocate(self) -> None:
        self._allocate_due = False
        if self.outcome:
            return
        self._last_call += 1
        request = wire.AllocateRequest(
            number=self._last_call,
            acknowledged=self._applied,
            asks=self._asks.unconfirmed(),
            release=list(self._releasing),
            report=self.report.render() if self._report_due else None,
            wait_millis=POLL * 1000,
        )
        self._report_due = False
        self._resourcemanager.call(wire.allocate, request, lambda r: self._allocated(request, r), POLL + TIMEOUT)

    def _allocated(self, request: wire.AllocateRequest, result: Result[wire.AllocateResponse]) -> None:
        if self.outcome:
            return
        if request.number == self._last_call:
            self._request_allocate()
        if result.error and result.error.is_outage and self._seat.home:
            self._report_due = True
            return
        news = result.value()
        self._asks.confirm(request.number)
        self._releasing.difference_update(request.release)
        self.limit, self.waits = news.limit, news.waits
        if news.number > self._applied:
            self._request_allocate()
            # If another reply came in between, this one repeats its events. The next call gets the rest.
            if request.acknowledged == self._applied:
                self._apply(news)

    def _apply(self, news: wire.AllocateResponse) -> None:
        master = self._master
        self._applied = news.number
        # An event may set an ask, and must count from a table that has seen only the grants delivered so far.
        for grant in news.grants:
            self._asks.count_grant(grant)
            self._held[grant.container_id] = grant.node.name
            self.deliver(master.on_granted, grant)
        for exit in news.exits:
            if node := self._nodes.get(self._held.pop(exit.container_id, "")):
                node.containers.discard(exit.container_id)
            failure = self._launch_failures.pop(exit.container_id, None)
            if failure and exit.reason == wire.ExitReason.STOPPED:
                exit = replace(exit, reason=wire.ExitReason.LAUNCH_FAILED, message=failure)
            self.deliver(master.on_exit, exit)
        for name in news.lost_nodes:
            self.deliver(master.on_node_lost, name)
        for container in news.yield_containers:
            if container in self._held:
                self.deliver(master.on_yield, container)
        for call in news.user_calls:
            self.deliver(self._user_called, call)
        if news.kill_requested:
            self.deliver(master.on_kill)

    def _container_called(self, node: NodeLink, call: wire.WaitingCall) -> None:
        if call.container_id in self._held:
            answer = _answering(node.channel, wire.answer_call, call.number)
            self.deliver(self._master.on_call, call.container_id, call.call, answer)

    def _user_called(self, call: wire.UserCall) -> None:
        answer = _answering(self._resourcemanager, wire.answer_user, call.number)
        try:
            self._master.on_user_call(call.user, call.call, answer)
        except Exception as exception:
            log.info("refused a call of %s", call.user, exc_info=True)
            code = exception.code if isinstance(exception, Error) else wire.ErrorCode.INVALID
            refusal = wire.AnswerCallRequest(call.number, error=wire.Error(code, str(exception) or repr(exception)))
            self._resourcemanager.call(wire.answer_user, refusal, _ignore, NO_TIMEOUT)


def _answering(channel: Channel, method: Method[wire.AnswerCallRequest, wire.Empty], number: int) -> Answer:
    return lambda body: channel.call(method, wire.AnswerCallRequest(number, as_bytes(body)), _ignore, NO_TIMEOUT)


def _ignore(result: Result[Any]) -> None:
    """An answer fails only if its caller or this master has gone."""
