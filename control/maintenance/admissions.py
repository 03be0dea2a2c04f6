"""Applies gates, and lets in the URLs that a gate or a cap held back."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

from control.db import lanes, sitemaps, targets
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.admission import lift_gate, new_target, set_aside
from control.model.target import NOT_ADMITTED
from control.model.transitions import admit
from prerender_core.freshness import Standing
from prerender_core.urls import InvalidUrlError

_NO_LIMIT = 1 << 40


def age_out(tx: Transaction) -> int:
    """Set aside one batch of the rows that have passed their gate while waiting."""
    edits = ((row, set_aside(row, Standing.AGED_OUT)) for row in targets.lock_aged(tx))
    return targets.save(tx, edits, "passed its route's max_age before its first render")


async def apply_gates(store: Store) -> None:
    """Set aside every aged row. Claims do this too, but status must be right without them."""
    aged = await store.read(targets.any_aged)
    while aged:
        aged = await store.write(age_out) > 0


async def admit_deferred(store: Store, most: int | None) -> int:
    """Admit the deferred URLs that are nearest to their gate or to being retired."""
    urgent = await store.read(lanes.most_urgent_deferred, most or _NO_LIMIT)
    return sum([await store.write(_admit, ids) for ids in batched(urgent, BATCH_ROWS)])


async def backfill(store: Store, route: str, limit: int, now: float, *, retired: bool) -> int:
    """File what is held back, with gate and cap lifted, and return how many URLs that was."""
    filed, limit = 0, limit or _NO_LIMIT
    # One due time for all leaves the claim to go by id, which is retention's order too.
    for ids in batched(await store.read(lanes.held_back, route, limit), BATCH_ROWS):
        filed += await store.write(lift_gates, ids, now)
    after = ""
    while retired and (most := min(BATCH_ROWS, limit - filed)):
        after, back = await store.write(_restore, route, after, most)
        if not after:
            break
        filed += back
    return filed


def lift_gates(tx: Transaction, ids: Sequence[int], due_at: float) -> int:
    rows = [row for row in targets.lock(tx, ids) if row.standing in NOT_ADMITTED]
    return targets.save(tx, ((row, lift_gate(row, due_at)) for row in rows), "backfill")


def _admit(tx: Transaction, ids: tuple[int, ...]) -> int:
    rows = [row for row in targets.lock(tx, ids) if row.standing is Standing.DEFERRED]
    return targets.save(tx, ((row, admit(row, tx.now)) for row in rows), "admitted")


def _restore(tx: Transaction, route: str, after: str, most: int) -> tuple[str, int]:
    """Take back one batch of retired URLs. Return the last key seen, and how many came back."""
    records, back = targets.next_retired_unrendered(tx, route, after, most), []
    for key, lastmod in records:
        with suppress(InvalidUrlError):
            back.append(new_target(tx.settings.served.locate(key), tx.now, lastmod=lastmod))
    targets.add(tx, back, "backfill")
    sitemaps.forget_validators(tx)  # so that the next refresh lists them again
    return records[-1][0] if records else "", len(back)
