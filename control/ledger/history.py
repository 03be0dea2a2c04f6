"""What happened to a URL: one short row of text, newest line first, cut off at a fixed length.

That costs one statement for a transaction's events, and needs no pruning.
"""

from control.schedule import targets
from control.store import Transaction
from control.timestamps import timestamp
from protos.operations_pb2 import UrlEvent, UrlHistory

KEPT_CHARACTERS = 800
REASON_CHARACTERS = 140
EVENTS = frozenset({"result", "change_found", "revalidated", "purged", "rolled_back", "unlisted"})

_PREPEND = f"""
    INSERT INTO histories SELECT id, ? FROM targets WHERE key = ?
    ON CONFLICT (target_id)
    DO UPDATE SET lines = substr(excluded.lines || histories.lines, 1, {KEPT_CHARACTERS})
"""


def note_events(tx: Transaction) -> None:
    """Add to their URLs' histories the events that a transaction is about to commit."""
    lines = [
        (_line(tx.now, event, fields), fields["key"])
        for event, fields in tx.events
        if event in EVENTS
    ]
    tx.db.run_many(_PREPEND, lines)


def read_history(tx: Transaction, key: str) -> UrlHistory:
    history = UrlHistory(key=key)
    if target := targets.find(tx, key):
        lines = tx.db.value("SELECT lines FROM histories WHERE target_id = :id", id=target.id) or ""
        for line in lines.split("\n")[:-1]:  # the last is empty, or was cut short
            at, event, reason = line.split(" ", 2)
            history.events.append(UrlEvent(at=timestamp(int(at)), event=event, reason=reason))
        history.events.append(UrlEvent(at=timestamp(target.first_seen_at), event="first_seen"))
    return history


def _line(now: float, event: str, fields: dict[str, object]) -> str:
    reason = str(fields.get("reason", ""))[:REASON_CHARACTERS].replace("\n", " ").replace("\0", "")
    return f"{int(now)} {fields.get('outcome', event)} {reason}\n"
