"""Selected URLs in the order of their keys, a page at a time, however many or few there are.

Rows are not stored in that order, so each step along the index of keys is a read at random. That
is quick while matches are close together. Otherwise one pass through the table is 20 times quicker.
"""

from control.db.positions import Position
from control.db.targets import Selection
from control.db.transaction import Transaction

# How many keys are tried along the index for each one that is wanted.
STEPS_PER_MATCH = 100


def keys_from(
    tx: Transaction, selection: Selection, place: str, most: int, *, backwards: bool = False
) -> list[str]:
    """Return the selected keys after a place or, backwards, those up to and including it."""
    onward, order = ("key <= :place", "key DESC") if backwards else ("key > :place", "key")
    nearby = f"(SELECT * FROM targets WHERE {onward} ORDER BY {order} LIMIT :steps) targets"
    for rows in (nearby, _whole_table(tx)):
        keys: list[str] = tx.db.column(
            f"SELECT key FROM {rows} WHERE {onward} AND ({selection.condition})"
            f" ORDER BY {order} LIMIT :most",
            place=place,
            most=most,
            steps=most * STEPS_PER_MATCH,
            **selection.parameters,
        )
        if len(keys) == most:
            break
    return keys


def position(tx: Transaction, selection: Selection, after: str, size: int) -> Position:
    """Locate the page of `size` selected URLs that starts after a key."""
    [(total, before)] = tx.db.rows(
        f"SELECT count(*), count(*) FILTER (WHERE key <= :after) FROM {_whole_table(tx)}"
        f" WHERE {selection.condition}",
        after=after,
        **selection.parameters,
    )
    if before <= size:
        return Position(total, before, None)
    return Position(total, before, keys_from(tx, selection, after, size + 1, backwards=True)[-1])


def _whole_table(tx: Transaction) -> str:
    """PostgreSQL's statistics tell it when an index would be slower. SQLite has to be told."""
    return "targets" if tx.settings.store.url else "targets NOT INDEXED"
