"""How many rows each lane has, and how many of them are due.

SQLite counts them on its indexes. PostgreSQL would visit the table for every row on a page changed
since its last vacuum, so there triggers keep running totals, by lane and by slot of due time.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from control.schedule.target import Lane, parse_lane
from control.store import Transaction

# The same as in the triggers.
SLOT_SECONDS = 600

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


class Tally(NamedTuple):
    sizes: Counter[Lane]
    due: Counter[Lane]
    unserved: int
    """Rows that are owed a page and have none that is right."""
    changed: int


def tally(tx: Transaction, lanes: Iterable[Lane]) -> Tally:
    """`lanes` are all that have rows."""
    return _summed(tx) if tx.settings.store.url else _counted(tx, lanes)


def fold(tx: Transaction) -> None:
    """The triggers only append, so that writers never wait for each other. This adds it up."""
    tx.db.run(_FOLD)


def _summed(tx: Transaction) -> Tally:
    slot = int(tx.now // SLOT_SECONDS)
    rows = tx.db.rows(_SUMS, slot=slot, slot_ends=(slot + 1.0) * SLOT_SECONDS, now=tx.now)
    return Tally(
        sizes=Counter({parse_lane(lane): size for lane, size, *_ in rows}),
        due=Counter({parse_lane(lane): due for lane, _, due, *_ in rows}),
        unserved=sum(unserved for *_, unserved, _ in rows),
        changed=sum(changed for *_, changed in rows),
    )


def _counted(tx: Transaction, lanes: Iterable[Lane]) -> Tally:
    def count(condition: str, **parameters: object) -> int:
        return int(tx.db.value(f"SELECT count(*) FROM targets WHERE {condition}", **parameters))

    sizes: Counter[Lane] = Counter()
    due: Counter[Lane] = Counter()
    for lane in lanes:
        due[lane] = count("lane = :lane AND due_at <= :now", lane=str(lane), now=tx.now)
        sizes[lane] = due[lane] + count(
            "lane = :lane AND due_at > :now", lane=str(lane), now=tx.now
        )
    return Tally(sizes, due, count("unserved_since IS NOT NULL"), count("changed_at IS NOT NULL"))
