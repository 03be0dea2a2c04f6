"""What runs beside every role, whichever it is."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

import psutil
import structlog

from prerender_core.errors import OperatorError
from prerender_core.logs import dropped_log_lines
from prerender_core.loop_lag import LoopLagMonitor, Window, log_window
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import Address
from prerender_core.store.connection import StoreError
from prerender_core.tasks import Tasks, failing_jobs
from prerender_core.tasks import in_background as in_background
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.meters import Meters
from protos.edge_pb2 import NodeReport

log = structlog.get_logger()


def node_name(role: str) -> str:
    return f"{role}-{socket.gethostname()}-{os.getpid()}"


class Companion:
    """Enter it before the role, and `on_duty` after: the process is ready only within that.

    `place` is the process's number among those of one command, and is added to the port.
    """

    def __init__(
        self,
        role: str,
        settings: LiveSettings,
        meters: Meters,
        send: Callable[[NodeReport], Awaitable[None]],
        place: int = 0,
    ) -> None:
        self._role = role
        self._settings = settings
        self._meters = meters
        self._send = send
        self._place = place
        self._started_at = time.time()
        self._off_duty = "starting"
        self._unheard = ""

    async def __aenter__(self) -> Self:
        await self._settings.reload()  # a replacement is started with the first process's settings
        self._stack = stack = AsyncExitStack()
        await stack.enter_async_context(LoopLagMonitor(self._settings, self._note_lag))
        tasks = await stack.enter_async_context(Tasks())
        tasks.keep_running("settings_file", self._settings.follow_file)
        if listen := self._settings.current.monitoring.listen:
            address = Address(listen.host, listen.port and listen.port + self._place)
            tasks.keep_running("monitoring", partial(self._serve_endpoints, address))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def on_duty(self) -> AsyncIterator[None]:
        await self._beat()
        self._off_duty = ""
        try:
            async with Tasks() as tasks:
                for period, step in (("heartbeat", self._beat), ("health_line", self._log_alive)):
                    tasks.keep_running(period, partial(self._every, period, step))
                yield
        finally:
            self._off_duty = "draining"
            await self._beat(leaving=True)

    async def _every(self, period: str, step: Callable[[], Awaitable[None]]) -> None:
        """Also at once when the settings change, which re-arms the timer."""
        changed = asyncio.Event()
        self._settings.on_change(lambda _: changed.set())
        while True:
            with suppress(TimeoutError):
                seconds = getattr(self._settings.current.monitoring, period)
                await asyncio.wait_for(changed.wait(), seconds)
            changed.clear()
            await step()

    async def _beat(self, *, leaving: bool = False) -> None:
        try:
            await self._send(self._report(leaving=leaving))
        except (OperatorError, StoreError) as error:
            if not (self._unheard or leaving):
                log.warning("heartbeat_failed", reason=str(error))
            self._unheard = str(error)
        else:
            if self._unheard:
                log.info("heartbeat_restored")
            self._unheard = ""

    def _report(self, *, leaving: bool = False) -> NodeReport:
        settings, meters = self._settings, self._meters
        meters.values(catalogue.MEMORY_BYTES)[()] = psutil.Process().memory_info().rss
        meters.values(catalogue.CPU_SECONDS)[()] = time.process_time()
        meters.values(catalogue.LOG_LINES_DROPPED)[()] = dropped_log_lines()
        meters.values(catalogue.SETTINGS_REFUSED)[()] = bool(settings.refused)
        if not settings.current.loop_lag.enabled:
            meters.values(catalogue.LOOP_LAG_SECONDS).clear()
        return NodeReport(
            name=node_name(self._role),
            role=self._role,
            host=socket.gethostname(),
            started_at=self._started_at,
            interval_seconds=settings.current.monitoring.heartbeat,
            leaving=leaving,
            samples=meters.samples(),
            settings_refused=settings.refused,
            awaiting_restart=settings.awaiting_restart,
            failing_jobs=failing_jobs(),
        )

    def _note_lag(self, window: Window) -> None:
        log_window(window)
        lag = self._meters.values(catalogue.LOOP_LAG_SECONDS)
        lag.update({("p99",): window.p99, ("max",): window.max})

    async def _log_alive(self) -> None:
        requests = self._meters.values(catalogue.REQUESTS)
        log.info(
            "alive",
            node=node_name(self._role),
            ready=not await self._unready(),
            heartbeat=self._unheard or "ok",
            uptime_seconds=round(time.time() - self._started_at),
            memory_mb=psutil.Process().memory_info().rss >> 20,
            **({"requests": round(sum(requests.values()))} if self._role == "proxy" else {}),
        )

    async def _unready(self) -> str:
        # A proxy serves without the control plane. The other roles are of no use when cut off.
        return self._off_duty or ("" if self._role == "proxy" else self._unheard)

    async def _serve_endpoints(self, address: Address) -> None:
        # Imported late, so that a process with no such port does not pay for a web server.
        from prerender_core.telemetry.endpoints import monitoring_routes, serve_routes
        from prerender_core.telemetry.exposition import exposition

        async def metrics() -> bytes:
            report = self._report()
            return await asyncio.to_thread(exposition, {report.name: report.samples})

        await serve_routes(monitoring_routes(self._unready, metrics), address)
