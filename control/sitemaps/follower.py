"""Starts sitemap walks, on command and when they are due. One runs at a time."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

import structlog

from control.db import sitemaps
from control.db.sitemaps import Sitemap
from control.db.store import Store
from control.db.transaction import Transaction
from control.maintenance.disk import DiskLimit
from control.pacing import Alarm, repeat
from control.singletons import Singletons
from control.sitemaps import listing
from control.sitemaps.walk import SitemapWalk
from prerender_core.clock import Clock
from prerender_core.egress import Upstreams
from prerender_core.errors import NotFoundError, OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import MINUTE
from prerender_core.tasks import Tasks, log_fault
from protos.admin_pb2 import SitemapProgress

log = structlog.get_logger()

PROGRESS_INTERVAL = 0.2
FIRST_REPORT_WITHIN = 3.0
_WALK = "sitemap_walk"


def _configured(settings: Settings) -> list[str]:
    return [settings.served.sitemap_url(url) for url in settings.sitemaps.urls]


class SitemapFollower:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        upstreams: Upstreams,
        disk: DiskLimit,
        singletons: Singletons,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._new_walk = partial(SitemapWalk, store, settings, clock, upstreams, disk)
        self._singletons = singletons
        self._walks = Tasks()
        self._alarm = Alarm(clock, rung_by=settings)

    async def run(self) -> None:
        refreshing = partial(repeat, "sitemaps", self._alarm, self._refresh_due)
        async with self._walks:
            await self._singletons.lead("sitemap_refresh", refreshing)

    async def add(self, url: str, *, dry_run: bool) -> AsyncIterator[SitemapProgress]:
        url = self._settings.current.served.sitemap_url(url)
        sitemap = None
        if not dry_run:
            sitemap = await self._store.write(sitemaps.follow, url, from_settings=False)
        async for progress in self._watch(*self._start(url, sitemap)):
            yield progress

    async def refresh(self, url: str, *, confirm: bool) -> AsyncIterator[SitemapProgress]:
        chosen = [await self._find(url)] if url else await self._store.read(sitemaps.followed)
        if not chosen:
            raise NotFoundError("no sitemap is followed; run prerender sitemap add URL")
        started = [self._start(sitemap.url, sitemap.id, confirm=confirm) for sitemap in chosen]
        for walk, task in started:
            async for progress in self._watch(walk, task):
                yield progress

    async def remove(self, url: str, *, preview: bool) -> int:
        """Stop following a sitemap, and return how many URLs that leaves unlisted."""
        sitemap = await self._find(url)
        if sitemap.url in _configured(self._settings.current):
            raise OperatorError(f"{sitemap.url} is in the settings; remove it from sitemaps.urls")
        if preview:
            return await self._store.read(sitemaps.count_listed_by_no_other, sitemap.id)
        return await self._unfollow(sitemap)

    async def _find(self, url: str) -> Sitemap:
        by_url = {sitemap.url: sitemap for sitemap in await self._store.read(sitemaps.followed)}
        if url not in by_url:
            url = self._settings.current.served.sitemap_url(url)
        if url not in by_url:
            raise NotFoundError(f"{url} is not followed; see prerender sitemap list")
        return by_url[url]

    async def _unfollow(self, sitemap: Sitemap) -> int:
        async with self._singletons.alone(_WALK):
            await self._store.write(_empty, sitemap.id)
            departed = await listing.apply_departures(self._store, sitemap.id)
            await self._store.write(sitemaps.unfollow, sitemap.id)
        log.info("sitemap_removed", url=sitemap.url, departed=departed)
        return departed

    async def _refresh_due(self) -> float:
        store, configured = self._store, _configured(self._settings.current)
        for url in configured:
            await store.write(sitemaps.follow, url, from_settings=True)
        now = self._clock.now()  # only now, since a new one is due from when it was followed
        for sitemap in await store.read(sitemaps.followed):
            if sitemap.from_settings and sitemap.url not in configured:
                await self._unfollow(sitemap)
            elif sitemap.next_refresh_at <= now and not await self._is_walking():
                await asyncio.wait([self._start(sitemap.url, sitemap.id, on_command=False)[1]])
        return now + min(MINUTE, self._settings.current.sitemaps.refresh)

    async def _is_walking(self) -> bool:
        return bool(self._walks) or await self._singletons.is_running(_WALK)

    def _start(
        self, url: str, sitemap: int | None, *, confirm: bool = False, on_command: bool = True
    ) -> tuple[SitemapWalk, asyncio.Task[None]]:
        walk = self._new_walk(url, sitemap)
        return walk, self._walks.start(self._walk(walk, confirm=confirm, on_command=on_command))

    async def _walk(self, walk: SitemapWalk, *, confirm: bool, on_command: bool) -> None:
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

    async def _watch(
        self, walk: SitemapWalk, task: asyncio.Task[None]
    ) -> AsyncIterator[SitemapProgress]:
        """Yield a walk's progress, starting once it is known that the sitemap can be read."""
        patient_until = time.monotonic() + FIRST_REPORT_WITHIN
        while not task.done():
            has_news = walk.progress.listed or time.monotonic() >= patient_until
            if has_news and not walk.progress.done:
                yield walk.progress
            await asyncio.wait([task], timeout=PROGRESS_INTERVAL)
        yield walk.progress


def _empty(tx: Transaction, sitemap: int) -> None:
    number, _ = sitemaps.begin_walk(tx, sitemap, resume=False)
    sitemaps.close_other_files(tx, sitemap, [], number)
