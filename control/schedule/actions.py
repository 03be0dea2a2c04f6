"""What operators and the probe do to URLs. Each files them through `filing.file_now`."""

from collections.abc import Sequence

from control.results import pages
from control.schedule import bulk_purges, filing, targets
from control.schedule.target import NOT_ADMITTED, Target
from control.store import Store, Transaction
from prerender_core.sites import Location


def revalidate(tx: Transaction, rows: Sequence[Target], reason: str) -> int:
    """End the pages' freshness but keep serving them. Returns how many pages were fresh."""
    edits = []
    for row in rows:
        fresh_until = None if row.fresh_until is None else min(row.fresh_until, tx.now)
        edits.append((row, filing.file_now(row, tx.now)._replace(fresh_until=fresh_until)))
        tx.log("revalidated", key=row.key, reason=reason)
    targets.save(tx, edits, reason)
    return pages.end_freshness(tx, [row.id for row in rows])


def mark_changed(tx: Transaction, rows: Sequence[Target], reason: str) -> int:
    """Stop serving the URLs' pages. No page is touched: its generation has fallen behind."""
    for row in rows:
        tx.log("change_found", key=row.key, reason=reason)
    return targets.save(tx, ((row, filing.mark_changed(row, tx.now)) for row in rows), reason)


def purge(tx: Transaction, rows: Sequence[Target]) -> int:
    """Returns how many pages were deleted. `purged_at` voids every node's negative entry."""
    for row in rows:
        tx.log("purged", key=row.key, reason="operator")
    targets.save(tx, ((row, filing.mark_purged(row, tx.now)) for row in rows), "purged")
    return pages.delete_all(tx, [row.id for row in rows])


def revalidate_url(tx: Transaction, location: Location) -> int:
    return revalidate(tx, [targets.lock_or_add(tx, location, "revalidated")], "operator")


def purge_url(tx: Transaction, location: Location) -> int:
    return purge(tx, [targets.lock_or_add(tx, location, "purged")])


async def purge_prefix(store: Store, prefix: str) -> tuple[int, int]:
    """Returns how many URLs were purged, and how many pages deleted."""
    deleted: dict[int, int] = {}  # by batch, since a transaction may run twice

    def purge_batch(tx: Transaction, rows: list[Target]) -> int:
        if rows:
            deleted[rows[0].id] = purge(tx, rows)
        return len(rows)

    await store.write(bulk_purges.record, bulk_purges.like_pattern([prefix, ""]))
    # Rows that the gate or a cap holds back have no pages, and purging must not admit them.
    urls = await targets.walk(
        store,
        "substr(key, 1, :length) = :prefix AND NOT standing IN :set_aside",
        purge_batch,
        prefix=prefix,
        length=len(prefix),
        set_aside=[str(standing) for standing in NOT_ADMITTED],
    )
    return urls, sum(deleted.values())


def set_paused(tx: Transaction, paused: bool) -> None:
    tx.db.run("UPDATE dispatch SET paused = :paused", paused=paused)
    tx.log("rendering_paused" if paused else "rendering_resumed")
    tx.made_work_due = True  # either way, the dispatcher should look


def is_paused(tx: Transaction) -> bool:
    return bool(tx.db.value("SELECT paused FROM dispatch"))
