"""Puts previous snapshots back."""

from collections.abc import Iterator

from control.db import announcements, pages, targets
from control.db.store import Store
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model import transitions
from control.model.page import Pages, StoredPage, restored, summarised
from control.model.settling import bring_back
from control.model.target import NEVER, Cause, Target
from prerender_core.errors import OperatorError


def roll_back(tx: Transaction, rows: list[Target], since: float) -> int:
    """Restore the pages whose content changed at or after `since`, and return how many they are.

    The newer baseline stays: against the older one, the next probe would undo the rollback.
    """
    ids = [row.id for row in rows]
    current, previous = pages.load(tx, ids), pages.load(tx, ids, pages.PREVIOUS)
    back, dropped, edits = [], [], []
    for row in rows:
        new, stored = row, current[row.id]
        for bad, page in list(replacements(row, stored, previous[row.id], since, tx.now)):
            if bad and page is None:
                reason = "none old enough is kept"
                tx.log("not_rolled_back", key=row.key, device=bad.device, reason=reason)
            elif page:
                stored[page.device] = page
                back.append(page)
                dropped += [bad] if bad else []
                new = new if bad else bring_back(row, tx.now)
                if bad is None or page.content != bad.content:
                    announcements.queue(tx, [row])
                tx.log("rolled_back", key=row.key, device=page.device, reason="operator")
        new = summarised(new, stored, tx.settings.devices.default, tx.now)
        if new.fresh_until is None and row.fresh_until is not None:
            new = transitions.mark_changed(new, tx.now)
        edits.append((row, new))
    pages.restore(tx, back, dropped)
    targets.save(tx, edits, "rolled back")
    return len(back)


def replacements(
    target: Target, current: Pages, previous: Pages, since: float, now: float
) -> Iterator[tuple[StoredPage | None, StoredPage | None]]:
    """Pair each page that changed since then with what would replace it, if anything would.

    A URL that has gone has no page, and gets its last ones back unless they are known to be wrong.
    """
    for copy in previous.values() if target.cause in (Cause.ORIGIN, Cause.PAGE) else ():
        if copy.generation == target.generation:
            yield None, restored(copy, None, now)
    for device, bad in current.items():
        if bad.changed_since(since):
            old = previous.get(device)
            is_too_new = old and since and old.changed_since(since)
            yield bad, None if old is None or is_too_new else restored(old, bad, now)


def version_of(target: Target, current: Pages) -> str:
    """Name a URL's pages. The name differs after any new content, change, purge or rollback."""
    return f"{target.generation}-{sum(int(page.modified_at * 1000) for page in current.values())}"


def lock_expected(tx: Transaction, key: str, version: str) -> list[Target]:
    """Lock a URL's row, refusing if its pages no longer have the version that the caller saw."""
    rows = list(targets.lock_keys(tx, [key]).values())
    if version and version not in (version_of(r, pages.load(tx, [r.id])[r.id]) for r in rows):
        raise OperatorError("its pages have changed since the preview, so nothing was put back")
    return rows


def rendered_since(route: str, since: float) -> Selection:
    return targets.on_route(route) & targets.rendered_between(since, NEVER)


async def roll_back_route(store: Store, route: str, since: float) -> int:
    """Return how many pages went back."""
    selection = rendered_since(route, since)
    return await store.walk(selection, lambda tx, rows: roll_back(tx, rows, since))
