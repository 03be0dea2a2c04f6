"""Reads and writes URLs' rows, and the record of those that were retired."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import compress
from operator import ne
from typing import NamedTuple

from control.db.transaction import BATCH_ROWS, Transaction
from control.model.admission import new_target
from control.model.target import LEASED_LANE, NEVER, NOT_ADMITTED, Cause, Edit, Lane, State, Target
from prerender_core.freshness import Standing
from prerender_core.settings.schedule import RetentionSettings
from prerender_core.sites import Location
from prerender_core.store.connection import Row

UNVISITED = "unvisited"
_PLACES_SAMPLED = 10


_SELECT = f"SELECT {', '.join(Target._fields)} FROM targets"
_COLUMNS = (*Target._fields, "lane")

_STANDINGS = {standing.value: standing for standing in Standing}
_CAUSES = {cause.value: cause for cause in Cause}
_NOT_ADMITTED = ", ".join(sorted(f"'{standing}'" for standing in NOT_ADMITTED))
_AGED = "gate_at <= :now AND lease_token IS NULL"


class Selection(NamedTuple):
    """Some of the rows, as an SQL condition and its parameters. Join two with `&` or `|`."""

    condition: str
    parameters: Mapping[str, object] = {}

    def __and__(self, other: "Selection") -> "Selection":
        both = f"({self.condition}) AND ({other.condition})"
        return Selection(both, {**self.parameters, **other.parameters})

    def __or__(self, other: "Selection") -> "Selection":
        either = f"({self.condition}) OR ({other.condition})"
        return Selection(either, {**self.parameters, **other.parameters})


EVERY = Selection("TRUE")
ADMITTED = Selection(f"NOT standing IN ({_NOT_ADMITTED})")
HELD_BACK = Selection(f"standing IN ({_NOT_ADMITTED})")
CHANGED = Selection("changed_at IS NOT NULL")
PATCHED = Selection("patched_at IS NOT NULL")
UNLISTED_UNRENDERED = Selection("rendered_at IS NULL AND NOT listed AND standing = 'active'")


def after_id(last: int) -> Selection:
    return Selection("id > :last_id", {"last_id": last})


def with_key(key: str) -> Selection:
    return Selection("key = :key", {"key": key})


def with_prefix(prefix: str) -> Selection:
    beyond = prefix + "\x7f"  # a key is printable ASCII
    return Selection("key >= :prefix AND key < :beyond", {"prefix": prefix, "beyond": beyond})


def matching(pattern: str) -> Selection:
    """Select the keys that match a pattern from `purges.like_pattern`."""
    return Selection("lower(key) LIKE :pattern ESCAPE '!'", {"pattern": pattern})


def on_route(route: str) -> Selection:
    return Selection("route = :route", {"route": route})


def listed_or_not(*, listed: bool) -> Selection:
    return Selection("listed" if listed else "NOT listed")


def in_lanes(among: Iterable[Lane]) -> Selection:
    return Selection("lane IN :lanes", {"lanes": [str(lane) for lane in among]})


def due_or_not(now: float, *, due: bool) -> Selection:
    return Selection("due_at <= :now" if due else "due_at > :now", {"now": now})


def rendered_between(since: float, before: float) -> Selection:
    condition = "standing = 'active' AND rendered_at >= :since AND rendered_at < :before"
    return Selection(condition, {"since": since, "before": before})


def due_after(lane: Lane, moment: float) -> Selection:
    condition = f"lane = :lane AND due_at > :moment AND due_at < {NEVER}"
    return Selection(condition, {"lane": str(lane), "moment": moment})


def with_expired_copies(now: float) -> Selection:
    """Select the URLs that are gone, and whose last pages have been kept for long enough."""
    kept = "SELECT 1 FROM previous_pages p WHERE target_id = targets.id AND p.fresh_until <= :now"
    return Selection(f"cause IN ('origin', 'page') AND EXISTS ({kept})", {"now": now})


def past_retention(retention: RetentionSettings, now: float) -> Selection:
    return Selection(
        f"standing IN ({_NOT_ADMITTED}) AND first_seen_at <= :seen_by"
        " OR NOT listed AND coalesce(last_visit_at, first_seen_at) <= :visited_by",
        {"seen_by": now - retention.unrendered_for, "visited_by": now - retention.unvisited_for},
    )


def next_ids(tx: Transaction, selection: Selection, after: int) -> list[int]:
    query = f"SELECT id FROM targets WHERE id > :after AND ({selection.condition}) ORDER BY id"
    return tx.db.column(f"{query} LIMIT {BATCH_ROWS}", after=after, **selection.parameters)


def by_key(tx: Transaction, selection: Selection, after: str, most: int) -> list[Target]:
    clause = f"WHERE key > :after AND ({selection.condition}) ORDER BY key LIMIT :most"
    return select(tx, clause, after=after, most=most, **selection.parameters)


def select(tx: Transaction, clause: str, /, **parameters: object) -> list[Target]:
    return [_from_row(row) for row in tx.db.rows(f"{_SELECT} {clause}", **parameters)]


def find(tx: Transaction, key: str) -> Target | None:
    return next(iter(select(tx, "WHERE key = :key", key=key)), None)


def find_keys(tx: Transaction, keys: Iterable[str]) -> dict[str, Target]:
    return {target.key: target for target in select(tx, "WHERE key IN :keys", keys=list(keys))}


def find_ids(tx: Transaction, ids: Iterable[int]) -> list[Target]:
    return select(tx, "WHERE id IN :ids ORDER BY id", ids=list(ids))


def known_keys(tx: Transaction, keys: list[str]) -> set[str]:
    return set(tx.db.column("SELECT key FROM targets WHERE key IN :keys", keys=keys))


def any_of(tx: Transaction, selection: Selection) -> bool:
    query = f"SELECT 1 FROM targets WHERE {selection.condition} LIMIT 1"
    return tx.db.row(query, **selection.parameters) is not None


def sample_rendered(tx: Transaction, prefix: str, most: int) -> list[Target]:
    """Return the first pages under a prefix that have been rendered, and some from all over it."""
    within = with_prefix(prefix) & Selection("standing = 'active' AND rendered_at IS NOT NULL")
    found = by_key(tx, within, "", most)
    if len(found) < most:
        return found
    # Neighbours are often deleted together, so a large section is sampled by id.
    starts = [random.randint(0, last_id(tx)) for _ in range(_PLACES_SAMPLED)]
    clause = f"WHERE id BETWEEN :start AND :start + 2000 AND {within.condition} ORDER BY id LIMIT 1"
    scattered = {row for at in starts for row in select(tx, clause, start=at, **within.parameters)}
    return list(scattered) if len(scattered) > _PLACES_SAMPLED // 2 else found


def lock_never_tried(tx: Transaction) -> list[Target]:
    """Lock some of the URLs that only crawlers have asked for, and that wait for a first render."""
    return select(
        tx,
        "WHERE rendered_at IS NULL AND NOT listed AND standing = 'active' AND outcome = ''"
        " AND last_visit_at IS NOT NULL AND purged_at IS NULL AND lease_token IS NULL"
        f" LIMIT {4 * BATCH_ROWS} FOR UPDATE SKIP LOCKED",
    )


def last_id(tx: Transaction) -> int:
    return int(tx.db.value("SELECT max(id) FROM targets") or 0)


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


def lock_free(tx: Transaction, ids: list[int]) -> list[Target]:
    """Lock these rows, passing over any that another transaction holds."""
    return select(tx, "WHERE id IN :ids FOR UPDATE SKIP LOCKED", ids=ids) if ids else []


def lock_wanted(tx: Transaction, most: int, *, unlisted: bool) -> list[Target]:
    return select(
        tx,
        "WHERE wanted_until > :now AND wanted_unlisted = :unlisted AND lease_token IS NULL"
        " ORDER BY wanted_until, id LIMIT :most FOR UPDATE SKIP LOCKED",
        now=tx.now,
        unlisted=unlisted,
        most=most,
    )


def lock_expired(tx: Transaction, by: float) -> list[Target]:
    clause = "WHERE lane = :lane AND lease_until <= :by FOR UPDATE SKIP LOCKED"
    return select(tx, clause, lane=str(LEASED_LANE), by=by)


def any_aged(tx: Transaction) -> bool:
    """Tell whether any row has passed its gate while it waited for its first render."""
    return tx.db.row(f"SELECT 1 FROM targets WHERE {_AGED} LIMIT 1", now=tx.now) is not None


def lock_aged(tx: Transaction) -> list[Target]:
    return select(tx, f"WHERE {_AGED} LIMIT {BATCH_ROWS} FOR UPDATE SKIP LOCKED", now=tx.now)


def add(tx: Transaction, added: Sequence[Target], reason: str) -> None:
    """Insert new rows. A key that another transaction has just added keeps that one's row."""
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
    if _any_retired(tx):
        tx.db.run("DELETE FROM retired WHERE key IN :keys", keys=[target.key for target in added])


