"""Dask on Heddle: the scheduler runs in this process, and each worker in a container."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import dask.config
from distributed import Scheduler, Security
from distributed.core import Status
from distributed.deploy.spec import ProcessInterface, SpecCluster

from . import wire
from ._connection import split_address
from ._error import Error, log
from ._launch import Variables
from ._resources import resources
from ._seat import Seat
from ._shipment import Shipped
from ._worker_pool import WorkerPool
from .client import Client

#: What a container holds beside the worker: Dask's nanny, and multiprocessing's helper.
_NANNY_BYTES = 128 << 20


class HeddleCluster(SpecCluster):
    """A Dask cluster that is one Heddle application. Give it to distributed.Client, and use scale() or adapt().

    `cpus`, `memory`, `gpus` and `label` describe one worker. Workers run `python`, by default this interpreter's
    path; it may be inside one of the shipped `archives`. They reach the scheduler at `host`, by default this
    machine's address towards the nodes. Unless `security` is given, every connection needs a key made for this
    cluster alone. The two mappings of options go to distributed.Scheduler and distributed.Nanny.
    """

    def __init__(
        self,
        n_workers: int = 0,
        *,
        cpus: float = 1,
        memory: int | str = "1G",
        gpus: int = 0,
        label: str = "",
        queue: str = "",
        name: str = "dask",
        python: str = sys.executable,
        env: Variables | None = None,
        files: Iterable[Shipped] = (),
        archives: Iterable[Shipped] = (),
        client: Client | None = None,
        host: str = "",
        security: Security | None = None,
        scheduler_options: Mapping[str, object] | None = None,
        worker_options: Mapping[str, object] | None = None,
        asynchronous: bool = False,
        loop: Any = None,
    ) -> None:
        #: The Heddle application, once the cluster has started.
        self.application_id = ""
        size = resources(cpus, memory, gpus)
        if size.memory_bytes < 2 * _NANNY_BYTES:
            raise ValueError(f"a Dask worker needs at least {2 * _NANNY_BYTES >> 20}M of memory, not {memory}.")
        security = security or Security.temporary()
        self._python = python
        self._pool = WorkerPool(self, size, label, {**_worker_settings(security), **(env or {})})
        self._run_pool = partial(self._pool.run, client=client, name=name, queue=queue, files=files, archives=archives)
        self._pool_started = False
        host = host or _address_towards_nodes(client)
        scheduler = {
            "host": host,
            "port": 0,
            "protocol": "tls" if security.require_encryption else "tcp",
            "security": security,
            **(scheduler_options or {}),
        }
        worker = {
            "host": host if _is_loopback(host) else None,  # None is every interface.
            "nthreads": max(1, round(cpus)),
            "memory_limit": size.memory_bytes - _NANNY_BYTES,
            "dashboard_address": "127.0.0.1:0",
            "death_timeout": 60,
            **(worker_options or {}),
        }
        json.dumps(worker)  # Refuses now what could not be sent.
        spec = {"cls": lambda address, **options: _Worker(self, address, options), "options": worker}
        super().__init__(
            workers={self._new_worker_name(number): spec for number in range(n_workers)},
            scheduler={"cls": _scheduler, "options": scheduler},
            worker=spec,
            security=security,
            name=name,
            asynchronous=asynchronous,
            loop=loop,
        )

    def _new_worker_name(self, worker_number: int) -> str:
        return f"worker-{worker_number}"

    async def _start(self) -> None:
        if not self._pool_started:
            self._pool_started = True
            self._ready: asyncio.Future[Any] = asyncio.Future()
            self._ended: asyncio.Future[Any] = asyncio.Future()
            threading.Thread(target=self._serve, name="Heddle master", daemon=True).start()
        await asyncio.wait([self._ready, self._ended], return_when=asyncio.FIRST_COMPLETED)
        if self._ended.done():
            self.status = Status.closed
            raise self._ended.result() or ValueError("the cluster is closed")
        await super()._start()

    async def _close(self) -> None:
        await super()._close()
        if self._pool_started:
            self._pool.post(self._pool.succeed)
            await self._ended

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | None = None) -> None:
        waiting = asyncio.ensure_future(super()._wait_for_workers(n_workers, timeout))
        await asyncio.wait([waiting, self._ended], return_when=asyncio.FIRST_COMPLETED)
        if not self._ended.done():
            waiting.result()
            return
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)
        raise self._ended.result() or ValueError("the cluster is closed")

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> Any:
        """Raises heddle.Error, with the cause, if the application ends first."""
        if self._pool_started and self._ended.done() and (failure := self._ended.result()):
            raise failure
        return super().wait_for_workers(n_workers, timeout)

    def _update_worker_status(self, op: str, msg: Any) -> None:
        self._pool.proven = True
        super()._update_worker_status(op, msg)

    async def _in_pool(self, action: Callable[[Callable[[], object]], object]) -> None:
        """Waits until `action`, on the pool's thread, has called what it is given, or the pool has ended."""
        done: asyncio.Future[Any] = asyncio.Future()
        self._pool.post(lambda: action(lambda: self.loop.add_callback(done.set_result, None)))
        await asyncio.wait([done, self._ended], return_when=asyncio.FIRST_COMPLETED)

    async def _retire(self, names: Iterable[str]) -> None:
        """Moves their results to other workers. SpecCluster means to, but gives names where addresses are expected."""
        if self.status == Status.running and self.scheduler.status == Status.running:
            await self.scheduler.retire_workers(names=list(names))

    # The methods below are called on the pool's thread.

    def _serve(self) -> None:
        failure: Exception | None = None
        try:
            if self._run_pool() != 0:
                reason = self._pool.failure or "see `heddle app status`"
                failure = Error(wire.ErrorCode.UNAVAILABLE, f"{self.application_id} has ended: {reason}")
        except Exception as exception:
            failure = exception

        async def end() -> None:
            self._ended.set_result(failure)
            if self.status == Status.running:  # Without workers, its clients would wait for ever.
                log.error("Closing the Dask cluster: %s", failure)
                await self._close()

        self.loop.add_callback(end)

    def _on_ready(self, application: str) -> None:
        self.application_id = application
        self.loop.add_callback(self._ready.set_result, None)

    def _on_yield(self, name: str) -> None:
        async def move() -> None:
            await self._retire([name])
            self._pool.post(lambda: self._pool.move(name))

        self.loop.add_callback(move)

    def _on_gone(self, name: str) -> None:
        async def forget() -> None:
            """A lost node closes no connection, and the next worker of this name would be refused."""
            if address := self.scheduler.aliases.get(name):
                await self.scheduler.remove_worker(address, stimulus_id=f"heddle-exit-{address}")

        self.loop.add_callback(forget)

    def _on_scale(self, count: int) -> None:
        self.loop.add_callback(self.scale, count)


