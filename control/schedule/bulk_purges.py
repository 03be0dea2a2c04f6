"""Purges of many URLs at once, as patterns. A dead URL has no row to stamp with `purged_at`, so
proxies match its key against these before they answer with a remembered 404."""

import re
from collections.abc import Sequence

from control.store import Transaction
from prerender_core.errors import BadRequestError
from prerender_core.urls import MAX_KEY_LENGTH, fold_escapes

MATCHES_PATTERN = "lower(key) LIKE :pattern ESCAPE '!'"
# Every miss reads them all.
MOST_KEPT = 32

_EVERY_KEY = "%"


def like_pattern(pieces: Sequence[str]) -> str:
    """Matches the keys that are these pieces with anything in between."""
    if sum(len(piece) + 1 for piece in pieces) > MAX_KEY_LENGTH:
        raise BadRequestError(f"the query is longer than any URL; the limit is {MAX_KEY_LENGTH:,}")
    return "%".join(re.sub("[%_!]", r"!\g<0>", fold_escapes(piece).lower()) for piece in pieces)


def record(tx: Transaction, pattern: str) -> None:
    """The oldest make room by widening to every key, so nothing that they voided comes back."""
    _stamp(tx, pattern, tx.now)
    newest_first = tx.db.rows(
        "SELECT pattern, at FROM bulk_purges WHERE pattern != :every ORDER BY at DESC",
        every=_EVERY_KEY,
    )
    for old_pattern, at in newest_first[MOST_KEPT:]:
        tx.db.run("DELETE FROM bulk_purges WHERE pattern = :p AND at = :at", p=old_pattern, at=at)
        _stamp(tx, _EVERY_KEY, at)


def _stamp(tx: Transaction, pattern: str, at: float) -> None:
    tx.db.run(
        "INSERT INTO bulk_purges VALUES (:pattern, :at)"
        " ON CONFLICT (pattern) DO UPDATE SET at = :at WHERE bulk_purges.at < :at",
        pattern=pattern,
        at=at,
    )
