"""Purges by pattern.

A dead URL has no row to stamp with `purged_at`, so proxies match its key against these patterns
before they answer with a remembered 404.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from control.db.transaction import Transaction
from prerender_core.errors import BadRequestError
from prerender_core.urls import MAX_KEY_LENGTH, fold_escapes

# Every miss reads them all.
MOST_KEPT = 32

_EVERY_KEY = "%"


class BulkPurge(NamedTuple):
    """A purge that is still going through the rows. It is stored, so a restart resumes it."""

    id: int
    pattern: str
    after_id: int


def like_pattern(pieces: Sequence[str]) -> str:
    """Make the pattern for the keys that are these pieces with anything in between."""
    if sum(len(piece) + 1 for piece in pieces) > MAX_KEY_LENGTH:
        raise BadRequestError(f"the query is longer than any URL; the limit is {MAX_KEY_LENGTH:,}")
    return "%".join(re.sub("[%_!]", r"!\g<0>", fold_escapes(piece).lower()) for piece in pieces)


def void_negative_entries(tx: Transaction, pattern: str) -> None:
    """Store a pattern. The oldest make room by widening to every key, so none comes undone."""
    _stamp(tx, pattern, tx.now)
    newest_first = tx.db.rows(
        "SELECT pattern, at FROM bulk_purges WHERE pattern != :every ORDER BY at DESC",
        every=_EVERY_KEY,
    )
    for old_pattern, at in newest_first[MOST_KEPT:]:
        tx.db.run("DELETE FROM bulk_purges WHERE pattern = :p AND at = :at", p=old_pattern, at=at)
        _stamp(tx, _EVERY_KEY, at)


def begin(tx: Transaction, pattern: str) -> None:
    tx.db.run("INSERT INTO clearings (pattern, after_id) VALUES (:pattern, 0)", pattern=pattern)


def first_unfinished(tx: Transaction) -> BulkPurge | None:
    row = tx.db.row("SELECT id, pattern, after_id FROM clearings ORDER BY id LIMIT 1")
    return BulkPurge._make(row) if row else None


def advance(tx: Transaction, purge: BulkPurge, last_id: int) -> None:
    tx.db.run("UPDATE clearings SET after_id = :last WHERE id = :id", last=last_id, id=purge.id)


def finish(tx: Transaction, purge: BulkPurge, urls: int) -> None:
    tx.db.run("DELETE FROM clearings WHERE id = :id", id=purge.id)
    tx.log("cache_cleared", urls=urls)


def _stamp(tx: Transaction, pattern: str, at: float) -> None:
    tx.db.run(
        "INSERT INTO bulk_purges VALUES (:pattern, :at)"
        " ON CONFLICT (pattern) DO UPDATE SET at = :at WHERE bulk_purges.at < :at",
        pattern=pattern,
        at=at,
    )
