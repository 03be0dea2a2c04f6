"""Reading and writing the schedule's rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import compress
from operator import ne

from control.schedule.filing import new_target
from control.schedule.target import Cause, Lane, State, Target, parse_lane
from control.store import BATCH_ROWS, Store, Transaction
from prerender_core.freshness import Standing
from prerender_core.sites import Location
from prerender_core.store.connection import Row

_SELECT = f"SELECT {', '.join(Target._fields)} FROM targets"
_COLUMNS = (*Target._fields, "lane")

_STANDINGS = {standing.value: standing for standing in Standing}
_CAUSES = {cause.value: cause for cause in Cause}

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

type Edit = tuple[Target, Target]
"""A row as it was read, and as it should be."""


def select(tx: Transaction, clause: str, /, **parameters: object) -> list[Target]:
    return [_from_row(row) for row in tx.db.rows(f"{_SELECT} {clause}", **parameters)]


def find(tx: Transaction, key: str) -> Target | None:
    return next(iter(select(tx, "WHERE key = :key", key=key)), None)


def lock(tx: Transaction, ids: Sequence[int]) -> list[Target]:
    return select(tx, "WHERE id IN :ids ORDER BY id FOR UPDATE", ids=list(ids))


def lock_keys(tx: Transaction, keys: Iterable[str]) -> dict[str, Target]:
    found = select(tx, "WHERE key IN :keys ORDER BY id FOR UPDATE", keys=list(keys))
    return {target.key: target for target in found}


def lock_or_add(tx: Transaction, location: Location, reason: str) -> Target:
    if not (found := lock_keys(tx, [location.key])):
        add(tx, [new_target(location, tx.now)], reason)
        found = lock_keys(tx, [location.key])
    return found[location.key]


def lane_heads(tx: Transaction) -> dict[Lane, float]:
    """Every lane that has rows, with its earliest due time."""
    return {parse_lane(name): due_at for name, due_at in tx.db.rows(_LANE_HEADS)}


def add(tx: Transaction, added: Sequence[Target], reason: str) -> None:
    """A key that another transaction has just added keeps that one's row."""
    if not added:
        return
    rows = (_noted(tx, None, target, reason) for target in added)
    # The table has the same defaults as Target, and most of a new row is made of them.
    columns = {
        name: values
        for name, values in zip(_COLUMNS, zip(*rows, strict=True), strict=True)
        if name != "id" and not _are_defaults(name, values)
    }
    tx.db.insert_new("targets", columns)
    if any_retired(tx):
        tx.db.run("DELETE FROM retired WHERE key IN :keys", keys=[target.key for target in added])


def any_retired(tx: Transaction) -> bool:
    """Spares a site's first million URLs a million lookups in an empty table."""
    return tx.db.row("SELECT 1 FROM retired LIMIT 1") is not None


def save(tx: Transaction, edits: Iterable[Edit], reason: str | None = None) -> int:
    """Write the rows that differ, and log each change of state. Returns how many differed."""
    # Only the columns that differ, which leaves the other columns' indexes alone.
    by_columns: defaultdict[tuple[bool, ...], list[Row]] = defaultdict(list)
    for old, new in edits:
        if old != new:
            row = _noted(tx, old, new, reason or new.reason)
            differs = (*map(ne, old, new), True)
            by_columns[differs].append((*compress(row, differs), new.id))
    for differs, batch in by_columns.items():
        tx.db.run_many(_update(differs), batch)
    return sum(map(len, by_columns.values()))


async def walk(
    store: Store,
    condition: str,
    work: Callable[[Transaction, list[Target]], int],
    /,
    **parameters: object,
) -> int:
    """Run `work` on every row that meets an SQL condition, a batch per transaction, in id order.

    A row may change between being found and being locked, so `work` judges it again. Returns the
    sum of what `work` returns.
    """
    query = f"SELECT id FROM targets WHERE id > :after AND ({condition}) ORDER BY id LIMIT :most"

    def next_ids(tx: Transaction, after: int) -> list[int]:
        return tx.db.column(query, after=after, most=BATCH_ROWS, **parameters)

    total, ids = 0, [0]
    while ids := await store.read(next_ids, ids[-1]):
        total += await store.write(lambda tx, ids: work(tx, lock(tx, ids)), ids)
    return total


def _from_row(row: Row) -> Target:
    standing, cause, listed, refiled, wanted_unlisted = row[-5:]
    typed = _STANDINGS[standing], _CAUSES[cause], bool(listed), bool(refiled), bool(wanted_unlisted)
    return Target._make(row[:-5] + typed)


def _noted(tx: Transaction, old: Target | None, new: Target, reason: str) -> Row:
    """The row's columns, after telling the transaction what writing it will mean."""
    lane, due = new.lane, new.due_at <= tx.now
    state = lane.state(due=due, held=False)
    previous = old.state(tx.now) if old else "unknown"
    # A grant has a line of its own.
    if state not in (previous, State.LEASED):
        tx.log("state_changed", key=new.key, previous=previous, state=state, reason=reason)
    tx.made_work_due = tx.made_work_due or (due and lane.is_claimable)
    return (*new, str(lane))


def _are_defaults(column: str, values: Row) -> bool:
    defaults = Target._field_defaults
    return column in defaults and values.count(defaults[column]) == len(values)


@cache
def _update(differs: tuple[bool, ...]) -> str:
    assignments = ", ".join(f"{column} = ?" for column in compress(_COLUMNS, differs))
    return f"UPDATE targets SET {assignments} WHERE id = ?"
