"""Marks changed the URLs whose patches a mismatch has taken out of service."""

from control.db import patches, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.transitions import mark_changed


async def withdraw_all_patches(store: Store) -> None:
    while await store.read(patches.contradicted):
        await store.write(withdraw_patches)


def withdraw_patches(tx: Transaction) -> None:
    """Withdraw one batch. Proxies have not waited for this, but the schedule's order has."""
    rows = targets.lock(tx, patches.contradicted(tx))
    edits = [(row, mark_changed(row, tx.now)) for row in rows]
    targets.save(tx, edits, "a render contradicted a patch of its template", event="change_found")
    patches.forget_patches(tx, [row.id for row in rows])
