"""One control plane among several."""

import asyncio
import secrets
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Self

import orjson
import structlog

from control.cluster.leases import LeasedSingletons
from control.cluster.news import News
from control.ledger import tallies
from control.pacing import Alarm, repeat
from control.schedule.dispatcher import Dispatcher
from control.schedule.fleet import Outlook
from control.store import Store, Transaction
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.store.changes import KEPT_FOR, prune_changes
from prerender_core.store.clock import DATABASE_NOW, DatabaseClock
from prerender_core.store.connection import StoreError
from prerender_core.store.postgres import APPLICATION
from prerender_core.telemetry.companion import in_background, node_name

log = structlog.get_logger()

BEAT_EVERY = 0.25
PATIENCE = 5.0

# PostgreSQL's own timeout ends a session that is idle in a transaction, but not one whose client
# froze halfway through sending a batch or reading an answer.
_EVICT_FROZEN = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :ours
      AND backend_xid IS NOT NULL AND state = 'active' AND wait_event_type = 'Client'
      AND query_start < now() - make_interval(secs => :after)
"""


class Replica:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        # A restarted container has its predecessor's host name and process id.
        self._name = f"{node_name('control')}-{secrets.token_hex(3)}"
        self._store = store
        self._fleet = dispatcher.fleet
        # Its own thread and connection, so that a heartbeat never queues behind other writes.
        self._line = Store(store.settings, store.clock, patience=PATIENCE)
        self.singletons = LeasedSingletons(self._line)
        self._news = News(self._name, store, self._line, dispatcher.waiters)
        self._is_away = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._line)
            stack.push_async_callback(self._leave)
            await self._beat()
            pruning = partial(repeat, "pruning", Alarm(SYSTEM_CLOCK), self._prune)
            for job in (
                repeat("heartbeat", Alarm(SYSTEM_CLOCK), self._beat),
                repeat("news", Alarm(SYSTEM_CLOCK), self._news.listen),
                self._news.send(),
                self.singletons.lead("pruning", pruning),
            ):
                await stack.enter_async_context(in_background(job))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.has_listened.wait(), PATIENCE)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def _beat(self) -> float:
        try:
            await self.singletons.renew()
            self._fleet.elsewhere = await self._line.write(self._report, self._fleet.outlook())
        except StoreError as error:
            if not self._is_away:
                log.warning("store_away", reason=str(error), effect="nothing is rendered meanwhile")
            self._is_away = True
        else:
            if self._is_away:
                log.info("store_reachable")
            self._is_away = False
        return SYSTEM_CLOCK.now() + BEAT_EVERY

    def _report(self, tx: Transaction, outlook: Outlook) -> list[Outlook]:
        """Returns what the other control planes report."""
        db, term = tx.db, tx.settings.control.failover_after
        if isinstance(self._store.clock, DatabaseClock):
            self._store.clock.set_by(db)
        if evicted := db.column(_EVICT_FROZEN, ours=APPLICATION, after=term):
            tx.log("frozen_sessions_ended", sessions=len(evicted))
        db.run(
            f"INSERT INTO replicas VALUES (:name, {DATABASE_NOW} + :term, :report)"
            " ON CONFLICT (name) DO UPDATE SET until = excluded.until, report = excluded.report",
            name=self._name,
            term=term,
            report=orjson.dumps(outlook._asdict()),
        )
        others = f"SELECT report FROM replicas WHERE name != :name AND until > {DATABASE_NOW}"
        return [Outlook(**orjson.loads(report)) for report in db.column(others, name=self._name)]

    async def _prune(self) -> float:
        await self._store.write(_forget_the_past)
        return SYSTEM_CLOCK.now() + KEPT_FOR / 4

    async def _leave(self) -> None:
        with suppress(StoreError):
            await self._line.write(
                lambda tx: tx.db.run("DELETE FROM replicas WHERE name = :name", name=self._name)
            )


def _forget_the_past(tx: Transaction) -> None:
    prune_changes(tx.db)
    tallies.fold(tx)
    tx.db.run(f"DELETE FROM replicas WHERE until < {DATABASE_NOW} - :kept", kept=KEPT_FOR)
