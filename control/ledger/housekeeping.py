"""The slow chores: new settings, the disk limit, deferred URLs and retention."""

import structlog

from control.ledger import admissions, retention
from control.ledger.disk import Disk
from control.pacing import Alarm, repeat
from control.schedule.rerouting import reroute_if_needed
from control.store import Store
from prerender_core.settings.values import HOUR

log = structlog.get_logger()

INTERVAL = 10.0


class Housekeeping:
    def __init__(self, store: Store, disk: Disk) -> None:
        self._store = store
        self._disk = disk
        self._retired_at = 0.0
        self._alarm = Alarm(store.clock)
        store.settings.on_change(lambda _: self._alarm.ring())

    async def run(self) -> None:
        await repeat("housekeeping", self._alarm, self._round)

    async def _round(self) -> float:
        store, settings, now = self._store, self._store.settings.current, self._store.clock.now()
        await reroute_if_needed(store)
        await self._disk.check()
        # Under a cap, it is each sitemap refresh that admits.
        if not self._disk.full and settings.sitemaps.max_admissions is None:
            await admissions.admit_deferred(store, None)
        shortest = min(settings.retention.unvisited_for, settings.retention.unrendered_for)
        if now - self._retired_at >= min(HOUR, shortest / 10):
            if retired := await retention.retire_due(store):
                log.info("retention_finished", retired=retired)
            self._retired_at = now
        return now + min(INTERVAL, shortest / 10)
