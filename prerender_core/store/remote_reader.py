"""The page reader on PostgreSQL: hot pages from memory, and the rest without blocking the loop."""

import asyncio
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor

import structlog
from psycopg_pool import AsyncConnectionPool

from prerender_core.clock import Clock
from prerender_core.freshness import Reading, Volatility
from prerender_core.settings.schema import Settings
from prerender_core.store.changes import ChangeFeed
from prerender_core.store.connection import Row, StoreError
from prerender_core.store.hot_pages import HotPages, PageId
from prerender_core.store.postgres import as_store_errors, connection_options, for_postgres
from prerender_core.store.reader import (
    READ_MARKDOWN,
    READ_PAGE,
    READ_VOLATILITY,
    reading_from,
    volatility_from,
)
from prerender_core.tasks import keep_running

log = structlog.get_logger()
# It would repeat `store_away` for every connection that it loses or cannot make.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)

LOOK_EVERY = 0.2
# Both are counted from the start of the last look that was answered.
TRUSTED_FOR = 0.9
TRUSTED_WHILE_AWAY = 30.0
# Counted in waits and not in seconds, so that a proxy that was itself frozen blames nobody.
WAITS_BEFORE_AWAY = 3
CONNECTIONS = 4


class PostgresPageReader:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._pool: AsyncConnectionPool | None = None
        self._reads: set[asyncio.Task[list[Row]]] = set()
        self._hot = HotPages(settings.store.hot_pages)
        self._feed = ChangeFeed(settings, clock)
        self._thread = ThreadPoolExecutor(1, "page-changes")
        self._confirmed_at = -math.inf
        self._forgettings = 0
        self._away = ""
        self._server: object = None
        self._following = asyncio.create_task(keep_running("page_changes", self._follow_changes))

    def read_now(self, key: str, device: str, route: str, markdown: bool = False) -> Reading | None:
        reading = self._trusted((key, device, route, markdown))
        if reading is None and self._away:
            raise StoreError(self._away)
        return reading

    async def read(
        self, key: str, device: str, route: str, markdown: bool = False, *, timeout: float
    ) -> Reading:
        page_id, forgettings = (key, device, route, markdown), self._forgettings
        try:
            asked = {"key": key, "device": device, "route": route}
            statement = READ_MARKDOWN if markdown else READ_PAGE
            [row] = await self._fetch_within(timeout, statement, asked)
        except StoreError:
            if self._away and (reading := self._trusted(page_id)):
                return reading
            raise
        reading = reading_from(row)
        # Otherwise a change may have been heard of, and acted on, while the older row travelled.
        if forgettings == self._forgettings:
            self._hot.put(page_id, reading, target_id=row[-1])
        return reading

    async def read_volatility(self, key: str, *, timeout: float) -> Volatility:
        if self._away:
            raise StoreError(self._away)
        return volatility_from(await self._fetch_within(timeout, READ_VOLATILITY, {"key": key}))

    async def close(self) -> None:
        self._following.cancel()
        await asyncio.wait([self._following])
        self._thread.submit(self._feed.close)
        self._thread.shutdown(wait=False)
        if self._pool:
            await self._pool.close(timeout=1)

    def _trusted(self, page_id: PageId) -> Reading | None:
        longest = TRUSTED_WHILE_AWAY if self._away else TRUSTED_FOR
        return self._hot.get(page_id) if time.monotonic() - self._confirmed_at < longest else None

    async def _fetch_within(
        self, timeout: float, statement: str, asked: dict[str, str]
    ) -> list[Row]:
        # Not `wait_for`: psycopg answers a cancellation by calling the server, which is the very
        # thing that is not answering.
        read = asyncio.create_task(self._fetch(statement, asked))
        self._reads.add(read)
        read.add_done_callback(self._drop)
        await asyncio.wait([read], timeout=timeout)
        if not read.done():
            read.cancel()
            raise StoreError(f"no answer within {timeout:g}s")
        return read.result()

    async def _fetch(self, statement: str, asked: dict[str, str]) -> list[Row]:
        with as_store_errors():
            async with (await self._open_pool()).connection() as db:
                cursor = await db.execute(for_postgres(statement), asked, binary=True)
                return await cursor.fetchall()

    def _drop(self, read: asyncio.Task[list[Row]]) -> None:
        self._reads.discard(read)
        if not read.cancelled():
            read.exception()

    async def _open_pool(self) -> AsyncConnectionPool:
        if self._pool is None:
            options = connection_options(self._settings)
            self._pool = AsyncConnectionPool(
                kwargs=options, min_size=1, max_size=CONNECTIONS, open=False
            )
            await self._pool.open()
        return self._pool

    async def _follow_changes(self) -> None:
        while True:
            began = time.monotonic()
            try:
                changed = await self._look()
            except StoreError as error:
                self._note_away(str(error))
            else:
                if changed is None:
                    self._hot.clear()
                else:
                    self._hot.forget(changed)
                self._forgettings += changed != []
                self._confirmed_at = began
                await self._note_reachable()
            await asyncio.sleep(began + LOOK_EVERY - time.monotonic())

    async def _look(self) -> list[int] | None:
        look = asyncio.wrap_future(self._thread.submit(self._feed.look))
        try:
            for _ in range(WAITS_BEFORE_AWAY):
                await asyncio.wait([look], timeout=LOOK_EVERY)
            if not look.done() and self._confirmed_at > -math.inf:
                self._note_away("PostgreSQL is not answering")
            return await look
        finally:
            look.cancel()

    def _note_away(self, reason: str) -> None:
        if not self._away:
            effect = (
                f"hot pages are served for {TRUSTED_WHILE_AWAY:g}s, and the rest passes through"
            )
            log.warning("store_away", reason=reason, effect=effect)
        self._away = reason

    async def _note_reachable(self) -> None:
        if self._away:
            log.info("store_reachable")
        server_before, self._server = self._server, self._feed.server
        if self._away or server_before not in (None, self._server):
            # The pool may be on a server that has gone or been replaced, and it retries slowly.
            old, self._pool, self._away = self._pool, None, ""
            if old:
                await old.close(timeout=0)
        await self._open_pool()
