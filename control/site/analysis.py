"""One analysis of the site. It reads every URL twice, a batch to a transaction.

The first reading gathers what the rules need to know of the site as a whole. The second judges
each URL, and writes only those findings that differ from the stored ones.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from control.db import details, fetches, site_findings, targets
from control.db.site_findings import StoredFinding
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.crawler_coverage import Sighting, should_be_fetched, sightings
from control.model.fault_kinds import FaultKind
from control.model.site_faults import SiteContext, SiteFault, faults_of, text_digests
from control.model.site_url import SiteUrl, key_named
from control.model.target import NOT_A_PAGE
from control.model.timestamps import moment_of, timestamp
from control.site.tallies import FaultTally, KeySet, RepeatedDigests
from prerender_core.freshness import Standing
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from protos.site_pb2 import CrawlerCoverage, ListCrawlersResponse, SiteReport

# A large site always has a few new URLs waiting, and their links cannot be waited for.
TOLERATED_UNRENDERED = 0.01
_LAST_ID = 1 << 62


class _Changes(NamedTuple):
    last_id: int
    put: list[StoredFinding]
    ended: list[StoredFinding]


class SiteAnalysis:
    def __init__(self, store: Store, tracked: Sequence[str], now: float) -> None:
        self.is_awaited = False
        """While nobody waits for it, it rests for as long as it works."""
        self._store = store
        self._report = SiteReport(analysed_at=timestamp(now))
        self._previous_at = 0.0
        self._linked = KeySet()
        self._checked_links = 0
        self._repeated = RepeatedDigests()
        self._gone: set[str] = set()
        self._redirects: dict[str, str] = {}
        self._redirected: set[str] = set()
        self._tallies: defaultdict[FaultKind, FaultTally] = defaultdict(FaultTally)
        self._listed = 0
        self._sightings: dict[str, Counter[Sighting]] = {name: Counter() for name in tracked}

    async def run(self) -> SiteReport:
        store, last_id = self._store, 0
        while last_id < _LAST_ID:
            began = time.perf_counter()
            last_id = await store.read(self._gather, last_id)
            await self._rest(began)
        await store.read(self._conclude_gathering)
        last_id = 0
        while last_id < _LAST_ID:
            began = time.perf_counter()
            last_id, put, ended = await store.read(self._judge, last_id)
            for batch in batched(put, BATCH_ROWS):
                await store.write(site_findings.change, batch, ())
            for batch in batched(ended, BATCH_ROWS):
                await store.write(site_findings.change, (), batch)
            await self._rest(began)
        coverage = await asyncio.to_thread(self._sum_up)
        await store.write(site_findings.put_summaries, self._report, coverage)
        return self._report

    async def _rest(self, began: float) -> None:
        if not self.is_awaited:
            await asyncio.sleep(time.perf_counter() - began)

    def _gather(self, tx: Transaction, after: int) -> int:
        urls, report = details.urls_after(tx, after, targets.EVERY), self._report
        linked: set[str] = set()
        for url in urls:
            linked.update(*url.links)
            if url.facts:
                report.pages += 1
                report.pages_without_details += not url.details
            elif url.standing is Standing.ACTIVE and not (url.is_failing or url.details):
                report.unrendered += 1
            if url.is_indexable_page:
                for _, _, digest in text_digests(url):
                    self._repeated.add(digest)
            elif url.standing is Standing.REDIRECTED:
                self._redirects[url.key] = key_named(url.destination, tx.settings.served)
                self._redirected.add(url.key)
            elif url.is_gone:
                self._gone.add(url.key)
        self._note_links(linked, tx.settings.served)
        return urls[-1].id if urls else _LAST_ID

    def _note_links(self, keys: set[str], sites: Sites) -> None:
        self._linked.update(
            key for key in self._linked.lacking(keys) if _could_be_a_page(key, sites)
        )

    def _conclude_gathering(self, tx: Transaction) -> None:
        report = self._report
        self._previous_at = moment_of(site_findings.report_summary(tx).analysed_at)
        self._repeated.settle()
        # A page is no orphan if a link reaches it through redirects.
        passed = {key for key in self._redirects if key in self._linked}
        while passed:
            reached = {self._redirects.pop(key) for key in passed}
            self._note_links(reached, tx.settings.served)
            passed = reached & self._redirects.keys()
        too_many_waiting = report.unrendered > TOLERATED_UNRENDERED * report.pages
        report.orphans_withheld = bool(report.pages_without_details or too_many_waiting)

    def _judge(self, tx: Transaction, after: int) -> _Changes:
        urls = details.urls_after(tx, after, targets.EVERY)
        changes = _Changes(urls[-1].id if urls else _LAST_ID, [], [])
        stored = site_findings.of_urls_between(tx, after, changes.last_id)

        def is_orphan(url: SiteUrl) -> bool:
            was_one = FaultKind.ORPHAN in stored[url.id]
            return url.key not in self._linked and (was_one or not self._report.orphans_withheld)

        one_way = _one_way_alternates(tx, urls)
        site = SiteContext(self._repeated, self._gone, self._redirected, is_orphan, one_way)
        for url in urls:
            is_checked = url.facts or url.is_failing or url.standing in NOT_A_PAGE
            self._checked_links += bool(is_checked and url.key in self._linked)
            for kind, fault in faults_of(url, site).items():
                self._tallies[kind].add(url, fault)
                old = stored[url.id].pop(kind, None)
                if (new := self._finding(url, fault, old, tx.now)) != old:
                    changes.put.append(new)
        changes.ended.extend(finding for left in stored.values() for finding in left.values())
        self._count_sightings(tx, [url for url in urls if should_be_fetched(url)])
        return changes

    def _finding(
        self, url: SiteUrl, fault: SiteFault, old: StoredFinding | None, now: float
    ) -> StoredFinding:
        """Date a new fault by the render that showed it, if that is since the last analysis."""
        if old and set(old.causes.split("\n")).issuperset(fault.causes):
            since = old.since
        elif url.rendered_at and url.rendered_at >= self._previous_at and not url.is_failing:
            since = url.rendered_at
        else:
            since = now
        causes = "\n".join(fault.causes)
        return StoredFinding(url.id, fault.kind.value, since, causes, fault.detail, url.template)

    def _count_sightings(self, tx: Transaction, urls: list[SiteUrl]) -> None:
        self._listed += len(urls)
        last = fetches.of_urls(tx, [url.id for url in urls])
        for crawler, counts in self._sightings.items():
            counts.update(
                seen for url in urls for seen in sightings(url, last[url.id].get(crawler), tx.now)
            )

    def _sum_up(self) -> ListCrawlersResponse:
        report, tallies = self._report, self._tallies
        report.findings.extend(tallies[it].as_finding(it) for it in FaultKind if it in tallies)
        report.unchecked_links = max(0, len(self._linked) - self._checked_links)
        self._linked.clear()
        coverage = ListCrawlersResponse(listed=self._listed, analysed_at=report.analysed_at)
        for crawler, counts in self._sightings.items():
            share = counts[Sighting.FETCHED] / max(1, self._listed)
            seen = CrawlerCoverage(share=share, **{str(name): n for name, n in counts.items()})
            coverage.crawlers.add(name=crawler, coverage=seen)
        return coverage


def _one_way_alternates(tx: Transaction, urls: list[SiteUrl]) -> Mapping[int, list[str]]:
    """Find the alternates that do not name a page in return. Those never rendered may yet."""
    sites = tx.settings.served
    named = {url.id: _alternates(url, sites) for url in urls if url.is_indexable_page}
    if not (keys := set().union(*named.values())):
        return {}
    returned = {
        other.key: _alternates(other, sites)
        for other in details.urls_with_keys(tx, keys)
        if other.facts or other.standing in NOT_A_PAGE
    }
    return {
        url.id: [key for key in named[url.id] if key in returned and url.key not in returned[key]]
        for url in urls
        if url.id in named
    }


def _alternates(url: SiteUrl, sites: Sites) -> set[str]:
    links = {link for facts in url.facts.values() for link in facts.hreflang.values()}
    return {key_named(link, sites) for link in links} - {url.key}


def _could_be_a_page(key: str, sites: Sites) -> bool:
    try:
        return sites.locate(key).is_page
    except InvalidUrlError:
        return False
