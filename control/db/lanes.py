"""The queue: the head of each lane, and how many rows the lanes have and owe.

SQLite counts rows on its indexes. PostgreSQL would visit the table for every row on a page changed
since its last vacuum, so there triggers keep running totals, by lane and by slot of due time.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from control.db.targets import UNLISTED_UNRENDERED, Selection
from control.db.transaction import Transaction
from control.model.target import LEASED_LANE, NOT_ADMITTED, Lane, parse_lane
from control.model.transitions import FORGIVEN_LOSSES
from prerender_core.freshness import Standing
from prerender_core.settings.sites import ALL_ROUTES

# The same as in the triggers.
SLOT_SECONDS = 600

# Hops from each lane to the next along the index, instead of reading the rows in between.
_LANE_HEADS = """
    WITH RECURSIVE lanes (name) AS (
        SELECT min(lane) FROM targets
        UNION ALL
        SELECT (SELECT min(lane) FROM targets WHERE lane > name) FROM lanes WHERE name IS NOT NULL
    )
    SELECT name, (SELECT min(due_at) FROM targets WHERE lane = name)
    FROM lanes WHERE name IS NOT NULL
"""

# Of the present slot it counts the rows still to come, since a wave of changes is all in the past.
_SUMS = """
    SELECT lane, sum(urls), coalesce(sum(urls) FILTER (WHERE slot <= :slot), 0) - (
        SELECT count(*) FROM targets
        WHERE lane = tallies.lane AND due_at > :now AND due_at < :slot_ends
    ), sum(unserved), sum(changed)
    FROM tallies GROUP BY lane HAVING sum(urls) > 0
"""
_FOLD = """
    WITH parts AS (
        DELETE FROM tallies
        WHERE (lane, slot) IN (SELECT lane, slot FROM tallies GROUP BY 1, 2 HAVING count(*) > 1)
        RETURNING *
    )
    INSERT INTO tallies SELECT lane, slot, sum(urls), sum(unserved), sum(changed)
    FROM parts GROUP BY 1, 2 HAVING sum(urls) != 0
"""


class LaneCounts(NamedTuple):
    sizes: Counter[Lane]
    due: Counter[Lane]
    unserved: int
    """Rows that are owed a page and have none that is right."""
    changed: int


def heads(tx: Transaction) -> dict[Lane, float]:
    """Return every lane that has rows, with its earliest due time."""
    return {parse_lane(name): due_at for name, due_at in tx.db.rows(_LANE_HEADS)}


def tail(tx: Transaction, lane: Lane) -> float:
    """Return the latest due time in a lane that has rows."""
    return float(tx.db.value("SELECT max(due_at) FROM targets WHERE lane = :lane", lane=str(lane)))


def front(tx: Transaction, lane: Lane, most: int) -> list[tuple[float, int]]:
    """Return the due time and id of a lane's first due rows."""
    return tx.db.rows(
        "SELECT due_at, id FROM targets WHERE lane = :lane AND due_at <= :now"
        " ORDER BY due_at, id LIMIT :most",
        lane=str(lane),
        now=tx.now,
        most=most,
    )


def next_after(
    tx: Transaction, lanes: Iterable[Lane], due_at: float = 0, target_id: int = 0
) -> tuple[float, int] | None:
    """Return the due time and id of the row that follows this place in these lanes, due or not."""
    query = (
        "SELECT due_at, id FROM targets WHERE lane = :lane AND (due_at, id) > (:due_at, :id)"
        " ORDER BY due_at, id LIMIT 1"
    )
    found = (tx.db.row(query, lane=str(lane), due_at=due_at, id=target_id) for lane in lanes)
    return min(filter(None, found), default=None)


def held_back(tx: Transaction, route: str, most: int) -> list[int]:
    """Return the oldest rows that a gate or a cap holds back, on one route or on all."""
    lanes = _names(tx, lambda lane: lane.kind in NOT_ADMITTED and route in ("", lane.route))
    query = "SELECT id FROM targets WHERE lane IN :lanes ORDER BY due_at, id LIMIT :most"
    return tx.db.column(query, lanes=lanes, most=most)


def most_urgent_deferred(tx: Transaction, most: int) -> list[int]:
    """Return the deferred rows that are nearest to their gate or to being retired."""
    return tx.db.column(
        """
        SELECT id FROM targets WHERE lane IN :lanes AND (gate_at IS NULL OR gate_at > :now)
        ORDER BY CASE WHEN gate_at < first_seen_at + :kept_for THEN gate_at
                      ELSE first_seen_at + :kept_for END, id
        LIMIT :most
        """,
        lanes=_names(tx, _is_deferred),
        now=tx.now,
        kept_for=tx.settings.retention.unrendered_for,
        most=most,
    )


def count_deferred(tx: Transaction) -> int:
    return _count(tx, "lane IN :lanes", lanes=_names(tx, _is_deferred))


def count_unlisted(tx: Transaction) -> int:
    lanes = _names(tx, lambda lane: bool(lane.route) and not lane.listed)
    leased = _count(tx, "lane = :lane AND NOT listed", lane=str(LEASED_LANE))
    return leased + _count(tx, "lane IN :lanes", lanes=lanes)


