"""Builds the control plane's parts and runs them."""

import asyncio
import gc
import sys
from contextlib import AsyncExitStack
from typing import Self

from control.cluster.singletons import Singletons
from control.console.server import console_app, serving_console
from control.health.monitor import HealthMonitor
from control.indexnow.announcer import Announcer
from control.ledger import history
from control.ledger.disk import Disk
from control.ledger.housekeeping import Housekeeping
from control.overrides.keeper import OverrideKeeper
from control.probe.fetcher import sending_through
from control.probe.hook import changed_hook
from control.probe.prober import Prober
from control.results.recorder import Recorder
from control.rpc.admin import AdminServicer
from control.rpc.audit import Audited
from control.rpc.edge import EdgeServicer
from control.rpc.render import RenderServicer
from control.rpc.server import serving
from control.rpc.service import ManagementServicer
from control.schedule.demand import Demand
from control.schedule.discovery import Discovery
from control.schedule.dispatcher import Dispatcher
from control.service.clearing import Clearer
from control.sitemaps.follower import SitemapFollower
from control.sitemaps.robots import Robots
from control.store import Store
from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.store.clock import store_clock
from prerender_core.store.migrations import upgrade_store
from prerender_core.telemetry.companion import in_background
from prerender_core.telemetry.endpoints import monitoring_routes
from prerender_core.telemetry.meters import Meters
from prerender_core.tokens import prepare_data_folder

# The store's threads share the interpreter with the event loop, and by default keep it for 5 ms.
THREAD_SWITCH_INTERVAL = 0.0005
# A batch of rows is thousands of short-lived tuples, which the collector need never look at.
ALLOCATIONS_PER_COLLECTION = 20_000


class ControlPlane:
    def __init__(self, settings: LiveSettings, *, token: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self._settings = settings
        self._token = token
        self._client = OriginClient(settings)
        self.meters = Meters()
        clock = store_clock(settings.current, clock)
        self.store = store = Store(settings, clock)
        self._disk = disk = Disk(store)
        self.recorder = Recorder(disk)
        self.dispatcher = Dispatcher(store, self.recorder, self.meters)
        self.singletons, self._replica = Singletons(), None
        if settings.current.store.url:
            from control.cluster.replica import Replica  # one machine does not load the driver

            self._replica = Replica(store, self.dispatcher)
            self.singletons = self._replica.singletons
        discovery = Discovery(store, Robots(self._client, settings, clock), self.dispatcher.fleet)
        self._demand = Demand(store, self.dispatcher, discovery, disk)
        self._sitemaps = SitemapFollower(store, self._client, disk, self.singletons)
        self._housekeeping = Housekeeping(store, disk)
        self._prober = Prober(store, sending_through(self._client), self.meters, self.singletons)
        self._overrides = OverrideKeeper(store)
        self._clearer = Clearer(store)
        self.health = HealthMonitor(store, self.dispatcher.fleet, self._prober, self.meters)
        store.before_commit.append(history.note_events)

    async def __aenter__(self) -> Self:
        settings = self._settings.current
        prepare_data_folder(settings.data)
        await asyncio.to_thread(upgrade_store, settings)
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL)
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.store)
            await stack.enter_async_context(self._client)
            if self._replica:
                await stack.enter_async_context(self._replica)
                await stack.enter_async_context(in_background(self._disk.watch()))
            await self._overrides.refresh()
            await self._listen(stack)
            await self._disk.check()
            stack.push_async_callback(self.dispatcher.close)
            for job in (
                self.dispatcher.run(),
                self._sitemaps.run(),
                self.singletons.lead("housekeeping", self._housekeeping.run),
                self.singletons.lead("probe", self._prober.run),
                self.singletons.lead("clearing", self._clearer.run),
                Announcer(self.store).run(),
                self._overrides.run(),
                self.health.run(),
            ):
                await stack.enter_async_context(in_background(job))
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def _listen(self, stack: AsyncExitStack) -> None:
        store, health, overrides = self.store, self.health, self._overrides
        fleet, settings = self.dispatcher.fleet, self._settings.current
        admin = Audited(
            AdminServicer(
                store,
                fleet,
                self._demand,
                self._sitemaps,
                self._disk,
                health,
                overrides,
                self._prober,
            ),
            store,
        )
        edge = EdgeServicer(self._demand, self._settings, health, overrides)
        render = RenderServicer(self.dispatcher, self._settings)
        management = ManagementServicer(store, admin, self._clearer)
        self.address = await stack.enter_async_context(
            serving(settings.control, self._token, admin, edge, render, management)
        )
        app = console_app(admin, self._token, store)
        app.router.add_post("/hooks/changed", changed_hook(store, self._token, admin))
        app.add_routes(monitoring_routes(health.unready, health.cluster_metrics))
        self.console = await stack.enter_async_context(serving_console(app, settings.console))
        self.console_url = settings.console.url_at(self.console)
