"""Starts sitemap walks, on command and when they are due. One runs at a time."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

import structlog

from control.cluster.singletons import Singletons
from control.ledger.disk import Disk
from control.pacing import Alarm, log_fault, repeat
from control.sitemaps import catalogue
from control.sitemaps.walk import Walk
from control.store import Store, Transaction
from prerender_core.errors import NotFoundError, OperatorError
from prerender_core.origin_client import OriginClient
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import MINUTE
from protos.admin_pb2 import SitemapProgress

log = structlog.get_logger()

PROGRESS_INTERVAL = 0.2
_WALK = "sitemap_walk"


def _configured(settings: Settings) -> list[str]:
    return [settings.served.fetchable(url) for url in settings.sitemaps.urls]


class SitemapFollower:
    def __init__(
        self, store: Store, client: OriginClient, disk: Disk, singletons: Singletons
    ) -> None:
        self._store = store
        self._client = client
        self._disk = disk
        self._singletons = singletons
        self._walks: set[asyncio.Task[None]] = set()
        self._alarm = Alarm(store.clock)
        store.settings.on_change(lambda _: self._alarm.ring())

    async def run(self) -> None:
        refreshing = partial(repeat, "sitemaps", self._alarm, self._refresh_due)
        try:
            await self._singletons.lead("sitemap_refresh", refreshing)
        finally:
            for walk in self._walks:
                walk.cancel()
            await asyncio.gather(*self._walks, return_exceptions=True)

    async def add(self, url: str, *, dry_run: bool) -> AsyncIterator[SitemapProgress]:
        url = self._store.settings.current.served.fetchable(url)
        sitemap = None
        if not dry_run:
            sitemap = await self._store.write(catalogue.follow, url, from_settings=False)
        async for progress in self._watch(*self._start(url, sitemap)):
            yield progress

    async def refresh(self, url: str, *, confirm: bool) -> AsyncIterator[SitemapProgress]:
        chosen = [await self._find(url)] if url else await self._store.read(catalogue.followed)
        if not chosen:
            raise NotFoundError("no sitemap is followed; run prerender sitemap add URL")
        started = [self._start(sitemap.url, sitemap.id, confirm=confirm) for sitemap in chosen]
        for walk, task in started:
            async for progress in self._watch(walk, task):
                yield progress

    async def remove(self, url: str) -> int:
        """Returns how many URLs that leaves unlisted."""
        sitemap = await self._find(url)
        if sitemap.url in _configured(self._store.settings.current):
            raise OperatorError(f"{sitemap.url} is in the settings; remove it from sitemaps.urls")
        return await self._unfollow(sitemap)

    async def _find(self, url: str) -> catalogue.Sitemap:
        by_url = {sitemap.url: sitemap for sitemap in await self._store.read(catalogue.followed)}
        if url not in by_url:
            url = self._store.settings.current.served.fetchable(url)
        if url not in by_url:
            raise NotFoundError(f"{url} is not followed; see prerender sitemap list")
        return by_url[url]

    async def _unfollow(self, sitemap: catalogue.Sitemap) -> int:
        async with self._singletons.alone(_WALK):
            await self._store.write(_empty, sitemap.id)
            departed = await catalogue.apply_departures(self._store, sitemap.id)
            await self._store.write(catalogue.unfollow, sitemap.id)
        log.info("sitemap_removed", url=sitemap.url, departed=departed)
        return departed

    async def _refresh_due(self) -> float:
        store, now = self._store, self._store.clock.now()
        configured = _configured(store.settings.current)
        for url in configured:
            await store.write(catalogue.follow, url, from_settings=True)
        for sitemap in await store.read(catalogue.followed):
            if sitemap.from_settings and sitemap.url not in configured:
                await self._unfollow(sitemap)
            elif sitemap.next_refresh_at <= now and not await self._is_walking():
                await asyncio.wait([self._start(sitemap.url, sitemap.id, on_command=False)[1]])
        return now + min(MINUTE, store.settings.current.sitemaps.refresh)

    async def _is_walking(self) -> bool:
        return bool(self._walks) or await self._singletons.is_running(_WALK)

    def _start(
        self, url: str, sitemap: int | None, *, confirm: bool = False, on_command: bool = True
    ) -> tuple[Walk, asyncio.Task[None]]:
        walk = Walk(self._store, self._client, self._disk, url, sitemap)
        task = asyncio.create_task(self._walk(walk, confirm=confirm, on_command=on_command))
        self._walks.add(task)
        task.add_done_callback(self._walks.discard)
        return walk, task

    async def _walk(self, walk: Walk, *, confirm: bool, on_command: bool) -> None:
        progress = walk.progress
        try:
            async with self._singletons.alone(_WALK):
                await walk.run(confirm=confirm, on_command=on_command)
        except Exception as error:  # it stays due, and is walked again
            log_fault("sitemap_walk_failed", error, url=progress.url)
            walk.fail(progress.url, f"interrupted: {error}")
        progress.done = True
        counts = ("listed", "added", "updated", "born_too_old", "deferred", "departed", "failed")
        log.info(
            "sitemap_walked",
            url=progress.url,
            dry_run=progress.HasField("cost"),
            skipped=dict(progress.skipped),
            **{name: getattr(progress, name) for name in counts},
        )

    async def _watch(self, walk: Walk, task: asyncio.Task[None]) -> AsyncIterator[SitemapProgress]:
        while not task.done():
            if not walk.progress.done:
                yield walk.progress
            await asyncio.wait([task], timeout=PROGRESS_INTERVAL)
        yield walk.progress


def _empty(tx: Transaction, sitemap: int) -> None:
    number, _ = catalogue.begin_walk(tx, sitemap, resume=False)
    catalogue.close_other_files(tx, sitemap, [], number)
