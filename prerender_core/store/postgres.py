"""PostgreSQL behind the store's two interfaces: the connection and the page reader."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import psycopg
from psycopg_pool import AsyncConnectionPool

from prerender_core.freshness import Reading
from prerender_core.store.connection import (
    LIST_PARAMETER,
    ConflictError,
    Connection,
    Parameters,
    Row,
    StoreError,
)
from prerender_core.store.reader import READ_PAGE, reading_from

CONNECT_TIMEOUT = 5


@cache
def for_postgres(sql: str) -> str:
    sql = LIST_PARAMETER.sub(r"= ANY(:\1)", sql.replace("%", "%%").replace("?", "%s"))
    return re.sub(r":(\w+)", r"%(\1)s", sql)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


class PostgresConnection(Connection):
    def __init__(self, url: str) -> None:
        self._url = url
        self._db = self._connect()

    def _connect(self) -> psycopg.Connection:
        try:
            return psycopg.connect(self._url, autocommit=True, connect_timeout=CONNECT_TIMEOUT)
        except psycopg.ProgrammingError:  # its message quotes the URL, password and all
            raise StoreError("store.url is not a valid PostgreSQL URL") from None
        except psycopg.Error as error:
            raise StoreError(_first_line(error)) from error

    def rows(self, sql: str, /, **parameters: object) -> list[Row]:
        return self._db.execute(for_postgres(sql), parameters).fetchall()

    def run(self, sql: str, /, **parameters: object) -> int:
        return self._db.execute(for_postgres(sql), parameters).rowcount

    def run_many(self, sql: str, batch: Sequence[Parameters | Row], /) -> None:
        if batch:
            self._db.cursor().executemany(for_postgres(sql), batch)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        if self._db.closed:
            self._db = self._connect()
        try:
            self._db.isolation_level = None if writes else psycopg.IsolationLevel.REPEATABLE_READ
            with self._db.transaction():
                yield
        except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure) as error:
            raise ConflictError(_first_line(error)) from error
        except psycopg.Error as error:
            raise StoreError(_first_line(error)) from error

    def bytes_used(self) -> int:
        return int(self.value("SELECT pg_database_size(current_database())"))

    def close(self) -> None:
        self._db.close()


class PostgresPageReader:
    def __init__(self, url: str) -> None:
        self._pool = AsyncConnectionPool(
            url,
            min_size=1,
            max_size=8,
            open=False,
            kwargs={"autocommit": True, "connect_timeout": CONNECT_TIMEOUT},
        )
        self._reads: set[asyncio.Task[Row | None]] = set()

    def read_now(self, key: str, device: str, route: str) -> Reading | None:
        return None

    async def read(self, key: str, device: str, route: str, *, timeout: float) -> Reading:
        # Waited for rather than cancelled: psycopg answers a cancellation by calling the server,
        # which is the very thing that is not answering.
        read = asyncio.create_task(self._fetch({"key": key, "device": device, "route": route}))
        self._reads.add(read)
        read.add_done_callback(self._forget)
        await asyncio.wait([read], timeout=timeout)
        if not read.done():
            read.cancel()
            raise StoreError(f"no answer within {timeout:g}s")
        try:
            return reading_from(read.result())
        except psycopg.Error as error:
            raise StoreError(_first_line(error)) from error

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    async def _fetch(self, parameters: Parameters) -> Row | None:
        if self._pool.closed:
            await self._pool.open()
        async with self._pool.connection() as db:
            cursor = await db.execute(for_postgres(READ_PAGE), parameters, binary=True)
            return await cursor.fetchone()

    def _forget(self, read: asyncio.Task[Row | None]) -> None:
        self._reads.discard(read)
        if not read.cancelled():
            read.exception()
