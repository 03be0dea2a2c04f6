"""What the other control planes should hear at once. It is only for speed, and may be lost."""

import asyncio
from contextlib import suppress

import orjson
import psycopg

from control.results.decision import Outcome
from control.schedule.waiters import Ending, Waiters
from control.store import Store, Transaction
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.store.connection import StoreError
from prerender_core.store.postgres import connection_options

CHANNEL = "prerender"
LONGEST_PAYLOAD = 7999
GATHER_FOR = 0.02
RECONNECT_AFTER = 0.5


class News:
    def __init__(self, name: str, store: Store, line: Store, waiters: Waiters) -> None:
        self.has_listened = asyncio.Event()
        self._name = name
        self._store = store
        self._line = line
        self._waiters = waiters
        self._untold: set[Ending | None] = set()
        """None says that work is due."""
        self._has_untold = asyncio.Event()
        waiters.on_ending.append(self._tell)
        store.on_work_due.append(lambda: self._tell(None))

    async def send(self) -> None:
        while await self._has_untold.wait():
            self._has_untold.clear()
            untold, self._untold = self._untold, set()
            payloads = (orjson.dumps([self._name, ending and tuple(ending)]) for ending in untold)
            with suppress(StoreError):
                fitting = [text.decode() for text in payloads if len(text) <= LONGEST_PAYLOAD]
                await self._line.write(_notify, fitting)
            await asyncio.sleep(GATHER_FOR)

    async def listen(self) -> float:
        """Until the connection breaks. Returns when to try again."""
        options = connection_options(self._store.settings.current)
        with suppress(psycopg.Error):  # the heartbeat tells of it
            async with await psycopg.AsyncConnection.connect(**options) as db:
                await db.execute(f"LISTEN {CHANNEL}")
                self.has_listened.set()
                async for notice in db.notifies():
                    self._hear(*orjson.loads(notice.payload))
        return SYSTEM_CLOCK.now() + RECONNECT_AFTER

    def _tell(self, ending: Ending | None) -> None:
        self._untold.add(ending)
        self._has_untold.set()

    def _hear(self, sender: str, fields: list[object] | None) -> None:
        if sender == self._name:
            return
        if fields is None:
            self._store.work_due.ring()
        else:
            ending = Ending._make(fields)
            self._waiters.hear(ending._replace(outcome=Outcome(ending.outcome)))


def _notify(tx: Transaction, payloads: list[str]) -> None:
    query = "SELECT pg_notify(:channel, payload) FROM unnest(CAST(:payloads AS text[])) AS payload"
    tx.db.run(query, channel=CHANNEL, payloads=payloads)
