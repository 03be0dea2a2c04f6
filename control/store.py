"""Transactions, run off the event loop: one thread writes and a few read."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Concatenate, Self

import structlog

from control.pacing import Alarm
from prerender_core.clock import Clock
from prerender_core.logs import log_batch
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import ConflictError, Connection, StoreError, connect

log = structlog.get_logger()

READER_THREADS = 3
CONFLICT_RETRIES = 5
CHECKPOINT_INTERVAL = 2.0
# Enough for the index of a million keys.
WRITER_CACHE_KB = 100_000
# A walk over many rows writes this many at a time, so that claims and results get their turn.
BATCH_ROWS = 250


@dataclass
class Transaction:
    """One connection, one moment and one set of settings, for one decision."""

    db: Connection
    now: float
    settings: Settings
    made_work_due: bool = False
    events: list[tuple[str, dict[str, object]]] = field(default_factory=list)

    def log(self, event: str, **fields: object) -> None:
        """Logged once the transaction has committed, so that the log never tells of a rollback."""
        self.events.append((event, fields))


type Hook = Callable[[Transaction], None]

_fences: ContextVar[tuple[Hook, ...]] = ContextVar("fences", default=())


@contextmanager
def fenced_by(check: Hook) -> Iterator[None]:
    """Each write from here, or from a task started here, opens with `check`, which may refuse."""
    before = _fences.set((*_fences.get(), check))
    try:
        yield
    finally:
        _fences.reset(before)


class Store:
    def __init__(self, settings: LiveSettings, clock: Clock, patience: float | None = None) -> None:
        self.settings = settings
        self.clock = clock
        self.work_due = Alarm(clock)
        self.on_work_due: list[Callable[[], None]] = [self.work_due.ring]
        """Called after a commit that gives renderers something to do."""
        self.before_commit: list[Hook] = []
        """Run at the end of every transaction that has events."""
        self._patience = patience
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(READER_THREADS, "store-reader")
        self._connections: dict[int, Connection] = {}
        self._checkpoints: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        if self.settings.current.store.url is None:
            await self._loop.run_in_executor(self._writer, self._tune_writer)
            self._checkpoints = asyncio.create_task(self._keep_checkpointing())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._checkpoints:
            self._checkpoints.cancel()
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

    def _tune_writer(self) -> None:
        db = self._connection()
        db.run(f"PRAGMA cache_size = -{WRITER_CACHE_KB}")
        # Or a statement of many rows copies each page that it changes to a file, to undo it.
        db.run("PRAGMA temp_store = MEMORY")

    async def _keep_checkpointing(self) -> None:
        """Copy SQLite's log back beside the writer, which would otherwise wait for the disk."""
        while True:
            await asyncio.sleep(CHECKPOINT_INTERVAL)
            await self._loop.run_in_executor(self._readers, self._checkpoint)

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
        with db.transaction(writes=writes):
            tx = Transaction(db, self.clock.now(), self.settings.current)
            outcome = work(tx)
            for hook in self.before_commit if tx.events else ():
                hook(tx)
        log_batch(tx.events)
        for listener in self.on_work_due if tx.made_work_due else ():
            self._loop.call_soon_threadsafe(listener)
        return outcome

    def _connection(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = connect(self.settings.current, self._patience)
        return self._connections[thread]

    def _close(self) -> None:
        self._readers.shutdown()
        self._writer.shutdown()
        for connection in self._connections.values():
            connection.close()
