"""One pass over a sitemap and its children."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urljoin

import structlog

from control.db import lanes, sitemaps
from control.db.sitemaps import SitemapFile
from control.db.store import Store
from control.db.transaction import BATCH_ROWS
from control.maintenance.admissions import admit_deferred
from control.maintenance.disk import DiskLimit, mean_page_bytes
from control.model.admission import Listing
from control.pacing import YieldBudget
from control.sitemaps import listing
from control.sitemaps.dates import read_changefreq, read_lastmod
from control.sitemaps.download import Download, SitemapError, download
from control.sitemaps.parser import Entry, parse
from control.sitemaps.robots import means_no_rules, read_robots
from prerender_core.clock import Clock
from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import HOUR
from prerender_core.sites import ForeignUrlError, Sites
from prerender_core.urls import parse_url
from protos.admin_pb2 import SitemapCost, SitemapProgress

log = structlog.get_logger()

ENTRIES_PER_COMMIT = 8 * BATCH_ROWS
MAX_FILES = 50_000
MAX_DEPTH = 5
ERRORS_SHOWN = 20
RETRY_FAILED_AFTER = HOUR

type Trail = tuple[str, ...]
"""A file's URL, after those of the files that led to it."""


@dataclass
class _Contents:
    """What a file holds besides pages."""

    children: dict[str, None] = field(default_factory=dict)
    is_feed: bool = False


