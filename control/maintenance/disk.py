"""Keeps the store within its limit: previous snapshots go first, then admissions, never a page."""

import shutil

import structlog

from control.db import pages, telemetry
from control.db.store import Store
from control.db.transaction import Transaction
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import sqlite_file

log = structlog.get_logger()

# With less than this free, the embedded store is at its limit whatever the settings say.
RESERVE_BYTES = 100 << 20
# Previous snapshots are kept again below this share of the limit, so that they do not flap.
ROOMY_SHARE = 0.9
CHECK_EVERY = 10.0
TYPICAL_PAGE_BYTES = 20_000
ROW_BYTES = 1_000


class DiskLimit:
    def __init__(self, store: Store, settings: LiveSettings, clock: Clock) -> None:
        self.tight = False
        """No previous snapshots are kept."""
        self.full = False
        """New URLs are deferred."""
        self._store = store
        self._settings = settings
        self._clock = clock

    async def watch(self) -> None:
        """Keep checking, on a control plane that may not be the one that runs maintenance."""

        async def check() -> float:
            await self.check()
            return self._clock.now() + CHECK_EVERY

        await repeat("disk", Alarm(self._clock), check)

    async def check(self) -> None:
        store = self._store
        share = await store.read(share_used)
        self.tight = share >= (ROOMY_SHARE if self.tight else 1)
        while share >= 1 and await store.write(_drop_previous_snapshots) > 0:
            share = await store.read(share_used)
        if self.full != (share >= 1):
            self.full = share >= 1
            if self.full:
                fix = remedy(self._settings.current)
                log.warning("disk_full", effect="new URLs are deferred", fix=fix)
            else:
                log.info("disk_has_room")


def share_used(tx: Transaction) -> float:
    used, settings = pages.store_bytes(tx), tx.settings
    limits = [] if settings.retention.disk_limit is None else [int(settings.retention.disk_limit)]
    if settings.store.url is None:
        on_disk = sqlite_file(settings).stat().st_size
        limits.append(max(used, on_disk) + shutil.disk_usage(settings.data).free - RESERVE_BYTES)
    return used / max(1, min(limits)) if limits else 0.0


def remedy(settings: Settings) -> str:
    free_space = f"Keep over {RESERVE_BYTES >> 20} MB free in {settings.data}"
    if settings.retention.disk_limit is None:
        return f"{free_space}."
    if settings.store.url is None:
        return f"{free_space}, and the store under retention.disk_limit."
    return "Raise retention.disk_limit."


def mean_page_bytes(tx: Transaction) -> float:
    return (pages.mean_bytes(tx) or TYPICAL_PAGE_BYTES) + ROW_BYTES


def _drop_previous_snapshots(tx: Transaction) -> int:
    dropped = pages.delete_some_previous(tx)
    telemetry.count(tx, {"previous_snapshots_dropped": dropped})
    return dropped
