"""Reading and writing the schedule's rows."""

from collections.abc import Callable, Iterable, Sequence

from control.schedule.filing import new_target
from control.schedule.target import Cause, Lane, State, Target, parse_lane
from control.store import BATCH_ROWS, Store, Transaction
from prerender_core.freshness import Standing
from prerender_core.sites import Location
from prerender_core.store.connection import Row

_WRITTEN = (*Target._fields[1:], "lane")
_SELECT = f"SELECT {', '.join(Target._fields)} FROM targets"
_INSERT = f"""
    INSERT INTO targets ({", ".join(_WRITTEN)}) VALUES ({", ".join(f":{c}" for c in _WRITTEN)})
    ON CONFLICT (key) DO NOTHING
"""
_UPDATE = f"UPDATE targets SET {', '.join(f'{c} = :{c}' for c in _WRITTEN[1:])} WHERE id = :id"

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
    if added:
        tx.db.run_many(_INSERT, [_noted(tx, None, target, reason) for target in added])
        tx.db.run("DELETE FROM retired WHERE key IN :keys", keys=[target.key for target in added])


def save(tx: Transaction, edits: Iterable[Edit], reason: str | None = None) -> int:
    """Write the rows that differ, and log each change of state. Returns how many differed."""
    rows = [_noted(tx, old, new, reason or new.reason) for old, new in edits if old != new]
    tx.db.run_many(_UPDATE, rows)
    return len(rows)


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
    *plain, standing, cause, listed, refiled, wanted_unlisted = row
    flags = bool(listed), bool(refiled), bool(wanted_unlisted)
    return Target._make((*plain, Standing(standing), Cause(cause), *flags))


def _noted(tx: Transaction, old: Target | None, new: Target, reason: str) -> dict[str, object]:
    """The row's parameters, after telling the transaction what writing it will mean."""
    lane, due = new.lane, new.due_at <= tx.now
    state = lane.state(due=due, held=False)
    previous = old.state(tx.now) if old else "unknown"
    # A grant has a line of its own.
    if state not in (previous, State.LEASED):
        tx.log("state_changed", key=new.key, previous=previous, state=state, reason=reason)
    tx.made_work_due |= due and lane.is_claimable
    return new._asdict() | {
        "lane": str(lane),
        "standing": str(new.standing),
        "cause": str(new.cause),
    }
