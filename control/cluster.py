"""One control plane among several. The database decides everything, and they only report to it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Self

import orjson
import psycopg
import structlog

from control.checks.forwarding import CheckForwarder, CheckMessage
from control.db import cluster
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.decision import Outcome
from control.pacing import Alarm, repeat
from control.schedule.dispatcher import Dispatcher
from control.schedule.fleet import FleetState, JobEnd
from control.singletons import LeasedSingletons
from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.store.changes import KEPT_FOR
from prerender_core.store.clock import DatabaseClock
from prerender_core.store.connection import StoreError
from prerender_core.store.postgres import APPLICATION, connection_options, is_read_only
from prerender_core.tasks import Tasks
from prerender_core.telemetry.companion import node_name

log = structlog.get_logger()

BEAT_EVERY = 0.25
PATIENCE = 5.0
LONGEST_PAYLOAD = 7999
GATHER_FOR = 0.005
LISTEN_AGAIN_AFTER = 5.0
RECONNECT_AFTER = 0.5


class Replica:
    """Sends the heartbeat that keeps the time, the leases and the other planes' renderers known."""

    def __init__(
        self, store: Store, settings: LiveSettings, clock: Clock, dispatcher: Dispatcher
    ) -> None:
        # A restarted container has its predecessor's host name and process id.
        self._name = f"{node_name('control')}-{secrets.token_hex(3)}"
        self._store = store
        self._clock = clock
        self._fleet = dispatcher.fleet
        # Its own thread and connection, so that a heartbeat never queues behind other writes.
        self._own_store = Store(settings, clock, patience=PATIENCE)
        self.singletons = LeasedSingletons(self._own_store)
        self.notifications = Notifications(self._name, self._own_store, settings, dispatcher)
        store.on_work_due.append(self.notifications.tell)
        self._is_away = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._own_store)
            stack.push_async_callback(self._leave)
            await self._beat()
            tasks = await stack.enter_async_context(Tasks())
            tasks.start(repeat("replica", Alarm(SYSTEM_CLOCK), self._beat))
            tasks.start(repeat("listening", Alarm(SYSTEM_CLOCK), self.notifications.listen))
            tasks.keep_running("notifying", self.notifications.send)
            pruning = partial(repeat, "pruning", Alarm(SYSTEM_CLOCK), self._prune)
            tasks.keep_running("pruning", partial(self.singletons.lead, "pruning", pruning))
            with suppress(TimeoutError):
                await asyncio.wait_for(self.notifications.has_listened.wait(), PATIENCE)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def _beat(self) -> float:
        try:
            await self.singletons.renew()
            self._fleet.elsewhere = await self._own_store.write(self._report, self._fleet.here())
        except StoreError as error:
            if not self._is_away:
                log.warning("store_away", reason=str(error), effect="nothing is rendered meanwhile")
            self._is_away = True
        else:
            if self._is_away:
                log.info("store_reachable")
            self._is_away = False
        return SYSTEM_CLOCK.now() + BEAT_EVERY

    def _report(self, tx: Transaction, here: FleetState) -> list[FleetState]:
        if isinstance(self._clock, DatabaseClock):
            cluster.set_clock(tx, self._clock)
        cluster.end_frozen_sessions(tx, APPLICATION)
        others = cluster.exchange_reports(tx, self._name, orjson.dumps(here._asdict()))
        return [FleetState(**orjson.loads(report)) for report in others]

    async def _prune(self) -> float:
        await self._store.write(cluster.prune, KEPT_FOR)
        return SYSTEM_CLOCK.now() + KEPT_FOR / 4

    async def _leave(self) -> None:
        with suppress(StoreError):
            await self._own_store.write(cluster.leave, self._name)


class Notifications:
    """Tells the other planes at once of due work, ended jobs and checks. A message may be lost."""

    def __init__(
        self, name: str, store: Store, settings: LiveSettings, dispatcher: Dispatcher
    ) -> None:
        self.has_listened = asyncio.Event()
        self._name = name
        self._store = store
        self._settings = settings
        self._waiters = dispatcher.waiters
        self._work_due = dispatcher.work_due
        self._untold: set[tuple[str, tuple[object, ...] | None]] = set()
        self._hear_check: Callable[[CheckMessage], None] = lambda _: None
        self._has_untold = asyncio.Event()
        self._waiters.on_end.append(self.tell)

    def tell(self, end: JobEnd | None = None) -> None:
        """Pass on how a job ended or, with no argument, that work is due."""
        self._queue(cluster.JOBS, end and tuple(end))

    def carry(self, checks: CheckForwarder) -> None:
        checks.tell_others, self._hear_check = partial(self._queue, cluster.CHECKS), checks.hear

    async def send(self) -> None:
        while await self._has_untold.wait():
            self._has_untold.clear()
            untold, self._untold = self._untold, set()
            texts = ((channel, orjson.dumps([self._name, fields])) for channel, fields in untold)
            fitting = [(it, text.decode()) for it, text in texts if len(text) <= LONGEST_PAYLOAD]
            with suppress(StoreError):
                await self._store.write(cluster.notify, fitting)
            await asyncio.sleep(GATHER_FOR)

    async def listen(self) -> float:
        """Listen until the connection breaks or turns read-only, and return when to try again."""
        options = connection_options(self._settings.current, writable=True)
        with suppress(psycopg.Error):  # the heartbeat tells of it
            async with await psycopg.AsyncConnection.connect(**options) as connection:
                while not is_read_only(connection):
                    await connection.execute(cluster.LISTEN)  # its answer tells of a failover
                    self.has_listened.set()
                    async for notice in connection.notifies(timeout=LISTEN_AGAIN_AFTER):
                        self._hear(notice.channel, *orjson.loads(notice.payload))
        return SYSTEM_CLOCK.now() + RECONNECT_AFTER

    def _queue(self, channel: str, fields: tuple[object, ...] | None) -> None:
        self._untold.add((channel, fields))
        self._has_untold.set()

    def _hear(self, channel: str, sender: str, fields: list[object] | None) -> None:
        if sender == self._name:
            return
        if channel == cluster.CHECKS:
            self._hear_check(tuple(fields or ()))
        elif fields is None:
            self._work_due.ring()
        else:
            end = JobEnd._make(fields)
            self._waiters.hear(end._replace(outcome=Outcome(end.outcome)))
