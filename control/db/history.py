"""What has happened to each URL: one short row of text, newest line first, cut at a fixed length.

That costs one statement for a transaction's events, and needs no pruning.
"""

from control.db.transaction import Transaction

KEPT_CHARACTERS = 800
REASON_CHARACTERS = 140
_EVENTS = frozenset(
    {"result", "change_found", "patched", "revalidated", "purged", "rolled_back", "unlisted"}
)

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
        if event in _EVENTS
    ]
    tx.db.run_many(_PREPEND, lines)


def read(tx: Transaction, target_id: int) -> list[tuple[int, str, str]]:
    """Return the time, name and reason of each event, newest first."""
    text = tx.db.value("SELECT lines FROM histories WHERE target_id = :id", id=target_id) or ""
    lines = text.split("\n")[:-1]  # the last is empty, or was cut short
    return [(int(at), event, why) for at, event, why in (line.split(" ", 2) for line in lines)]


def _line(now: float, event: str, fields: dict[str, object]) -> str:
    reason = str(fields.get("reason", ""))[:REASON_CHARACTERS].replace("\n", " ").replace("\0", "")
    return f"{int(now)} {fields.get('outcome', event)} {reason}\n"
