"""Deletes pages and voids remembered 404s, for one URL or for many."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from control.db import pages, purges, targets
from control.db.purges import BulkPurge
from control.db.store import Store
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model import transitions
from control.model.target import Target
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.sites import Location
from prerender_core.urls import InvalidUrlError

# Another control plane may have been the one that was asked.
LOOK_EVERY = 2.0


def purge(tx: Transaction, rows: Sequence[Target]) -> int:
    """Purge these URLs and file them, and return how many pages were deleted."""
    edits = ((row, transitions.purge(row, tx.now)) for row in rows)
    targets.save(tx, edits, "operator", event="purged")
    return pages.delete_all(tx, [row.id for row in rows])


def purge_url(tx: Transaction, location: Location) -> int:
    return purge(tx, [targets.lock_or_add(tx, location, "purged")])


class Purger:
    """Purges many URLs: a prefix while its caller waits, and a pattern in the background."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._alarm = Alarm(clock)

    async def run(self) -> None:
        await repeat("clearing", self._alarm, self._resume_next)

    async def purge_prefix(self, prefix: str) -> tuple[int, int]:
        """Return how many URLs were purged, and how many pages were deleted."""
        await self._store.write(purges.void_negative_entries, purges.like_pattern([prefix, ""]))
        return await self._purge_all(targets.with_prefix(prefix))

    async def start_pattern(self, pattern: str) -> None:
        """Start to purge the URLs that match a pattern in which % stands for any characters."""
        await self._store.write(_begin, pattern)
        self._alarm.ring()

    async def is_running(self) -> bool:
        return await self._store.read(purges.first_unfinished) is not None

    async def _resume_next(self) -> float:
        began = self._clock.now()
        if (stored := await self._store.read(purges.first_unfinished)) is None:
            return began + LOOK_EVERY
        selection = targets.matching(stored.pattern) & targets.after_id(stored.after_id)
        urls, _ = await self._purge_all(selection, stored)
        await self._store.write(purges.finish, stored, urls)
        return began

    async def _purge_all(
        self, selection: Selection, stored: BulkPurge | None = None
    ) -> tuple[int, int]:
        deleted: list[int] = []

        def purge_batch(tx: Transaction, rows: list[Target]) -> int:
            tx.after_commit.append(partial(deleted.append, purge(tx, rows)))
            if stored and rows:
                purges.advance(tx, stored, rows[-1].id)
            return len(rows)

        # Rows that the gate or a cap holds back have no pages, and purging must not admit them.
        return await self._store.walk(selection & targets.ADMITTED, purge_batch), sum(deleted)


def _begin(tx: Transaction, pattern: str) -> None:
    if "%" not in pattern:
        with suppress(InvalidUrlError):
            if (location := tx.settings.served.locate_claimed(pattern)).is_page:
                purge_url(tx, location)  # one URL needs no walk
            return
    like = purges.like_pattern(pattern.split("%"))
    purges.void_negative_entries(tx, like)
    purges.begin(tx, like)
