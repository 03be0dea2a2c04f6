"""Builds the control plane's parts and runs them."""

import asyncio
import gc
import sys
from contextlib import AsyncExitStack
from functools import partial
from typing import Self

from control.alerts.alerter import Alerter
from control.checks.forwarding import CheckForwarder
from control.checks.queue import CheckQueue
from control.comparison.comparer import Comparer
from control.console.hook import changed_hook
from control.console.server import console_app, serving_console
from control.console.sessions import Sessions
from control.db.store import Store
from control.indexnow import Announcer
from control.invalidation.purging import Purger
from control.maintenance.copies import CopyRecaller
from control.maintenance.disk import DiskLimit
from control.maintenance.rounds import Maintenance
from control.model.target import Target
from control.outages import OutageWatch
from control.overrides import StoredOverrides
from control.probe.fetcher import sending_through
from control.probe.prober import Prober
from control.reports.health.monitor import HealthMonitor
from control.reports.probe import probe_status
from control.results.recorder import Recorder
from control.rpc.admin import AdminServicer
from control.rpc.audit import Audited
from control.rpc.nodes import EdgeServicer, RenderServicer, record_heartbeat
from control.rpc.server import serving
from control.rpc.service import CameraServicer, ManagementServicer
from control.schedule.demand import Demand
from control.schedule.discovery import Discovery
from control.schedule.dispatcher import Dispatcher
from control.screenshots import ScreenshotQueue
from control.singletons import Singletons
from control.site.analyst import SiteAnalyst
from control.site.crawler import LinkCrawler
from control.sitemaps.follower import SitemapFollower
from control.sitemaps.robots import Robots
from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.egress import Upstreams
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.store.clock import store_clock
from prerender_core.store.migrations import upgrade_store
from prerender_core.tasks import Tasks
from prerender_core.telemetry.endpoints import monitoring_routes
from prerender_core.telemetry.meters import Meters
from prerender_core.tokens import prepare_data_folder
from protos.edge_pb2 import NodeReport

# The store's threads share the interpreter with the event loop, and by default keep it for 5 ms.
THREAD_SWITCH_INTERVAL = 0.0005
# A batch of rows is thousands of short-lived tuples, which the collector need never look at.
ALLOCATIONS_PER_COLLECTION = 20_000


