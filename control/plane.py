"""Builds the control plane's parts and runs them."""

import asyncio
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from control.ledger.disk import Disk
from control.ledger.housekeeping import Housekeeping
from control.results.recorder import Recorder
from control.rpc.admin import AdminServicer
from control.rpc.edge import EdgeServicer
from control.rpc.render import RenderServicer
from control.rpc.server import serving
from control.schedule.demand import Demand
from control.schedule.discovery import Discovery
from control.schedule.dispatcher import Dispatcher
from control.sitemaps.follower import SitemapFollower, configured_sitemaps
from control.sitemaps.robots import Robots
from control.store import Store
from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.store.migrations import upgrade_store
from prerender_core.telemetry.meters import Meters
from prerender_core.tokens import prepare_data_folder

# The store's threads share the interpreter with the event loop, and by default keep it for 5 ms.
THREAD_SWITCH_INTERVAL = 0.001


class ControlPlane:
    def __init__(self, settings: LiveSettings, *, token: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self._settings = settings
        self._token = token
        self._client = OriginClient(settings)
        self.meters = Meters()
        self.store = store = Store(settings, clock)
        self._disk = disk = Disk(store)
        self.recorder = Recorder(disk)
        self.dispatcher = Dispatcher(store, self.recorder, self.meters)
        discovery = Discovery(store, Robots(self._client, settings, clock))
        self._demand = Demand(store, self.dispatcher, discovery, disk)
        self._sitemaps = SitemapFollower(store, self._client, disk)
        self._housekeeping = Housekeeping(store, disk)

    async def __aenter__(self) -> Self:
        settings = self._settings.current
        configured_sitemaps(settings)  # refuses a foreign one now, not at its first refresh
        prepare_data_folder(settings.data)
        await asyncio.to_thread(upgrade_store, settings)
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL)

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.store)
            await stack.enter_async_context(self._client)
            self.address = await stack.enter_async_context(
                serving(
                    settings.control.listen,
                    self._token,
                    AdminServicer(
                        self.store, self.dispatcher.fleet, self._demand, self._sitemaps, self._disk
                    ),
                    EdgeServicer(self._demand, self._settings),
                    RenderServicer(self.dispatcher, self._settings),
                )
            )
            await self._disk.check()
            stack.push_async_callback(self.dispatcher.close)
            for job in (self.dispatcher, self._sitemaps, self._housekeeping):
                await stack.enter_async_context(_in_background(job.run()))
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()


@asynccontextmanager
async def _in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