class SitemapWalk:
    """Reads a sitemap and its children. With no `sitemap` id, it is a dry run."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        upstreams: Upstreams,
        disk: DiskLimit,
        url: str,
        sitemap: int | None,
    ) -> None:
        self._live = settings
        self._clock = clock
        self.progress = SitemapProgress(url=url, files_found=1)
        self._store = store
        self._upstreams = upstreams
        self._disk = disk
        self._sitemap = sitemap
        self._budget = YieldBudget(self._settings.control.yield_budget)
        root = url + "robots.txt" if parse_url(url).target == "/" else url
        self._found = {root}
        self._queue: deque[Trail] = deque([(root,)])
        # A dry run stores no rows, so only this tells it that a URL has come up before.
        self._counted: set[int] = set()

    @property
    def _settings(self) -> Settings:
        return self._live.current

    async def run(self, *, confirm: bool, on_command: bool) -> None:
        store, sitemap, progress = self._store, self._sitemap, self.progress
        number = 0
        if sitemap:
            # An operator who asks wants every file as it is now.
            number, counts = await store.write(sitemaps.begin_walk, sitemap, resume=not on_command)
            progress.MergeFromString(counts)
        while self._queue:
            await self._visit(self._queue.popleft(), number)
        if sitemap is None:
            await self._estimate()
            return
        await store.write(sitemaps.close_other_files, sitemap, list(self._found), number)
        await self._settle_departures(sitemap, confirm=confirm)
        if (cap := self._settings.sitemaps.max_admissions) and not self._disk.full:
            # Retrying a failed file is not another refresh, and does not get the cap again.
            if await store.write(sitemaps.take_admissions, sitemap, always=on_command):
                await admit_deferred(store, cap)
            progress.deferred = await store.read(lanes.count_deferred)
        again_after = self._settings.sitemaps.refresh
        if progress.failed:
            again_after = min(again_after, RETRY_FAILED_AFTER)
        await store.write(sitemaps.end_walk, sitemap, progress.SerializeToString(), again_after)

    def fail(self, url: str, cause: object) -> None:
        log.warning("sitemap_failed", url=url, reason=str(cause))
        self.progress.failed += 1
        if len(self.progress.errors) < ERRORS_SHOWN:
            self.progress.errors.append(f"{url}: {cause}")

    async def _visit(self, trail: Trail, number: int) -> None:
        url, file, progress = trail[-1], SitemapFile(), self.progress
        if self._sitemap:
            file = await self._store.write(sitemaps.open_file, self._sitemap, url, number)
        if file.done:
            progress.listed += file.entries
            children = file.children.splitlines()
        else:
            children = await self._fetch(url, file)
        progress.files_read += 1
        for child in children:
            self._enqueue((*trail, child))
            await self._budget.spend()

    async def _fetch(self, url: str, file: SitemapFile) -> list[str]:
        """Read a file and return its children. One that is unchanged or fails keeps its own."""
        served, contents = self._settings.served, _Contents()
        try:
            fetched = await download(self._upstreams, served, url, file.etag, file.last_modified)
            if fetched is None:
                self.progress.listed += file.entries
            else:
                file = await self._read(url, fetched, file, contents)
        except SitemapError as error:
            if _is_robots(url) and means_no_rules(error.status):
                # A firewall's 403 does not say that the sitemaps which it named have gone.
                known = [] if error.status in (404, 410) else file.children.splitlines()
                return known or [urljoin(url, "/sitemap.xml")]
            self.fail(url, error)  # what came before the fault is still good
            return [*contents.children, *file.children.splitlines()]
        if self._sitemap:
            await self._store.write(sitemaps.move_cursor, self._sitemap, file, self._counts())
        return file.children.splitlines()

    async def _read(
        self, url: str, fetched: Download, file: SitemapFile, contents: _Contents
    ) -> SitemapFile:
        """Record a file's entries, and return the file as it now stands."""
        served, listed_before = self._settings.served, self.progress.listed
        await self._record_all(self._batches(url, fetched, contents), file)
        file = file._replace(
            etag=fetched.etag,
            last_modified=fetched.last_modified,
            children="\n".join(contents.children),
            entries=self.progress.listed - listed_before,
            is_feed=contents.is_feed,
        )
        if self._sitemap:
            await self._store.write(sitemaps.complete_file, file, read_under=served)
        return file

    def _counts(self) -> bytes:
        """Return the counts that a walk which resumes from here could not work out again."""
        progress = self.progress
        return SitemapProgress(
            added=progress.added,
            updated=progress.updated,
            born_too_old=progress.born_too_old,
            deferred=progress.deferred,
            skipped=progress.skipped,
        ).SerializeToString()

    async def _batches(
        self, url: str, fetched: Download, contents: _Contents
    ) -> AsyncIterator[list[Listing]]:
        batch: list[Listing] = []
        try:
            for entries in _entries_of(url, fetched):
                now = self._clock.now()
                contents.is_feed |= bool(entries) and entries[0].in_feed
                for entry in entries:
                    batch += self._sort(url, entry, contents.children, now)
                    if len(batch) == ENTRIES_PER_COMMIT:
                        yield batch
                        batch = []
                    if self._budget.is_spent:
                        await self._budget.spend()
                await self._budget.spend()
        except SitemapError:
            yield batch
            raise
        yield batch

    async def _record_all(self, batches: AsyncIterator[list[Listing]], file: SitemapFile) -> None:
        """Record the batches, parsing each while the one before it is written."""
        writing = None
        try:
            async for batch in batches:
                if writing:
                    await writing
                writing = asyncio.create_task(self._record(batch, file))
                await asyncio.sleep(0)
        finally:
            if writing:
                await writing

    def _sort(
        self, base: str, entry: Entry, children: dict[str, None], now: float
    ) -> Iterable[Listing]:
        """Add a child to `children`, return a page, and count anything else as skipped."""
        sites = self._settings.served
        try:
            url = urljoin(base, entry.url) if entry.url.startswith("/") else entry.url
            if entry.is_sitemap:
                if len(children) > MAX_FILES:
                    raise SitemapError(f"too_many_files: an index may name {MAX_FILES}")
                children[_child_url(sites, base, url)] = None
            elif (location := sites.locate_claimed(url)).is_page:
                lastmod = read_lastmod(entry.lastmod, now)
                return [Listing(location, lastmod, read_changefreq(entry.changefreq))]
            else:
                self.progress.skipped["not_a_page"] += 1
        except ForeignUrlError:
            self.progress.skipped["foreign"] += 1
        except ValueError:
            self.progress.skipped["invalid"] += 1
        return ()

    async def _record(self, batch: list[Listing], file: SitemapFile) -> None:
        progress = self.progress
        progress.listed += len(batch)
        if self._sitemap:
            defer = self._disk.full or self._settings.sitemaps.max_admissions is not None
            counts = await self._store.write(listing.record, batch, file, defer=defer)
        else:
            counts = await self._count(batch)
        progress.added += counts["added"]
        progress.updated += counts["updated"]
        progress.born_too_old += counts["born_too_old"]
        progress.deferred += counts["deferred"]
        if counts["retired"]:
            progress.skipped["retired"] += counts["retired"]

    async def _count(self, batch: list[Listing]) -> Counter[str]:
        unseen = [entry for entry in batch if hash(entry.location.key) not in self._counted]
        self._counted.update(hash(entry.location.key) for entry in unseen)
        return await self._store.read(listing.record, unseen, None, defer=False)

    def _enqueue(self, trail: Trail) -> None:
        *ancestors, url = trail
        if url in ancestors:
            self.fail(url, "loop: it lists itself, directly or through a child")
        elif url in self._found:
            return
        elif len(ancestors) > MAX_DEPTH:
            self.fail(url, f"too_deep: indexes nest more than {MAX_DEPTH} deep")
        elif len(self._found) >= MAX_FILES:
            self.fail(url, f"too_many_files: a sitemap may have {MAX_FILES}")
        else:
            self._found.add(url)
            self._queue.append(trail)
            self.progress.files_found += 1

    async def _settle_departures(self, sitemap: int, *, confirm: bool) -> None:
        leaving = await self._store.read(sitemaps.count_departures, sitemap)
        accepted = await self._store.read(sitemaps.accepted_size, sitemap)
        if leaving * 2 >= accepted > 0 and not confirm:
            self.progress.departures_held = leaving
            reason = "it lost half its URLs or more; run prerender sitemap refresh --confirm"
            log.warning("sitemap_held", url=self.progress.url, leaving=leaving, reason=reason)
        else:
            self.progress.departed = await listing.apply_departures(self._store, sitemap)
            size = await self._store.read(sitemaps.count_listed, sitemap)
            await self._store.write(sitemaps.accept_size, sitemap, size)

    async def _estimate(self) -> None:
        progress, settings = self.progress, self._settings
        urls = progress.added - progress.born_too_old
        progress.deferred = max(0, urls - (settings.sitemaps.max_admissions or urls))
        renders = urls * len(settings.devices.default)
        progress.cost.CopyFrom(
            SitemapCost(
                renders=renders,
                seconds=urls / settings.render.max_per_second,
                disk_bytes=renders * await self._store.read(mean_page_bytes),
            )
        )


def _is_robots(url: str) -> bool:
    return parse_url(url).path == "/robots.txt"


def _child_url(sites: Sites, parent: str, url: str) -> str:
    """Spell a child's URL. Only our robots.txt may name a host that is neither ours nor its own."""
    anywhere, host = sites.fetchable_anywhere(url), parse_url(parent).authority
    is_our_robots = _is_robots(parent) and sites.first_party(host) is not None
    is_vouched_for = is_our_robots or parse_url(anywhere).authority == host
    return anywhere if is_vouched_for else sites.fetchable(url)


def _entries_of(url: str, fetched: Download) -> Iterator[list[Entry]]:
    try:
        if _is_robots(url):
            named = list(read_robots(fetched.text).sitemaps) or ["/sitemap.xml"]
            yield [Entry(child, is_sitemap=True) for child in named]
        else:
            yield from parse(fetched.text)
    except SitemapError as error:
        raise fetched.fault or error from None  # a text that was cut short is bound to be faulty
    if fetched.fault:
        raise fetched.fault
