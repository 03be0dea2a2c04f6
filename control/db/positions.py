"""Where a page lies in a long list, so that a reader can go back, and see how long the list is."""

from typing import NamedTuple

from control.db.targets import EVERY, Selection
from control.db.transaction import Transaction


class Position(NamedTuple):
    total: int
    before: int
    previous: str | int | None
    """The place that the page before starts after, or None if that page is the first."""


class Ordering(NamedTuple):
    """A table, and the unique column that its rows are listed by."""

    table: str
    column: str
    descending: bool = False

    def position(
        self, tx: Transaction, after: str | int | None, size: int, selection: Selection = EVERY
    ) -> Position:
        """Locate the page of `size` selected rows that starts after a place, or at the start."""
        rows, given = f"FROM {self.table} WHERE ({selection.condition})", selection.parameters
        if not after:
            return Position(tx.db.value(f"SELECT count(*) {rows}", **given), 0, None)
        earlier = f"{self.column} {'>=' if self.descending else '<='} :after"
        counts = f"SELECT count(*), count(*) FILTER (WHERE {earlier}) {rows}"
        [(total, before)] = tx.db.rows(counts, after=after, **given)
        if before <= size:
            return Position(total, before, None)
        backwards = f"ORDER BY {self.column} {'' if self.descending else 'DESC'}"
        query = f"SELECT {self.column} {rows} AND {earlier} {backwards} LIMIT 1 OFFSET :size"
        return Position(total, before, tx.db.value(query, after=after, size=size, **given))


RETIRED_URLS = Ordering("retired", "key")
PASS_URLS = Ordering("pass_urls", "id")
ADMIN_CALLS = Ordering("admin_calls", "id", descending=True)
