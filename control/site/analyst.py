"""Decides when the site is analysed: now and then in the background, and when somebody asks."""

import time

import structlog

from control.db import details, fetches
from control.db.store import Store
from control.pacing import Alarm, repeat
from control.singletons import Singletons
from control.site.analysis import SiteAnalysis
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import MINUTE

log = structlog.get_logger()

SHORTEST_INTERVAL = 5 * MINUTE
# The wait after an analysis, as a multiple of how long it took. That bounds its share of a core.
INTERVAL_PER_DURATION = 15
# A store of this many URLs is analysed within about a second, so each report is made afresh.
SMALL_STORE = 5000


class SiteAnalyst:
    def __init__(
        self, store: Store, settings: LiveSettings, clock: Clock, singletons: Singletons
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._singletons = singletons
        self._due_at = clock.now() + SHORTEST_INTERVAL
        self._running: SiteAnalysis | None = None
        self._analysed_at = 0.0
        self._begun = 0
        self._finished = 0

    async def run(self) -> None:
        await repeat("site_report", Alarm(self._clock), self._round)

    async def bring_up_to_date(self, max_age: float, *, however_large: bool) -> None:
        """Wait for a new analysis unless the last is young enough. Callers who wait share it."""
        if not however_large and 0 <= self._clock.now() - self._analysed_at < max_age:
            return
        if however_large or not await self._store.read(details.has_more_urls_than, SMALL_STORE):
            if self._running:
                self._running.is_awaited = True
            await self._analyse(is_awaited=True)

    async def _round(self) -> float:
        if self._clock.now() >= self._due_at:
            await self._analyse(is_awaited=False)
            await self._store.write(fetches.prune_counts)
        return self._due_at

    async def _analyse(self, *, is_awaited: bool) -> None:
        begun_before = self._begun
        async with self._singletons.alone("site_analysis"):
            if self._finished > begun_before:
                return
            self._begun += 1
            tracked, began = self._settings.current.crawlers.tracked, time.monotonic()
            self._running = SiteAnalysis(self._store, tracked, self._clock.now())
            self._running.is_awaited = is_awaited
            try:
                report = await self._running.run()
            finally:
                self._running = None
            self._finished, seconds = self._begun, time.monotonic() - began
        self._analysed_at = self._clock.now()
        self._due_at = self._analysed_at + max(SHORTEST_INTERVAL, INTERVAL_PER_DURATION * seconds)
        if not is_awaited:
            findings = {finding.kind: finding.urls for finding in report.findings}
            log.info("site_analysed", seconds=round(seconds, 1), findings=findings)