def save(
    tx: Transaction, edits: Iterable[Edit], reason: str | None = None, *, event: str | None = None
) -> int:
    """Write the rows that differ, and return how many did.

    Each change of state is logged. An `event` is logged for every row, and joins its history.
    """
    # Only the columns that differ, which leaves the other columns' indexes alone.
    by_columns: defaultdict[tuple[bool, ...], list[Row]] = defaultdict(list)
    for old, new in edits:
        if event:
            tx.log(event, key=new.key, reason=reason)
        if old != new:
            row = _noted(tx, old, new, reason or new.reason)
            differs = (*map(ne, old, new), True)
            by_columns[differs].append((*compress(row, differs), new.id))
    for differs, batch in by_columns.items():
        tx.db.run_many(_update(differs), batch)
    return sum(map(len, by_columns.values()))


def retire(tx: Transaction, rows: Sequence[Target]) -> None:
    """Delete rows whose pages are gone, and keep a record of each."""
    records = []
    for row in rows:
        reason = str(row.standing) if row.standing in NOT_ADMITTED else UNVISITED
        records.append((row.key, reason, tx.now, row.route, row.lastmod))
        previous = row.state(tx.now)
        tx.log("state_changed", key=row.key, previous=previous, state="retired", reason=reason)
    tx.db.run("DELETE FROM targets WHERE id IN :ids", ids=[row.id for row in rows])
    tx.db.run_many("INSERT INTO retired VALUES (?, ?, ?, ?, ?)", records)


