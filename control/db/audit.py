"""The record of admin calls that changed something."""

from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from prerender_core.documents import as_document
from protos.operations_pb2 import Change

KEPT_CHANGES = 10_000


def add(tx: Transaction, change: Change) -> None:
    tx.db.run(
        "INSERT INTO admin_calls (at, holder, client, method, request, outcome)"
        " VALUES (:at, :by, :client, :method, :request, :outcome)",
        **as_document(change) | {"at": tx.now},
    )


def changes(tx: Transaction, before: int, most: int) -> list[Change]:
    rows = tx.db.rows(
        "SELECT id, at, holder, client, method, request, outcome FROM admin_calls"
        " WHERE id < :before ORDER BY id DESC LIMIT :most",
        before=before,
        most=most,
    )
    return [
        Change(id=n, at=timestamp(at), by=by, client=client, method=method, request=it, outcome=end)
        for n, at, by, client, method, it, end in rows
    ]


def prune(tx: Transaction) -> None:
    newest = "(SELECT max(id) FROM admin_calls)"
    tx.db.run(f"DELETE FROM admin_calls WHERE id <= {newest} - {KEPT_CHANGES}")
