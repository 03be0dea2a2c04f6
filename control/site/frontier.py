"""One step of a crawl: from pages that have been rendered to the URLs that they link to.

A step is read first and written afterwards, because robots.txt is consulted in between.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from control.db import crawls, details, lanes, targets
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.admission import discover, unlist
from control.model.crawling import Crawl, CrawledUrl, choose_links, keep, shape_of
from control.model.site_url import SiteUrl, key_named
from control.model.target import Target
from control.model.timestamps import timestamp
from control.model.transitions import file_now
from prerender_core.freshness import Standing
from prerender_core.sites import Location, Sites
from prerender_core.urls import InvalidUrlError
from protos.site_pb2 import CrawlProgress

PAGES_PER_STEP = 10
REASON = "a crawl reached it"


class ReadyPage(NamedTuple):
    url: SiteUrl
    place: CrawledUrl
    links: dict[str, Location]
    """The pages that it leads to, and that the crawl has not reached by as short a way."""
    skipped: Counter[str]

    @property
    def depth_of_links(self) -> int:
        return self.place.depth + (self.url.standing is not Standing.REDIRECTED)


class CrawlStep(NamedTuple):
    crawl: Crawl
    pages: list[ReadyPage]
    budget_left: int


def begin(tx: Transaction, location: Location, asked: CrawlProgress) -> Crawl:
    """Start a walk with these limits. Its first page is rendered anew, whatever is stored."""
    progress = CrawlProgress(
        url=location.key,
        max_depth=asked.max_depth,
        max_pages=asked.max_pages,
        follow=asked.follow,
        started_at=timestamp(tx.now),
        found=1,
        added=0 if targets.find(tx, location.key) else 1,
    )
    crawl = crawls.begin_walk(tx, progress)
    row = targets.lock_or_add(tx, location, REASON)
    targets.save(tx, [(row, file_now(row, tx.now))], REASON)
    crawls.reach(tx, crawl, {row.id: CrawledUrl(depth=0)})
    return crawl


def read_step(tx: Transaction, crawl: Crawl) -> CrawlStep:
    places = crawls.ready(tx, crawl, PAGES_PER_STEP)
    pages = [_ready_page(tx, crawl, it, places[it.id]) for it in details.urls_with_ids(tx, places)]
    pages.sort(key=lambda page: page.place.depth)
    links = list({key for page in pages for key in page.links})
    if len(targets.known_keys(tx, links)) == len(links):
        return CrawlStep(crawl, pages, 0)
    held = lanes.count_unlisted(tx) + crawls.count_kept_outside_sitemaps(tx)
    return CrawlStep(crawl, pages, tx.settings.discovery.budget - held)


def write_step(
    tx: Transaction, step: CrawlStep, disallowed: Collection[str], *, admitting: bool
) -> None:
    if not (crawl := crawls.lock_unchanged(tx, step.crawl)):
        return
    rows = {row.id: row for row in targets.lock(tx, [page.url.id for page in step.pages])}
    writer = _StepWriter(tx, crawl, disallowed, step.budget_left, admitting=admitting)
    for page in step.pages:
        row = rows.get(page.url.id)
        # One that was rendered again meanwhile is left for the next step, with its new links.
        if row and (row.rendered_at, row.reason) == (page.url.rendered_at, page.url.reason):
            writer.take(page, row)
    crawls.save(tx, crawl)


def release_outdated(tx: Transaction, crawl: Crawl) -> int | None:
    """Forget a batch of the URLs that only earlier walks reached, and count those now unlisted."""
    if not crawls.lock_unchanged(tx, crawl) or not (ids := crawls.next_outdated(tx, crawl)):
        return None
    rows = targets.lock(tx, ids)
    crawls.forget(tx, crawl, ids)
    return _unlist(tx, rows, "no crawl reaches it any more")


class _StepWriter:
    def __init__(
        self,
        tx: Transaction,
        crawl: Crawl,
        disallowed: Collection[str],
        budget_left: int,
        *,
        admitting: bool,
    ) -> None:
        self._tx = tx
        self._crawl = crawl
        self._disallowed = disallowed
        self._budget_left = budget_left
        self._admitting = admitting
        self._rows_left = BATCH_ROWS

    def take(self, page: ReadyPage, row: Target) -> None:
        """Reach a page's links. If this transaction has no room for them all, it stays ready."""
        if not self._rows_left:
            return
        skipped = page.skipped.copy()
        wanted = self._wanted(page, skipped)
        if len(wanted) > self._rows_left:
            self._reach(page.links, dict(islice(wanted.items(), self._rows_left)))
            return
        self._reach(page.links, wanted)
        self._finish(page, row, skipped)

    def _wanted(self, page: ReadyPage, skipped: Counter[str]) -> dict[str, CrawledUrl]:
        tx, crawl, depth = self._tx, self._crawl, page.depth_of_links
        before = crawls.reached(tx, crawl, page.links)
        new = [key for key in page.links if key not in before]
        allowed = [key for key in new if key not in self._disallowed]
        skipped["robots_txt"] = len(new) - len(allowed)
        if depth > crawl.progress.max_depth:
            skipped["max_depth"] = len(allowed)
            return {}
        spent = crawls.spent_allowances(tx, crawl, {shape_of(key).digest for key in allowed})
        chosen = choose_links(
            page.url.key,
            page.place,
            allowed,
            spent,
            depth=depth,
            has_offers=any(facts.offers for facts in page.url.facts.values()),
            is_empty=page.url.is_near_empty or not page.url.is_indexable_page,
        )
        skipped["endless"] = len(allowed) - len(chosen)
        nearer = {key: it._replace(depth=depth) for key, it in before.items() if it.depth > depth}
        return nearer | self._within_limits(chosen, skipped)

    def _within_limits(
        self, chosen: Mapping[str, CrawledUrl], skipped: Counter[str]
    ) -> dict[str, CrawledUrl]:
        progress, budget_left = self._crawl.progress, self._budget_left
        known = targets.known_keys(self._tx, list(chosen))
        within: dict[str, CrawledUrl] = {}
        for key, place in chosen.items():
            if progress.found + len(within) >= progress.max_pages:
                skipped["max_pages"] += 1
            elif key not in known and not self._admitting:
                skipped["disk_full"] += 1
            elif key not in known and budget_left <= 0:
                skipped["discovery_budget"] += 1
            else:
                budget_left -= key not in known
                within[key] = place
        return within

    def _reach(self, locations: Mapping[str, Location], places: Mapping[str, CrawledUrl]) -> None:
        if not places:
            return
        tx, crawl = self._tx, self._crawl
        known = targets.known_keys(tx, list(places))
        added = [
            discover(locations[key], tx.now, visited=False, admitting=True)
            for key in places
            if key not in known
        ]
        targets.add(tx, added, REASON)
        crawl.progress.added += len(added)
        crawl.progress.found += len(places) - len(crawls.reached(tx, crawl, places))
        self._budget_left -= len(added)
        self._rows_left -= len(places)

        rows = list(targets.lock_keys(tx, places).values())
        crawls.reach(tx, crawl, {row.id: places[row.key] for row in rows})
        detailed = details.with_details(tx, [row.id for row in rows])
        linkless = (row for row in rows if row.fresh_until and row.id not in detailed)
        targets.save(tx, ((row, file_now(row, tx.now)) for row in linkless), REASON)

    def _finish(self, page: ReadyPage, row: Target, skipped: Counter[str]) -> None:
        tx, url, progress = self._tx, page.url, self._crawl.progress
        crawls.mark_read(tx, self._crawl, row.id, kept=url.is_indexable_page)
        if url.is_indexable_page:
            targets.save(tx, [(row, keep(row))], REASON)
        elif row.listed:
            _unlist(tx, [row], "it is no longer a page to index")
        if progress.done:  # the counts are those of the walk, and not of each later render
            return
        for reason, links in (+skipped).items():
            progress.skipped[reason] += links
        progress.failed += url.standing is Standing.ACTIVE and not url.details
        if url.key == progress.url and not url.details and not page.links:
            cause = url.reason or "its renderer is too old to report links"
            progress.problem = f"the first page has no links to follow ({cause})"


