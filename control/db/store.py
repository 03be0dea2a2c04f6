"""Runs transactions off the event loop: one thread writes, and a few read."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Concatenate, Self

import structlog

from control.db import history, targets
from control.db.store_file import StoreFile
from control.db.transaction import Transaction
from control.model.target import Target
from prerender_core.clock import Clock
from prerender_core.logs import log_batch
from prerender_core.settings.live import LiveSettings
from prerender_core.store.connection import (
    ConflictError,
    Connection,
    StoreError,
    connect,
    has_wal_reset_bug,
    sqlite_file,
)
from prerender_core.tasks import Tasks

log = structlog.get_logger()

READER_THREADS = 3
CONFLICT_RETRIES = 5
CHECKPOINT_INTERVAL = 2.0
# Enough for the index of a million keys.
WRITER_CACHE_KB = 100_000


type Hook = Callable[[Transaction], None]

_fences: ContextVar[tuple[Hook, ...]] = ContextVar("fences", default=())


@contextmanager
def fenced_by(check: Hook) -> Iterator[None]:
    """Open each write from here, or from a task started here, with `check`, which may refuse."""
    before = _fences.set((*_fences.get(), check))
    try:
        yield
    finally:
        _fences.reset(before)


class Store:
    def __init__(self, settings: LiveSettings, clock: Clock, patience: float | None = None) -> None:
        self._settings = settings
        self._clock = clock
        self.on_work_due: list[Callable[[], None]] = []
        """Called after a commit that gives renderers something to do."""
        self._patience = patience
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(READER_THREADS, "store-reader")
        self._connections: dict[int, Connection] = {}
        self._tasks = Tasks()
        self._file: StoreFile | None = None

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        if self._settings.current.store.url is None:
            await self._loop.run_in_executor(self._writer, self._tune_writer)
            self._file = StoreFile(sqlite_file(self._settings.current))
            self._tasks.keep_running("checkpoints", self._keep_checkpointing)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._tasks.cancel()
        await asyncio.to_thread(self._close)

    async def write[**P, T](
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` in one transaction. It runs again if the transaction loses a race."""
        fences = _fences.get()

        def fenced(tx: Transaction) -> T:
            for check in fences:
                check(tx)
            return work(tx, *args, **kwargs)

        return await self._loop.run_in_executor(self._writer, self._retrying, fenced)

    async def read[**P, T](
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, without holding up the writer."""
        return await self._loop.run_in_executor(
            self._readers, self._transact, lambda tx: work(tx, *args, **kwargs), False
        )

    async def walk(
        self, selection: targets.Selection, work: Callable[[Transaction, list[Target]], int]
    ) -> int:
        """Run `work` on the selected rows in id order, a batch to a transaction, and add it up.

        A row may change between being found and being locked, so `work` judges it again.
        """
        total, ids = 0, [0]
        while ids := await self.read(targets.next_ids, selection, ids[-1]):
            total += await self.write(lambda tx, ids: work(tx, targets.lock(tx, ids)), ids)
        return total

    async def damage(self) -> str:
        """Say what is wrong with the SQLite file, or return "" if nothing is known to be."""
        if self._file is None:
            return ""
        return await self._loop.run_in_executor(self._readers, self._file.inspect)

    def _tune_writer(self) -> None:
        db = self._connection()
        db.run(f"PRAGMA cache_size = -{WRITER_CACHE_KB}")
        # Or a statement of many rows copies each page that it changes to a file, to undo it.
        db.run("PRAGMA temp_store = MEMORY")

    async def _keep_checkpointing(self) -> None:
        """Copy SQLite's log back, beside the writer where that is safe, to spare it the wait."""
        while True:
            await asyncio.sleep(CHECKPOINT_INTERVAL)
            thread = self._writer if has_wal_reset_bug() else self._readers
            await self._loop.run_in_executor(thread, self._checkpoint)

    def _checkpoint(self) -> None:
        # The writer meets the same fault, and reports it.
        with suppress(StoreError, sqlite3.Error):
            self._connection().rows("PRAGMA wal_checkpoint(PASSIVE)")

    def _retrying[T](self, work: Callable[[Transaction], T]) -> T:
        for _ in range(CONFLICT_RETRIES):
            try:
                return self._transact(work, writes=True)
            except ConflictError as error:
                log.debug("transaction_retried", reason=str(error))
        return self._transact(work, writes=True)

    def _transact[T](self, work: Callable[[Transaction], T], writes: bool) -> T:
        db = self._connection()
        watched = self._file.noting_damage() if self._file else nullcontext()
        with watched, db.transaction(writes=writes):
            tx = Transaction(db, self._clock.now(), self._settings.current)
            outcome = work(tx)
            history.note_events(tx)
        log_batch(tx.events)
        for callback in tx.after_commit:
            callback()
        for listener in self.on_work_due if tx.made_work_due else ():
            self._loop.call_soon_threadsafe(listener)
        return outcome

    def _connection(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = connect(
                self._settings.current, self._patience, writable=True
            )
        return self._connections[thread]

    def _close(self) -> None:
        self._readers.shutdown()
        self._writer.shutdown()
        for connection in self._connections.values():
            connection.close()
