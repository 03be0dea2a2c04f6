"""Puts previous snapshots back."""

from functools import partial

from control.indexnow import outbox
from control.results import pages
from control.schedule import filing, targets
from control.schedule.target import Target
from control.store import Store, Transaction


def roll_back(tx: Transaction, rows: list[Target], since: float) -> int:
    """Restore the pages whose content changed at or after `since`. Returns how many.

    A restored page keeps its own generation, so one that was known to be wrong still is.
    The newer baseline stays: against the older one, the next probe would undo the rollback.
    """
    ids = [row.id for row in rows]
    current, previous = pages.load(tx, ids), pages.load(tx, ids, pages.PREVIOUS)
    restored, dropped, edits = [], [], []
    for row in rows:
        for device, bad in list(current[row.id].items()):
            old = previous[row.id].get(device)
            if not _changed_since(bad, since):
                continue
            if old is None or (since and _changed_since(old, since)):
                tx.log(
                    "not_rolled_back", key=row.key, device=device, reason="none old enough is kept"
                )
            else:
                page = old._replace(
                    modified_at=pages.next_modified_at(bad, tx.now), fresh_until=bad.fresh_until
                )
                current[row.id][device] = page
                restored.append(page)
                dropped.append(bad)
                if page.content != bad.content:
                    outbox.queue(tx, [row])
                tx.log("rolled_back", key=row.key, device=device, reason="operator")
        new = pages.summarised(tx, row, current[row.id])
        if new.fresh_until is None and row.fresh_until is not None:
            new = filing.file_now(new, tx.now)._replace(changed_at=row.changed_at or tx.now)
        edits.append((row, new))
    pages.put(tx, restored)
    tx.db.run_many(
        "DELETE FROM previous_pages WHERE target_id = :target_id AND device = :device",
        [page._asdict() for page in restored],
    )
    pages.drop_unused_bodies(tx, [digest for page in dropped for digest in page.digests])
    targets.save(tx, edits, "rolled back to a page that is known to be wrong")
    return len(restored)


def _changed_since(page: pages.StoredPage, since: float) -> bool:
    return min(page.modified_at, page.rendered_at) >= since


def count_changed(tx: Transaction, route: str, since: float) -> int:
    return int(
        tx.db.value(
            "SELECT count(*) FROM targets t JOIN pages p ON p.target_id = t.id"
            " WHERE t.route = :route AND t.rendered_at >= :since"
            " AND p.modified_at >= :since AND p.rendered_at >= :since",
            route=route,
            since=since,
        )
    )


def roll_back_url(tx: Transaction, key: str, since: float) -> int:
    return roll_back(tx, list(targets.lock_keys(tx, [key]).values()), since)


async def roll_back_route(store: Store, route: str, since: float) -> tuple[int, int]:
    """Returns how many pages went back, and how many had no snapshot old enough."""
    changed = await store.read(count_changed, route, since)
    work = partial(roll_back, since=since)
    condition = "route = :route AND rendered_at >= :since AND standing = 'active'"
    restored = await targets.walk(store, condition, work, route=route, since=since)
    return restored, max(0, changed - restored)