def count_rows(tx: Transaction, lanes: Iterable[Lane]) -> LaneCounts:
    """Count the rows of every lane. `lanes` are all that have any."""
    return _summed(tx) if tx.settings.store.url else _counted(tx, lanes)


def fold_totals(tx: Transaction) -> None:
    """Add up what the triggers appended. They only append, so that writers never wait."""
    tx.db.run(_FOLD)


def oldest(tx: Transaction, mark: Literal["changed_at", "unserved_since"]) -> float | None:
    moment: float | None = tx.db.value(f"SELECT min({mark}) FROM targets WHERE {mark} IS NOT NULL")
    return moment


def count_expired(tx: Transaction, held: list[str]) -> tuple[int, float | None]:
    """Count the URLs whose pages are too old to serve, and say since when the first has been."""
    stale_for = tx.settings.serve.stale_for
    [(urls, ended)] = tx.db.rows(
        "SELECT count(*), min(fresh_until) FROM targets"
        f" WHERE fresh_until > 0 AND {_expired(held)}",
        cutoff=tx.now - stale_for,
        held=held,
    )
    return urls, None if ended is None else ended + stale_for


def count_invalidated(
    tx: Transaction, scope: str, after: float, until: float, held: list[str]
) -> int:
    """Count a scope's URLs whose pages have not expired, and were verified in this period."""
    within = "" if scope == ALL_ROUTES else "AND route = :scope AND verified_at > :after"
    return _count(
        tx,
        f"fresh_until > 0 AND verified_at <= :until {within} AND NOT ({_expired(held)})",
        scope=scope,
        after=after,
        until=until,
        cutoff=tx.now - tx.settings.serve.stale_for,
        held=held,
    )


def without_a_page(tx: Transaction, held: list[str]) -> Selection:
    """Select the URLs that are owed a page, and have none or only one that is too old to serve."""
    return Selection(
        f"unserved_since IS NOT NULL OR fresh_until > 0 AND {_expired(held)}",
        {"cutoff": tx.now - tx.settings.serve.stale_for, "held": held},
    )


def unlisted_unrendered(tx: Transaction) -> tuple[int, float, float]:
    """Count the unlisted URLs that were never rendered, with the first and last sign of use."""
    visited = "coalesce(last_visit_at, first_seen_at)"
    seen = f"CASE WHEN unlisted_at > {visited} THEN unlisted_at ELSE {visited} END"
    return tx.db.rows(
        f"SELECT count(*), min({seen}), max({seen}) FROM targets"
        f" WHERE {UNLISTED_UNRENDERED.condition}"
    )[0]


def renderer_killers(tx: Transaction, most: int) -> list[str]:
    """Return the URLs with which the most renderers in a row were lost."""
    return tx.db.column(
        f"SELECT key FROM targets WHERE lost_leases > {FORGIVEN_LOSSES}"
        f" ORDER BY lost_leases DESC LIMIT {most}"
    )


def _expired(held: list[str]) -> str:
    """Return the condition for pages that have expired, which those of held rows never do."""
    condition = "fresh_until <= :cutoff" + (" AND NOT route IN :held" if held else "")
    if any(name.endswith("/") for name in held):
        on_site = "h.route LIKE 'http%/' AND h.route = substr(targets.key, 1, length(h.route))"
        condition += f" AND NOT EXISTS (SELECT 1 FROM holds h WHERE {on_site})"
    return condition


def _is_deferred(lane: Lane) -> bool:
    return lane.kind == Standing.DEFERRED


def _names(tx: Transaction, is_wanted: Callable[[Lane], bool]) -> list[str]:
    return [str(lane) for lane in heads(tx) if is_wanted(lane)]


def _count(tx: Transaction, condition: str, /, **parameters: object) -> int:
    return int(tx.db.value(f"SELECT count(*) FROM targets WHERE {condition}", **parameters))


def _summed(tx: Transaction) -> LaneCounts:
    slot = int(tx.now // SLOT_SECONDS)
    rows = tx.db.rows(_SUMS, slot=slot, slot_ends=(slot + 1.0) * SLOT_SECONDS, now=tx.now)
    return LaneCounts(
        sizes=Counter({parse_lane(lane): size for lane, size, *_ in rows}),
        due=Counter({parse_lane(lane): due for lane, _, due, *_ in rows}),
        unserved=sum(unserved for *_, unserved, _ in rows),
        changed=sum(changed for *_, changed in rows),
    )


def _counted(tx: Transaction, lanes: Iterable[Lane]) -> LaneCounts:
    sizes: Counter[Lane] = Counter()
    due: Counter[Lane] = Counter()
    for lane in lanes:
        due[lane] = _count(tx, "lane = :lane AND due_at <= :now", lane=str(lane), now=tx.now)
        later = _count(tx, "lane = :lane AND due_at > :now", lane=str(lane), now=tx.now)
        sizes[lane] = due[lane] + later
    unserved = _count(tx, "unserved_since IS NOT NULL")
    return LaneCounts(sizes, due, unserved, _count(tx, "changed_at IS NOT NULL"))
