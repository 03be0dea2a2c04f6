"""Runs the slow chores when they are due, and retires URLs that nobody wants."""

import structlog

from control.db import audit, deltas, pages, sharing, targets, telemetry
from control.db.store import Store
from control.db.transaction import Transaction
from control.maintenance.admissions import admit_deferred
from control.maintenance.clock import ClockWatch, bound_stored_times
from control.maintenance.disk import DiskLimit
from control.maintenance.patches import withdraw_all_patches
from control.maintenance.rerouting import reroute_if_needed
from control.model.cadence import retires_at
from control.model.target import NEVER, NOT_A_PAGE, Target
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR, MINUTE

log = structlog.get_logger()

INTERVAL = 10.0
PACKED_PER_BATCH = 16
PACKED_BATCHES_PER_ROUND = 32
PRUNE_EVERY = 5 * MINUTE


class Maintenance:
    def __init__(self, store: Store, settings: LiveSettings, clock: Clock, disk: DiskLimit) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._disk = disk
        self._clock_watch = ClockWatch()
        self._retired_at = 0.0
        self._pruned_at = clock.now()
        self._alarm = Alarm(clock, rung_by=settings)

    async def run(self) -> None:
        await repeat("housekeeping", self._alarm, self._round)

    async def _round(self) -> float:
        store, settings, now = self._store, self._settings.current, self._clock.now()
        await reroute_if_needed(store, settings)
        await bound_stored_times(store)
        await withdraw_all_patches(store)
        await pack_previous_pages(store)
        await self._disk.check()
        # Under a cap, it is each sitemap refresh that admits.
        if not self._disk.full and settings.sitemaps.max_admissions is None:
            await admit_deferred(store, None)
        shortest = min(settings.retention.unvisited_for, settings.retention.unrendered_for)
        is_due = abs(now - self._retired_at) >= min(HOUR, shortest / 10)
        if not self._clock_watch.is_in_doubt() and is_due:
            await store.walk(targets.with_expired_copies(now), _drop_copies)
            if retired := await store.walk(targets.past_retention(settings.retention, now), retire):
                log.info("retention_finished", retired=retired)
            self._retired_at = now
        if abs(now - self._pruned_at) >= PRUNE_EVERY:
            await store.write(telemetry.prune)
            await store.write(audit.prune)
            await store.write(sharing.prune)
            self._pruned_at = now
        return now + min(INTERVAL, shortest / 10)


async def pack_previous_pages(store: Store) -> None:
    """Shrink the snapshots that renders have replaced, as many as one round has time for."""
    for _ in range(PACKED_BATCHES_PER_ROUND):
        if not (packed := await store.read(deltas.make, PACKED_PER_BATCH)):
            return
        await store.write(pages.pack_previous, packed)


def _drop_copies(tx: Transaction, rows: list[Target]) -> int:
    return pages.delete_previous(tx, [row.id for row in rows if row.standing in NOT_A_PAGE])


def retire(tx: Transaction, rows: list[Target]) -> int:
    """Retire those of these URLs whose time has come, and return how many they are."""
    due = [
        row
        for row in rows
        if row.lease_token is None and (retires_at(row, tx.settings.retention) or NEVER) <= tx.now
    ]
    pages.delete_all(tx, [row.id for row in due])
    targets.retire(tx, due)
    return len(due)
