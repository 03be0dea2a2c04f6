"""Entries in a SQLite file that one node's workers share.

The event loop has a connection that never waits, syncs or checkpoints, so the usual write is
visible to every worker before the response is sent. Whatever would have to wait goes to a thread.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import orjson

from prerender_core.clock import Clock
from prerender_core.negative import node_sql
from prerender_core.negative.store import EntryWrite, FoundEntry, StoreLimits, fingerprint
from prerender_core.store.connection import has_wal_reset_bug, is_damage
from prerender_core.tasks import Tasks

type Work[T] = Callable[[sqlite3.Connection], T]

_LONG_LOG_BYTES = 16 << 20
_PRAGMAS = f"""
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = {_LONG_LOG_BYTES};
"""
_LOCK_WAIT_SECONDS = 2
_TIDY_SECONDS = 1
_LONG_LOG_PAGES = 4096


class NodeStore:
    def __init__(self, file: Path, clock: Clock) -> None:
        self._file = file
        self._clock = clock
        self._thread = ThreadPoolExecutor(1, "negative-store")
        self._loop_db: sqlite3.Connection | None = None
        self._thread_db: sqlite3.Connection | None = None
        self._tasks = Tasks()
        self._tasks.keep_running("negative_tidy", self._keep_tidy)

    def find_now(self, key: str, device: str) -> FoundEntry | None:
        if self._loop_db is not None:
            with suppress(sqlite3.Error):
                return self._find(self._loop_db, key, device)
        return None

    async def find(self, key: str, device: str) -> FoundEntry:
        return await self._run(lambda db: self._find(db, key, device))

    async def put(self, write: EntryWrite, limits: StoreLimits) -> bool:
        url = fingerprint(write.key.encode())
        return await self._run(lambda db: _write(db, node_sql.put, url, write, limits))

    async def claim_recheck(self, key: str, seconds: float) -> bool:
        url, now = fingerprint(key.encode()), self._clock.now()
        return await self._run(lambda db: _write(db, node_sql.claim, url, now, now + seconds))

    async def drop(self, keys: Collection[str]) -> None:
        urls = orjson.dumps([fingerprint(key.encode()) for key in keys]).decode()

        def drop(db: sqlite3.Connection) -> None:
            # Nearly every live URL has no row, and finding that out takes no lock.
            if node_sql.has_any(db, urls):
                _write(db, node_sql.drop, urls)

        await self._run(drop)

    async def close(self) -> None:
        await self._tasks.cancel()
        await asyncio.to_thread(self._close)

    def _find(self, db: sqlite3.Connection, key: str, device: str) -> FoundEntry:
        url = fingerprint(key.encode())
        found = node_sql.find(db, url, device)
        return found or _write(db, node_sql.lease, url, device, self._clock.now())

    async def _run[T](self, work: Work[T]) -> T:
        if self._loop_db is not None:
            with suppress(sqlite3.Error):
                return work(self._loop_db)
        return await self._in_thread(work)

    async def _in_thread[T](self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._run_in_thread, work))

    def _run_in_thread[T](self, work: Work[T]) -> T:
        if self._thread_db is None:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._thread_db = self._connect()
        db = self._thread_db
        try:
            if self._loop_db is None:
                self._prepare(db)
            return work(db)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        # It is only a cache. Emptying it in place keeps every worker on the same file.
        db.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, True)
        try:
            db.execute("VACUUM")
        finally:
            db.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, False)
        self._prepare(db)
        return work(db)

    def _prepare(self, db: sqlite3.Connection) -> None:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_PRAGMAS}")
        _write(db, node_sql.create_schema)
        if self._loop_db is None:
            loop_db = self._connect()
            loop_db.executescript(f"PRAGMA synchronous = OFF; {_PRAGMAS} PRAGMA busy_timeout = 0;")
            self._loop_db = loop_db

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._file, timeout=_LOCK_WAIT_SECONDS, autocommit=True, check_same_thread=False
        )

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            # Requests meet the same fault, and the breaker reports it.
            with suppress(sqlite3.Error, OSError):
                while await self._in_thread(self._reclaim_some):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)  # lets other workers take the lock
                await self._in_thread(self._checkpoint)

    def _reclaim_some(self, db: sqlite3.Connection) -> bool:
        now = self._clock.now()
        due = node_sql.has_due(db, now)
        if due:
            _write(db, node_sql.reclaim_some, now)
        return due

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        if not has_wal_reset_bug():
            [(_, pages, _)] = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            if pages > _LONG_LOG_PAGES:
                # Under constant writes the log starts afresh only if writers wait for its tail.
                db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        elif Path(f"{self._file}-wal").stat().st_size > _LONG_LOG_BYTES:
            # Every worker's writes must wait, so it is done seldom. RESTART would not do,
            # because it goes ahead without the write lock if it cannot have it.
            with closing(self._connect()) as write_lock:
                write_lock.execute("BEGIN IMMEDIATE")
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        for db in (self._loop_db, self._thread_db):
            if db is not None:
                db.close()


def _write[T, *Ts](
    db: sqlite3.Connection, change: Callable[[sqlite3.Connection, *Ts], T], *arguments: *Ts
) -> T:
    db.execute("BEGIN IMMEDIATE")
    try:
        result = change(db, *arguments)
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
    return result
