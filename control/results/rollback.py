"""Puts previous snapshots back."""

from functools import partial

from control.db import announcements, pages, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model import transitions
from control.model.page import restored, summarised
from control.model.target import NEVER, Target


def roll_back(tx: Transaction, rows: list[Target], since: float) -> int:
    """Restore the pages whose content changed at or after `since`, and return how many they are.

    The newer baseline stays: against the older one, the next probe would undo the rollback.
    """
    ids = [row.id for row in rows]
    current, previous = pages.load(tx, ids), pages.load(tx, ids, pages.PREVIOUS)
    back, dropped, edits = [], [], []
    for row in rows:
        for device, bad in list(current[row.id].items()):
            old = previous[row.id].get(device)
            if not bad.changed_since(since):
                continue
            if old is None or (since and old.changed_since(since)):
                reason = "none old enough is kept"
                tx.log("not_rolled_back", key=row.key, device=device, reason=reason)
                continue
            current[row.id][device] = page = restored(old, bad, tx.now)
            back.append(page)
            dropped.append(bad)
            if page.content != bad.content:
                announcements.queue(tx, [row])
            tx.log("rolled_back", key=row.key, device=device, reason="operator")
        new = summarised(row, current[row.id], tx.settings.devices.default, tx.now)
        if new.fresh_until is None and row.fresh_until is not None:
            new = transitions.mark_changed(new, tx.now)
        edits.append((row, new))
    pages.restore(tx, back, dropped)
    targets.save(tx, edits, "rolled back to a page that is known to be wrong")
    return len(back)


def roll_back_url(tx: Transaction, key: str, since: float) -> int:
    return roll_back(tx, list(targets.lock_keys(tx, [key]).values()), since)


async def roll_back_route(store: Store, route: str, since: float) -> tuple[int, int]:
    """Return how many pages went back, and how many had no snapshot old enough."""
    changed = await store.read(pages.count_changed, route, since)
    selection = targets.on_route(route) & targets.rendered_between(since, NEVER)
    back = await store.walk(selection, partial(roll_back, since=since))
    return back, max(0, changed - back)
