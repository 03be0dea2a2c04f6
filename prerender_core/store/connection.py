"""Plain SQL on SQLite or PostgreSQL.

Statements are written once, in the dialect that the two share, with `:name` parameters. Only two
things are translated: `IN :name` takes a list, and SQLite, whose one writer needs no row locks,
never sees `FOR UPDATE`.
"""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import orjson

from prerender_core.settings.schema import Settings

type Row = tuple[Any, ...]
type Parameters = Mapping[str, object]
type Columns = Mapping[str, Sequence[object]]
"""Rows, as the values of each column."""

LIST_PARAMETER = re.compile(r"\bIN :(\w+)")
_ROW_LOCK = re.compile(r"\bFOR UPDATE( SKIP LOCKED)?")
_ROWS_PER_INSERT = 250


class StoreError(Exception):
    """The database failed or refused, whichever one it is."""


class ConflictError(StoreError):
    """The transaction lost a race, and can be run again."""


def has_wal_reset_bug(version: tuple[int, int, int] | None = None) -> bool:
    """Say whether this SQLite can corrupt a file if one connection checkpoints as another writes.

    See https://sqlite.org/wal.html#walresetbug. The fix was also released for two older branches.
    """
    major, minor, patch = version or sqlite3.sqlite_version_info
    first_fixed = {44: 6, 50: 7, 51: 3}.get(minor)
    return major == 3 and (minor < 52 if first_fixed is None else patch < first_fixed)


def is_damage(error: BaseException | None) -> bool:
    """Say whether SQLite raised this error because its file is corrupt."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Connection(ABC):
    """One thread's connection. Results are read whole: an open cursor would pin SQLite's log."""

    @abstractmethod
    def rows(self, sql: str, /, **parameters: object) -> list[Row]: ...

    @abstractmethod
    def run(self, sql: str, /, **parameters: object) -> int:
        """Returns how many rows changed."""

    @abstractmethod
    def run_many(self, sql: str, batch: Sequence[Parameters | Row], /) -> None:
        """Tuples, for `?` parameters, bind several times faster than mappings."""

    @abstractmethod
    def insert_new(self, table: str, columns: Columns, /) -> None:
        """Insert many rows in order, leaving out those that a unique index already has."""

    @abstractmethod
    def take_turn_at(self, select: str, /, **parameters: object) -> None:
        """Wait for other writers of these rows, and keep the next out. They may be referred to."""

    @abstractmethod
    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        """A reading transaction sees one snapshot. Driver errors leave it as StoreError."""

    @abstractmethod
    def bytes_used(self) -> int: ...

    @abstractmethod
    def close(self) -> None: ...

    def row(self, sql: str, /, **parameters: object) -> Row | None:
        return next(iter(self.rows(sql, **parameters)), None)

    def value(self, sql: str, /, **parameters: object) -> Any:
        row = self.row(sql, **parameters)
        return row[0] if row else None

    def column(self, sql: str, /, **parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, **parameters)]


def sqlite_file(settings: Settings) -> Path:
    return settings.data / "store.sqlite"


def connect(
    settings: Settings, patience: float | None = None, *, writable: bool = False
) -> Connection:
    """Open the store. `patience` is how long PostgreSQL may take over one statement.

    A `writable` connection goes only to a PostgreSQL server that takes writes.
    """
    if settings.store.url is None:
        return SqliteConnection(sqlite_file(settings))
    # Imported late, so that one machine does not pay for the driver in every process.
    from prerender_core.store.postgres import PostgresConnection

    return PostgresConnection(settings, patience, writable=writable)


class SqliteConnection(Connection):
    _PRAGMAS = """
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA foreign_keys = ON;
        PRAGMA secure_delete = OFF;
        PRAGMA cache_size = -32000;
        PRAGMA wal_autocheckpoint = 32000;
        PRAGMA journal_size_limit = 167772160;
    """

    def __init__(self, file: Path) -> None:
        try:
            self._db = sqlite3.connect(
                file, timeout=30, autocommit=True, check_same_thread=False, cached_statements=256
            )
            self._db.executescript(self._PRAGMAS)
        except sqlite3.Error as error:
            raise StoreError(f"{file}: {error}") from error

    def rows(self, sql: str, /, **parameters: object) -> list[Row]:
        return self._execute(sql, parameters).fetchall()

    def run(self, sql: str, /, **parameters: object) -> int:
        return self._execute(sql, parameters).rowcount

    def run_many(self, sql: str, batch: Sequence[Parameters | Row], /) -> None:
        if batch:
            self._db.executemany(sql, batch)

    def insert_new(self, table: str, columns: Columns, /) -> None:
        # Many rows to a statement, which SQLite runs without holding the interpreter.
        row = f"({', '.join('?' * len(columns))})"
        for batch in batched(zip(*columns.values(), strict=True), _ROWS_PER_INSERT):
            self._db.execute(
                f"INSERT INTO {table} ({', '.join(columns)})"
                f" VALUES {', '.join([row] * len(batch))} ON CONFLICT DO NOTHING",
                tuple(chain.from_iterable(batch)),
            )

    def take_turn_at(self, select: str, /, **parameters: object) -> None:
        """There is no other writer."""

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        try:
            self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error

    def bytes_used(self) -> int:
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))

    def close(self) -> None:
        self._db.close()

    def _execute(self, sql: str, parameters: dict[str, object]) -> sqlite3.Cursor:
        translated, lists = _for_sqlite(sql)
        for name in lists:
            parameters[name] = orjson.dumps(parameters[name]).decode()
        return self._db.execute(translated, parameters)


@cache
def _for_sqlite(sql: str) -> tuple[str, frozenset[str]]:
    translated = LIST_PARAMETER.sub(r"IN (SELECT value FROM json_each(:\1))", sql)
    return _ROW_LOCK.sub("", translated), frozenset(LIST_PARAMETER.findall(sql))