class ControlPlane:
    def __init__(self, settings: LiveSettings, *, token: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self._settings = settings
        self._token = token
        self._clock = clock = store_clock(settings.current, clock)
        self._client = client = OriginClient(settings)
        self._upstreams = upstreams = Upstreams(settings)
        self._robots = robots = Robots(upstreams, settings, clock)
        self.meters = meters = Meters()
        self.store = store = Store(settings, clock)
        self._disk = disk = DiskLimit(store, settings, clock)
        self.recorder = Recorder(disk)
        self.outages = OutageWatch(store, settings, clock, client, self._check_witness)
        dispatcher = Dispatcher(store, settings, clock, self.recorder, self.outages, meters)
        self.dispatcher = dispatcher
        self.singletons, self._replica = Singletons(), None
        if settings.current.store.url:
            from control.cluster import Replica  # one machine does not load the driver

            self._replica = Replica(store, settings, clock, dispatcher)
            self.singletons = self._replica.singletons
        fleet, singletons = dispatcher.fleet, self.singletons
        discovery = Discovery(store, settings, clock, robots, fleet, self.recorder.is_junk)
        self._demand = Demand(store, settings, clock, dispatcher, discovery, disk)
        self._sitemaps = SitemapFollower(store, settings, clock, upstreams, disk, singletons)
        send, explains = sending_through(upstreams), self.outages.explains
        self.prober = Prober(store, settings, clock, send, meters, singletons, explains)
        self._check_queue = CheckQueue(store, settings, clock, self.prober.single, meters)
        self.checks = CheckForwarder(self._check_queue)
        if self._replica:
            self._replica.notifications.carry(self.checks)
        self._link_crawler = LinkCrawler(store, settings, clock, robots, disk)
        self._analyst = SiteAnalyst(store, settings, clock, singletons)
        self._overrides = StoredOverrides(store, settings, clock)
        self._purger = Purger(store, clock)
        self.screenshots = ScreenshotQueue(store, clock, fleet)
        probing = partial(probe_status, store, self.prober)
        self.health = HealthMonitor(store, settings, clock, fleet, probing, meters)
        self._alerter = Alerter(store, settings, clock, self.health)

    async def __aenter__(self) -> Self:
        settings = self._settings.current
        prepare_data_folder(settings.data)
        await asyncio.to_thread(upgrade_store, settings)
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL)
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.store)
            await stack.enter_async_context(self._client)
            await stack.enter_async_context(self._upstreams)
            await stack.enter_async_context(self._robots)
            await stack.enter_async_context(self.checks.tasks)
            if self._replica:
                await stack.enter_async_context(self._replica)
            await self._overrides.refresh()
            await self._listen(stack)
            await self._disk.check()
            stack.push_async_callback(self.dispatcher.close)
            self._start_jobs(await stack.enter_async_context(Tasks()))
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def heartbeat(self, report: NodeReport) -> None:
        """Take this process's report on itself."""
        await record_heartbeat(self.store, report)

    async def _probe_and_check(self) -> None:
        """Run both on one control plane, because they share the probe's rate."""
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self._check_queue.run())
            jobs.create_task(self.prober.run())

    async def _check_witness(self, witness: Target) -> str:
        return await self.prober.single.trouble_with(witness)

    def _start_jobs(self, tasks: Tasks) -> None:
        store, settings, clock = self.store, self._settings, self._clock
        for job, work in {
            "housekeeping": Maintenance(store, settings, clock, self._disk).run,
            "probe": self._probe_and_check,
            "alerts": self._alerter.run,
            "clearing": self._purger.run,
            "copies": CopyRecaller(store, clock).run,
            "outages": self.outages.run,
            "crawls": self._link_crawler.run,
            "site_report": self._analyst.run,
        }.items():
            tasks.keep_running(job, partial(self.singletons.lead, job, work))
        tasks.keep_running("dispatcher", self.dispatcher.run)
        tasks.keep_running("sitemaps", self._sitemaps.run)
        tasks.keep_running("indexnow", Announcer(store, settings, clock).run)
        tasks.keep_running("overrides", self._overrides.run)
        tasks.keep_running("health", self.health.run)
        if self._replica:
            tasks.keep_running("disk", self._disk.watch)
            tasks.keep_running("screenshots", self.screenshots.serve_other_planes)

    async def _listen(self, stack: AsyncExitStack) -> None:
        store, live, settings = self.store, self._settings, self._settings.current
        servicer = AdminServicer(
            store,
            live,
            self._clock,
            self.dispatcher.fleet,
            self._demand,
            self._sitemaps,
            self._disk,
            self._purger,
            self.health,
            self._overrides,
            self.prober,
            self._analyst,
            self._link_crawler,
            self._alerter,
            Comparer(store, live, self._clock, self._demand, self._client),
            self.screenshots,
        )
        admin = Audited(servicer, store)
        self.address = await stack.enter_async_context(
            serving(
                settings.control,
                self._token,
                admin,
                EdgeServicer(self._demand, self.checks, live, store, self._overrides),
                RenderServicer(self.dispatcher, live),
                ManagementServicer(store, live, admin, self._purger, self.screenshots),
                CameraServicer(self.screenshots),
            )
        )
        app = console_app(admin, Sessions(self._token, store, self._clock))
        app.router.add_post("/hooks/changed", changed_hook(store, self._token, admin))
        app.add_routes(monitoring_routes(self.health.unready, self.health.cluster_metrics))
        self.console = await stack.enter_async_context(serving_console(app, settings.console))
        self.console_url = self._alerter.console_url = settings.console.url_at(self.console)