def _ready_page(tx: Transaction, crawl: Crawl, url: SiteUrl, place: CrawledUrl) -> ReadyPage:
    page = ReadyPage(url, place, {}, Counter(nofollow=len(url.links.nofollow)))
    if crawl.progress.done and not crawl.progress.follow:
        return page
    sites = tx.settings.served
    links = _links_of(url, sites)
    reached = crawls.reached(tx, crawl, links)
    for link in links:
        if link in reached and reached[link].depth <= page.depth_of_links:
            continue
        if location := _on_the_site(link, url.key, sites):
            if not location.is_page:
                page.skipped["not_a_page"] += 1
            elif location.has_credential:
                page.skipped["private_link"] += 1
            else:
                page.links[location.key] = location
    return page


def _links_of(url: SiteUrl, sites: Sites) -> list[str]:
    """List where a URL leads: by its links, its alternates, its canonical or its redirect."""
    if url.standing is Standing.REDIRECTED:
        return [url.destination]
    named = [link for facts in url.facts.values() for link in sorted(facts.hreflang.values())]
    named += filter(None, [url.destination])
    return [*url.links.followed, *(key_named(link, sites) for link in named)]


def _on_the_site(link: str, source: str, sites: Sites) -> Location | None:
    try:
        location = sites.locate(link)
    except InvalidUrlError:
        return None
    return location if source.startswith(f"{location.site.url.text}/") else None


def _unlist(tx: Transaction, rows: Sequence[Target], reason: str) -> int:
    listed = crawls.still_listed(tx, [row.id for row in rows])
    edits = ((row, unlist(row, tx.now)) for row in rows if row.listed and row.id not in listed)
    return targets.save(tx, edits, reason, event="unlisted")