def forget(tx: Transaction, rows: Sequence[Target], reason: str) -> None:
    """Delete rows that never had a page, as if they had been refused when they were first seen."""
    for row in rows:
        previous = row.state(tx.now)
        tx.log("state_changed", key=row.key, previous=previous, state="unknown", reason=reason)
    tx.db.run("DELETE FROM targets WHERE id IN :ids", ids=[row.id for row in rows])


def retirement(tx: Transaction, key: str) -> tuple[str, float] | None:
    """Return why and when a URL was retired, if it was."""
    return tx.db.row("SELECT reason, at FROM retired WHERE key = :key", key=key)


def retired_by_key(
    tx: Transaction, selection: Selection, after: str, most: int
) -> list[tuple[str, str, str]]:
    """Return the key, route and reason of retired URLs, which are selected by key or route."""
    clause = f"WHERE key > :after AND ({selection.condition}) ORDER BY key LIMIT :most"
    query = f"SELECT key, route, reason FROM retired {clause}"
    return tx.db.rows(query, after=after, most=most, **selection.parameters)


def retired_by_reason(tx: Transaction) -> dict[str, int]:
    return dict(tx.db.rows("SELECT reason, count(*) FROM retired GROUP BY reason"))


def retired_unrendered(tx: Transaction, keys: list[str]) -> dict[str, float | None]:
    """Return the last `lastmod` of those of these URLs that were retired before any render."""
    if not (keys and _any_retired(tx)):
        return {}
    query = f"SELECT key, lastmod FROM retired WHERE key IN :keys AND reason != '{UNVISITED}'"
    return dict(tx.db.rows(query, keys=keys))


def next_retired_unrendered(
    tx: Transaction, route: str, after: str, most: int
) -> list[tuple[str, float | None]]:
    """Return the next such URLs of a route, or of all routes, each with its `lastmod`."""
    return tx.db.rows(
        f"SELECT key, lastmod FROM retired WHERE key > :after AND reason != '{UNVISITED}'"
        " AND (:route = '' OR route = :route) ORDER BY key LIMIT :most",
        after=after,
        route=route,
        most=most,
    )


def _any_retired(tx: Transaction) -> bool:
    """Spare a site's first million URLs a million lookups in an empty table."""
    return tx.db.row("SELECT 1 FROM retired LIMIT 1") is not None


def _from_row(row: Row) -> Target:
    standing, cause, listed, refiled, wanted_unlisted = row[-5:]
    typed = _STANDINGS[standing], _CAUSES[cause], bool(listed), bool(refiled), bool(wanted_unlisted)
    return Target._make(row[:-5] + typed)


def _noted(tx: Transaction, old: Target | None, new: Target, reason: str) -> Row:
    """Return a row's columns, after telling the transaction what writing it will mean."""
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