class _Worker(ProcessInterface):
    """It counts as running from when it is asked for, so that waiting for room holds up no other change."""

    def __init__(self, cluster: HeddleCluster, scheduler: str, options: dict[str, Any]) -> None:
        super().__init__()
        self._owner, self.name = cluster, options["name"]
        spec = json.dumps({"cls": "distributed.Nanny", "opts": options})
        self._command = [cluster._python, "-m", "distributed.cli.dask_spec", "--spec", spec, scheduler]

    async def start(self) -> None:
        pool = self._owner._pool
        pool.post(lambda: pool.add(self.name, self._command))
        await super().start()

    async def close(self) -> None:
        cluster = self._owner
        await cluster._retire(cluster.workers.keys() - cluster.worker_spec.keys())
        if cluster.workers.get(self.name, self) is self:  # Otherwise its successor has taken over.
            await cluster._in_pool(lambda done: cluster._pool.remove(self.name, done))
        await super().close()
        if self.name in cluster.worker_spec:  # Dask gave up on it while it waited for room.
            cluster.scale(len(cluster.worker_spec))


def _scheduler(**options: Any) -> Any:
    """Dask's web pages show logs and keys to anyone, so there are none unless a dashboard is asked for."""
    if options.get("dashboard_address") or options.get("dashboard"):
        return Scheduler(**options)
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        return Scheduler(**options | {"dashboard": False, "dashboard_address": "127.0.0.1:0"})


def _worker_settings(security: Security) -> dict[str, object]:
    """The key goes in a variable, which other users cannot read, as they could a command line."""
    settings = {
        "WORKER__HTTP__ROUTES": [],
        "COMM__REQUIRE_ENCRYPTION": bool(security.require_encryption),
        "COMM__TLS__CA_FILE": security.tls_ca_file,
        "COMM__TLS__WORKER__CERT": security.tls_worker_cert,
        "COMM__TLS__WORKER__KEY": security.tls_worker_key,
        # A task may start a client of its own.
        "COMM__TLS__CLIENT__CERT": security.tls_worker_cert,
        "COMM__TLS__CLIENT__KEY": security.tls_worker_key,
    }
    return {f"DASK_DISTRIBUTED__{name}": value for name, value in settings.items() if value is not None}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address_towards_nodes(client: Client | None) -> str:
    if Seat.of_master():
        return socket.gethostname()
    with contextlib.nullcontext(client) if client else Client() as cluster:
        hosts = {split_address(node.node.address) for node in cluster.nodes() if node.state != wire.NodeState.LOST}
    for host, port in sorted(hosts):
        with contextlib.suppress(OSError):
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect(address)  # It sends nothing, and only chooses the route.
                own: str = probe.getsockname()[0]
            if not _is_loopback(own):
                return own
    return "127.0.0.1"
