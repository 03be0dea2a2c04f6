"""Notices steps of the system clock, and repairs the times that a wrong clock has stored."""

import time

import structlog

from control.db import lanes, pages, targets
from control.db.clock import bound_timers
from control.db.store import Store
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model.cadence import latest_due_at
from control.model.target import Target
from control.model.transitions import forget_future
from prerender_core.freshness import CLOCK_SLACK
from prerender_core.settings.values import HOUR

log = structlog.get_logger()

# How long a clock that has jumped is doubted, in case it jumps back.
DOUBTED_FOR = HOUR


class ClockWatch:
    """Compares the system clock with the monotonic one, which nobody can set."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._doubted_until = 0.0

    def is_in_doubt(self) -> bool:
        offset = time.time() - (now := time.monotonic())
        if abs(step := offset - self._offset) > CLOCK_SLACK:
            log.warning("clock_stepped", seconds=round(step), effect="nothing retires for an hour")
            self._doubted_until = now + DOUBTED_FOR
        self._offset = offset
        return now < self._doubted_until


async def bound_stored_times(store: Store) -> None:
    """File every URL that is due later than it could be, and bring other timers within reach."""
    await store.write(bound_timers)
    for selection in await store.read(_too_far_ahead):
        await store.walk(selection, _refile)


def _too_far_ahead(tx: Transaction) -> list[Selection]:
    among = (lane for lane in lanes.heads(tx) if lane.is_claimable)
    selections = (targets.due_after(lane, latest_due_at(lane, tx.now)) for lane in among)
    return [selection for selection in selections if targets.any_of(tx, selection)]


def _refile(tx: Transaction, rows: list[Target]) -> int:
    pages.end_freshness(tx, [row.id for row in rows])
    edits = ((row, forget_future(row, tx.now)) for row in rows)
    return targets.save(tx, edits, "it was due later than its cadence allows", event="revalidated")
