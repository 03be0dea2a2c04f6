"""Lets in the URLs that a gate or a cap held back."""

from functools import partial
from itertools import batched

from control.ledger.retention import UNVISITED
from control.schedule import filing, targets
from control.schedule.cadence import DEFAULT_CADENCE
from control.schedule.target import NOT_ADMITTED, Target
from control.sitemaps import catalogue
from control.store import BATCH_ROWS, Store, Transaction
from prerender_core.freshness import Standing
from prerender_core.urls import InvalidUrlError

_NO_LIMIT = 1 << 40


def count_deferred(tx: Transaction) -> int:
    lanes = _deferred_lanes(tx)
    return int(tx.db.value("SELECT count(*) FROM targets WHERE lane IN :lanes", lanes=lanes))


async def admit_deferred(store: Store, most: int | None) -> int:
    """Admit the deferred URLs that are nearest to their gate or to being retired."""
    admitted = 0
    for ids in batched(await store.read(_most_urgent, most or _NO_LIMIT), BATCH_ROWS):
        admitted += await store.write(_admit, ids)
    return admitted


async def backfill(store: Store, route: str, limit: int, *, retired: bool) -> int:
    """File what is held back, with gate and cap lifted. Returns how many URLs that was."""
    # Equal lateness and cadence leave the claim to go by id, which is retention's order too.
    file = partial(lift_gates, due_at=store.clock.now())
    filed = 0
    for ids in batched(await store.read(_held_back, route, limit or _NO_LIMIT), BATCH_ROWS):
        filed += await store.write(lambda tx, ids: file(tx, targets.lock(tx, ids)), ids)
    after = ""
    while retired and (most := min(BATCH_ROWS, (limit or _NO_LIMIT) - filed)):
        after, restored = await store.write(_restore, route, after, most)
        if not after:
            break
        filed += restored
    return filed


def _deferred_lanes(tx: Transaction) -> list[str]:
    return [str(lane) for lane in targets.lane_heads(tx) if lane.kind == Standing.DEFERRED]


def _most_urgent(tx: Transaction, most: int) -> list[int]:
    return tx.db.column(
        """
        SELECT id FROM targets WHERE lane IN :lanes AND (gate_at IS NULL OR gate_at > :now)
        ORDER BY CASE WHEN gate_at < first_seen_at + :kept_for THEN gate_at
                      ELSE first_seen_at + :kept_for END, id
        LIMIT :most
        """,
        lanes=_deferred_lanes(tx),
        now=tx.now,
        kept_for=tx.settings.retention.unrendered_for,
        most=most,
    )


def _admit(tx: Transaction, ids: tuple[int, ...]) -> int:
    rows = [row for row in targets.lock(tx, ids) if row.standing is Standing.DEFERRED]
    return targets.save(tx, ((row, filing.admit(row, tx.now)) for row in rows), "admitted")


def _held_back(tx: Transaction, route: str, most: int) -> list[int]:
    lanes = [
        str(lane)
        for lane in targets.lane_heads(tx)
        if lane.kind in NOT_ADMITTED and route in ("", lane.route)
    ]
    query = "SELECT id FROM targets WHERE lane IN :lanes ORDER BY due_at, id LIMIT :most"
    return tx.db.column(query, lanes=lanes, most=most)


def lift_gates(tx: Transaction, rows: list[Target], due_at: float) -> int:
    # Its first result restores the row's own cadence.
    edits = (
        (row, filing.file_now(row, due_at)._replace(cadence=DEFAULT_CADENCE))
        for row in rows
        if row.standing in NOT_ADMITTED
    )
    return targets.save(tx, edits, "backfill")


def _restore(tx: Transaction, route: str, after: str, most: int) -> tuple[str, int]:
    """Take back one batch of retired URLs. Returns the last key seen, and how many came back."""
    records = tx.db.rows(
        "SELECT key, lastmod FROM retired WHERE key > :after AND reason != :unvisited"
        " AND (:route = '' OR route = :route) ORDER BY key LIMIT :most",
        after=after,
        unvisited=UNVISITED,
        route=route,
        most=most,
    )
    restored = []
    for key, lastmod in records:
        try:
            location = tx.settings.served.locate(key)
        except InvalidUrlError:
            continue
        restored.append(filing.new_target(location, tx.now, lastmod=lastmod))
    targets.add(tx, restored, "backfill")
    catalogue.forget_validators(tx)  # so that the next refresh lists them again
    return records[-1][0] if records else "", len(restored)
