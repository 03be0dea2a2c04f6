"""The store's connection, on PostgreSQL. It outlives a restarted, frozen or replaced server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import orjson
import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from prerender_core.settings.schema import Settings
from prerender_core.store.connection import (
    LIST_PARAMETER,
    Columns,
    ConflictError,
    Connection,
    Parameters,
    Row,
    StoreError,
)

APPLICATION = "prerender"
STATEMENT_TIMEOUT = 60.0

# The URL may set any of these. Together they notice within 10 s that the server's machine is gone.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_PRIMARY = ("read-write", "primary")
# What another transaction can cause by getting there first.
_RACES = (
    errors.DeadlockDetected,
    errors.SerializationFailure,
    errors.ForeignKeyViolation,
    errors.UniqueViolation,
)


@cache
def for_postgres(sql: str) -> str:
    sql = LIST_PARAMETER.sub(r"= ANY(:\1)", sql.replace("%", "%%").replace("?", "%s"))
    return re.sub(r":(\w+)", r"%(\1)s", sql)


def connection_options(settings: Settings, *, writable: bool = False) -> dict[str, Any]:
    assert settings.store.url is not None
    try:
        given = conninfo_to_dict(settings.store.url.get_secret_value())
    except psycopg.ProgrammingError:  # its message quotes the URL, password and all
        raise StoreError("store.url is not a valid PostgreSQL URL") from None
    if writable:
        given["target_session_attrs"] = "read-write"
    return {**_DEFAULTS, **given, "application_name": APPLICATION, "autocommit": True}


def is_read_only(db: psycopg.BaseConnection[Any]) -> bool:
    """Say whether the server has told this session that it takes no writes, as 14 and later do."""
    reported = ("in_hot_standby", "default_transaction_read_only")
    return "on" in map(db.info.parameter_status, reported)


@contextmanager
def as_store_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        kind = ConflictError if isinstance(error, _RACES) else StoreError
        raise kind(str(error).partition("\n")[0] or type(error).__name__) from error


class _Impatient(psycopg.Connection[Row]):
    """A frozen server's machine still answers keepalives, so only a deadline frees the thread."""

    patience = STATEMENT_TIMEOUT

    def wait[T](self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, self.patience)
        except errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"no answer within {self.patience:g}s") from None


class PostgresConnection(Connection):
    def __init__(
        self, settings: Settings, patience: float | None = None, *, writable: bool = False
    ) -> None:
        self._options = connection_options(settings, writable=writable)
        self._follows_primary = self._options.get("target_session_attrs") in _PRIMARY
        self._patience = patience or STATEMENT_TIMEOUT
        self._session = (
            f"SET statement_timeout = {self._patience * 1000:.0f};"
            " SET idle_in_transaction_session_timeout"
            f" = {settings.control.failover_after * 1000:.0f};"
            " SET jit = off"
        )
        with as_store_errors():
            self._db = self._connect()

    def rows(self, sql: str, /, **parameters: object) -> list[Row]:
        return self._db.execute(for_postgres(sql), parameters).fetchall()

    def run(self, sql: str, /, **parameters: object) -> int:
        return self._db.execute(for_postgres(sql), parameters).rowcount

    def run_many(self, sql: str, batch: Sequence[Parameters | Row], /) -> None:
        if batch:
            self._db.cursor().executemany(for_postgres(sql), batch)

    def insert_new(self, table: str, columns: Columns, /) -> None:
        # As one JSON text, because the driver takes longer over each parameter than the server.
        names = ", ".join(columns)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        self.run(
            f"INSERT INTO {table} ({names}) SELECT {names}"
            f" FROM json_populate_recordset(CAST(NULL AS {table}), CAST(:rows AS json))"
            " ON CONFLICT DO NOTHING",
            rows=orjson.dumps(rows).decode(),
        )

    def take_turn_at(self, select: str, /, **parameters: object) -> None:
        self.run(f"{select} FOR NO KEY UPDATE", **parameters)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        with as_store_errors():
            self._begin("READ COMMITTED" if writes else "REPEATABLE READ")
            try:
                yield
            except BaseException as error:
                with suppress(psycopg.Error):
                    self._db.rollback()
                if isinstance(error, errors.ReadOnlySqlTransaction):
                    self._db.close()  # PostgreSQL 13 gives no other sign of a failover
                raise
            self._db.commit()

    def bytes_used(self) -> int:
        return int(self.value("SELECT pg_database_size(current_database())"))

    def close(self) -> None:
        self._db.close()

    def _begin(self, isolation: str) -> None:
        begin = f"BEGIN ISOLATION LEVEL {isolation}"
        with suppress(psycopg.Error):
            self._db.execute(begin)
            if not (self._follows_primary and is_read_only(self._db)):
                return
        # The server went away since the last transaction, or another has taken its place.
        self._db.close()
        self._db = self._connect()
        self._db.execute(begin)

    def _connect(self) -> _Impatient:
        db = _Impatient.connect(**self._options)
        if db.info.encoding == "ascii":  # the driver would return bytes in place of text
            db.close()
            raise StoreError(
                "the database's encoding is SQL_ASCII;"
                " make one with CREATE DATABASE prerender ENCODING 'UTF8' TEMPLATE template0"
            )
        db.patience = self._patience
        db.execute(self._session)
        return db
