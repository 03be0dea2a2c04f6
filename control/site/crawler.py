"""Starts, runs and removes crawls. All that a crawl knows is in the store, so it outlives us."""

import asyncio
import time
from collections.abc import AsyncIterator

from control.db import crawls, dispatch
from control.db.store import Store
from control.db.transaction import Transaction
from control.maintenance.disk import DiskLimit
from control.model.crawling import Crawl
from control.model.timestamps import moment_of, timestamp
from control.pacing import Alarm, YieldBudget, repeat
from control.site import frontier
from control.sitemaps.robots import Robots
from prerender_core.clock import Clock
from prerender_core.errors import NotFoundError, OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.urls import InvalidUrlError
from protos.site_pb2 import CrawlProgress

IDLE_INTERVAL = 2.0
SHORTEST_POLL = 0.1
# The wait after a look at the store, as a multiple of how long that took.
POLL_PER_DURATION = 10


class LinkCrawler:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        robots: Robots,
        disk: DiskLimit,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._robots = robots
        self._disk = disk
        self._alarm = Alarm(clock)

    async def run(self) -> None:
        await repeat("crawls", self._alarm, self._round)

    async def crawl(self, first: Location, asked: CrawlProgress) -> AsyncIterator[CrawlProgress]:
        """Start a crawl, or join the same one, and report on it until it is done."""
        if not await self._robots.allows(first):
            raise OperatorError(f"robots.txt disallows {first.key}, or the origin did not send it")
        await self._store.write(_begin_or_join, first, asked)
        self._alarm.ring()
        while True:
            began = time.monotonic()
            progress = await self._store.read(_progress_of, first.key)
            yield progress
            if progress.done:
                return
            await _pause_after(began)

    async def remove(self, url: str) -> int:
        """Forget a crawl, and return how many pages that leaves unlisted."""
        crawl = await self._store.write(_stop, url)
        unlisted = await self._release_outdated(crawl)
        await self._store.write(crawls.delete, crawl)
        return unlisted

    async def _round(self) -> float:
        while True:
            began, every = time.monotonic(), await self._store.read(crawls.every)
            if any([await self._advance(crawl) for crawl in every]):
                continue
            if all(crawl.progress.done for crawl in every):
                return self._clock.now() + IDLE_INTERVAL
            await _pause_after(began)

    async def _advance(self, crawl: Crawl) -> bool:
        """Do the next thing that a crawl needs, and tell whether there was any."""
        store, progress = self._store, crawl.progress
        step = await store.read(frontier.read_step, crawl)
        if step.pages:
            disallowed, admitting = await self._disallowed(step), not self._disk.full
            await store.write(frontier.write_step, step, disallowed, admitting=admitting)
        elif not progress.done:
            if await store.read(crawls.count_waiting, crawl):
                return False
            # A walk that lost half the site has more likely met a bad deploy than a smaller site.
            if await store.read(crawls.count_outdated, crawl) <= progress.found:
                await self._release_outdated(crawl)
            await store.write(_end_walk, crawl)
        else:
            again_at = moment_of(progress.finished_at) + self._settings.current.sitemaps.refresh
            if not progress.follow or self._clock.now() < again_at:
                return False
            await store.write(_walk_again, crawl)
        return True

    async def _disallowed(self, step: frontier.CrawlStep) -> set[str]:
        budget, disallowed = YieldBudget(self._settings.current.control.yield_budget), set()
        for page in step.pages:
            for key, location in page.links.items():
                if not await self._robots.allows(location):
                    disallowed.add(key)
                await budget.spend()
        return disallowed

    async def _release_outdated(self, crawl: Crawl) -> int:
        unlisted = 0
        while (more := await self._store.write(frontier.release_outdated, crawl)) is not None:
            unlisted += more
        return unlisted


def list_crawls(tx: Transaction) -> list[CrawlProgress]:
    return [_as_it_stands(tx, crawl) for crawl in crawls.every(tx)]


def _progress_of(tx: Transaction, url: str) -> CrawlProgress:
    if (crawl := crawls.find(tx, url)) is None or not crawl.progress.found:
        raise NotFoundError("the crawl was removed meanwhile")
    return _as_it_stands(tx, crawl)


def _as_it_stands(tx: Transaction, crawl: Crawl) -> CrawlProgress:
    progress = crawl.progress
    progress.waiting = crawls.count_waiting(tx, crawl)
    if not progress.done and dispatch.is_paused(tx):
        progress.problem = "rendering is paused, so the crawl waits; run prerender resume"
    return progress


def _begin_or_join(tx: Transaction, first: Location, asked: CrawlProgress) -> None:
    crawl = crawls.lock(tx, first.key)
    if not crawl or crawl.progress.done or _limits(crawl.progress) != _limits(asked):
        frontier.begin(tx, first, asked)


def _limits(progress: CrawlProgress) -> tuple[int, int, bool]:
    return progress.max_depth, progress.max_pages, progress.follow


def _end_walk(tx: Transaction, crawl: Crawl) -> None:
    if current := crawls.lock_unchanged(tx, crawl):
        progress = current.progress
        progress.MergeFrom(CrawlProgress(done=True, finished_at=timestamp(tx.now)))
        crawls.save(tx, current)
        counts = {name: getattr(progress, name) for name in ("found", "added", "failed")}
        tx.log("crawl_finished", url=progress.url, skipped=dict(progress.skipped), **counts)


def _walk_again(tx: Transaction, crawl: Crawl) -> None:
    if not (current := crawls.lock_unchanged(tx, crawl)):
        return
    progress = current.progress
    try:
        first = tx.settings.served.locate(progress.url)
    except InvalidUrlError:
        first = None
    if first and first.is_page and first.key == progress.url:
        frontier.begin(tx, first, progress)
    else:
        progress.follow, progress.problem = False, "the settings no longer prerender its first page"
        crawls.save(tx, current)


def _stop(tx: Transaction, url: str) -> Crawl:
    """Begin a walk that reaches nothing, which outdates every URL of the crawl."""
    if not crawls.lock(tx, url):
        raise NotFoundError(f"no crawl starts from {url}; `prerender crawl` lists them")
    return crawls.begin_walk(tx, CrawlProgress(url=url, done=True))


async def _pause_after(began: float) -> None:
    wait = POLL_PER_DURATION * (time.monotonic() - began)
    await asyncio.sleep(min(max(SHORTEST_POLL, wait), IDLE_INTERVAL))
