"""Column shapes that the steps share."""

from typing import Any

import sqlalchemy as sa
from alembic import op

# Only a plain INTEGER key is SQLite's row id.
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Compared by bytes in both databases, so that a prefix is a range.
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.Double


def required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def optional(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind)


def owner(name: str, table: str, **options: Any) -> sa.Column[Any]:
    """A reference to the row that this one is deleted with."""
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, ID, key, nullable=False, autoincrement=False, **options)


def index(table: str, name: str, *columns: str, where: str | None = None) -> None:
    condition = sa.text(where) if where else None
    op.create_index(
        f"{table}_{name}", table, columns, sqlite_where=condition, postgresql_where=condition
    )
