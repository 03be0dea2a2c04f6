"""The URLs that each pass found changed, or could not check. The oldest make way for new ones."""

from collections.abc import Sequence

from control.db.targets import Selection
from control.db.transaction import BATCH_ROWS, Transaction
from protos.probe_pb2 import ProbeExample

MOST_KEPT = 2_000_000

GROUPS = {
    "changed": Selection("outcome IN ('changed', 'soft')", {}),
    "failed": Selection("outcome IN ('failed', 'action_failed')", {}),
    "unknown": Selection("cause != ''", {}),
    "mismatched": Selection("outcome = 'mismatched'", {}),
}

_TRIM = """
    DELETE FROM pass_urls WHERE id IN (SELECT id FROM pass_urls ORDER BY id LIMIT :most)
    AND (id <= (SELECT max(id) FROM pass_urls) - :kept
         OR pass_id NOT IN (SELECT id FROM probe_passes))
"""


def add(tx: Transaction, pass_id: int, urls: Sequence[ProbeExample]) -> None:
    """Add some URLs, and delete more than as many of those that are no longer kept."""
    tx.db.run_many(
        "INSERT INTO pass_urls (pass_id, outcome, cause, key, reason) VALUES (?, ?, ?, ?, ?)",
        [(pass_id, url.outcome, url.cause, url.key, url.reason) for url in urls],
    )
    tx.db.run(_TRIM, most=len(urls) + BATCH_ROWS, kept=MOST_KEPT)


def of_pass(pass_id: int) -> Selection:
    return Selection("pass_id = :pass_id", {"pass_id": pass_id})


def with_cause(cause: str) -> Selection:
    return Selection("cause = :cause", {"cause": cause})


def following(
    tx: Transaction, selection: Selection, after: int, most: int
) -> list[tuple[int, ProbeExample]]:
    """Return some of the selected URLs in the order that they were checked, each with its place."""
    rows = tx.db.rows(
        f"SELECT id, outcome, cause, key, reason FROM pass_urls WHERE ({selection.condition})"
        " AND id > :after ORDER BY id LIMIT :most",
        after=after,
        most=most,
        **selection.parameters,
    )
    return [
        (place, ProbeExample(outcome=outcome, cause=cause, key=key, reason=reason))
        for place, outcome, cause, key, reason in rows
    ]
