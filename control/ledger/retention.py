"""Retires URLs, by our own clock alone, and keeps the record of each."""

from collections.abc import Mapping

from control.results import pages
from control.schedule import targets
from control.schedule.target import NOT_ADMITTED, Target
from control.store import Store, Transaction
from prerender_core.settings.schedule import RetentionSettings

UNVISITED = "unvisited"


def retires_at(target: Target, retention: RetentionSettings) -> float | None:
    if target.standing in NOT_ADMITTED:
        return target.first_seen_at + retention.unrendered_for
    if target.listed:
        return None
    # A purge counts too: the row is what keeps the negative entries from before it void.
    asked_at = max(target.first_seen_at, target.last_visit_at or 0, target.purged_at or 0)
    return asked_at + retention.unvisited_for


async def retire_due(store: Store) -> int:
    now, retention = store.clock.now(), store.settings.current.retention
    return await targets.walk(
        store,
        "standing IN :not_admitted AND first_seen_at <= :seen_by"
        " OR NOT listed AND coalesce(last_visit_at, first_seen_at) <= :visited_by",
        retire,
        not_admitted=[str(standing) for standing in NOT_ADMITTED],
        seen_by=now - retention.unrendered_for,
        visited_by=now - retention.unvisited_for,
    )


def barred(tx: Transaction, lastmods: Mapping[str, float | None]) -> set[str]:
    """The keys that were retired unrendered, and whose sitemap entries have not moved since."""
    if not (lastmods and targets.any_retired(tx)):
        return set()
    records = tx.db.rows(
        "SELECT key, lastmod FROM retired WHERE key IN :keys AND reason != :unvisited",
        keys=list(lastmods),
        unvisited=UNVISITED,
    )
    return {key for key, lastmod in records if (lastmods[key] or 0) <= (lastmod or 0)}


def retire(tx: Transaction, rows: list[Target]) -> int:
    ids, records = [], []
    for row in rows:
        deadline = retires_at(row, tx.settings.retention)
        if deadline is not None and deadline <= tx.now and row.lease_token is None:
            reason = str(row.standing) if row.standing in NOT_ADMITTED else UNVISITED
            ids.append(row.id)
            records.append(row._asdict() | {"why": reason, "now": tx.now})
            previous = row.state(tx.now)
            tx.log("state_changed", key=row.key, previous=previous, state="retired", reason=reason)
    pages.delete_all(tx, ids)
    tx.db.run("DELETE FROM targets WHERE id IN :ids", ids=ids)
    tx.db.run_many("INSERT INTO retired VALUES (:key, :why, :now, :route, :lastmod)", records)
    return len(records)
