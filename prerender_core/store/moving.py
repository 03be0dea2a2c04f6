"""Copies an embedded store into PostgreSQL, in batches that each commit.

The source does not change meanwhile and is always read in one order, so the number of rows in a
table of the destination is also where to go on from after an interruption.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from graphlib import TopologicalSorter
from pathlib import Path

import psycopg
from psycopg.sql import SQL, Identifier

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.store.clock import DATABASE_NOW
from prerender_core.store.connection import Row, StoreError, sqlite_file
from prerender_core.store.migrations import upgrade_store
from prerender_core.store.postgres import as_store_errors, connection_options

BATCH_ROWS = 2000
_MOVE_LOCK = 0x6D6F7665
_SIGNS_OF_USE = ("targets", "sitemaps", "overrides", "retired")

type Progress = Callable[[str, int, int], None]
"""Is given a table, the rows of it that have been copied, and how many it has."""


def move_to_postgres(settings: Settings, progress: Progress) -> dict[str, int]:
    """Nothing may be running on the data folder. Returns each table's number of rows."""
    file = sqlite_file(settings)
    embedded = settings.model_copy(
        update={"store": settings.store.model_copy(update={"url": None})}
    )
    upgrade_store(embedded)
    upgrade_store(settings, moving_in=True)
    try:
        with (
            as_store_errors(),
            closing(sqlite3.connect(file)) as source,
            psycopg.connect(**connection_options(settings, writable=True)) as destination,
        ):
            source.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return _Move(source, destination, progress).run(_fingerprint(file))
    except sqlite3.Error as error:
        raise OperatorError(f"cannot read {file}: {error}; restore a backup of it") from None
    except StoreError as error:
        raise OperatorError(f"PostgreSQL: {error}; fix that, and run this again to go on") from None


def _fingerprint(file: Path) -> str:
    found = file.stat()
    return f"{found.st_size} {found.st_mtime_ns}"


class _Move:
    def __init__(
        self, source: sqlite3.Connection, destination: psycopg.Connection[Row], progress: Progress
    ) -> None:
        self._source = source
        self._destination = destination
        self._progress = progress
        self._sizes: dict[str, int] = {
            table: source.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0]
            for table in self._tables_parents_first()
        }

    def run(self, fingerprint: str) -> dict[str, int]:
        db = self._destination
        if not self._is_true(f"pg_try_advisory_lock({_MOVE_LOCK})"):
            raise OperatorError("another prerender migrate is filling that database; wait for it")
        earlier = db.execute("SELECT source, finished FROM moves").fetchone()
        if earlier == (fingerprint, True):
            return self._sizes
        if earlier != (fingerprint, False):
            if earlier is None or earlier[1]:
                self._refuse_if_in_use()
            self._start_afresh(fingerprint)
        for table in self._sizes:
            self._copy(table)
        self._continue_ids()
        db.execute("ANALYZE")
        db.execute("UPDATE moves SET finished = TRUE")
        return self._sizes

    def _tables_parents_first(self) -> list[str]:
        tables = self._source.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table'"
            " AND name != 'alembic_version' AND name NOT LIKE 'sqlite_%'"
        )
        parents: dict[str, list[str]] = {table: [] for (table,) in tables}
        for child, parent in self._destination.execute(
            "SELECT conrelid::regclass::text, confrelid::regclass::text"
            " FROM pg_constraint WHERE contype = 'f'"
        ):
            if child in parents:
                parents[child].append(parent)
        return list(TopologicalSorter(parents).static_order())

    def _refuse_if_in_use(self) -> None:
        if any(self._is_true(f"EXISTS (SELECT FROM {table})") for table in _SIGNS_OF_USE):
            raise OperatorError("that database already holds an installation; name an empty one")
        if self._is_true(f"EXISTS (SELECT FROM replicas WHERE until > {DATABASE_NOW})"):
            raise OperatorError("a control plane is running on that database; stop it first")

    def _start_afresh(self, fingerprint: str) -> None:
        db, tables = self._destination, SQL(", ").join(map(Identifier, self._sizes))
        with db.transaction():
            db.execute(SQL("TRUNCATE moves, tallies, {}").format(tables))
            db.execute("INSERT INTO moves VALUES (%s, FALSE)", [fingerprint])

    def _copy(self, table: str) -> None:
        db, size = self._destination, self._sizes[table]
        [(done,)] = db.execute(SQL("SELECT count(*) FROM {}").format(Identifier(table)))
        rows = self._source.execute(f'SELECT * FROM "{table}" NOT INDEXED LIMIT -1 OFFSET {done}')
        columns = SQL(", ").join(Identifier(name) for name, *_ in rows.description)
        statement = SQL("COPY {} ({}) FROM STDIN").format(Identifier(table), columns)
        self._progress(table, done, size)
        while batch := rows.fetchmany(BATCH_ROWS):
            with db.cursor().copy(statement) as copy:
                for row in batch:
                    copy.write_row(row)
            done += len(batch)
            self._progress(table, done, size)

    def _continue_ids(self) -> None:
        db = self._destination
        for table in self._sizes:
            for (sequence,) in db.execute(
                "SELECT pg_get_serial_sequence(%(table)s::text, 'id') FROM pg_attribute"
                " WHERE attrelid = %(table)s::text::regclass AND attname = 'id'"
                " AND atttypid != 'text'::regtype",
                {"table": table},
            ):
                last = SQL("SELECT setval(%s, max(id)) FROM {}").format(Identifier(table))
                db.execute(last, [sequence])

    def _is_true(self, condition: str) -> bool:
        return self._destination.execute(f"SELECT {condition}").fetchone() == (True,)
