"""The Admin service: its calls for URLs, sitemaps and rendering."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

from control.alerts.alerter import Alerter
from control.comparison.comparer import Comparer
from control.db import sitemaps
from control.db.store import Store
from control.db.transaction import Transaction
from control.invalidation import actions
from control.invalidation.purging import Purger, purge_url
from control.maintenance import admissions
from control.maintenance.disk import DiskLimit
from control.model.outages import site_of
from control.model.timestamps import moment_of, timestamp
from control.overrides import StoredOverrides
from control.probe.prober import Prober
from control.reports import rollbacks
from control.reports.crawlers import fetches_of
from control.reports.explanation import explain
from control.reports.health.monitor import HealthMonitor
from control.reports.prospects import read_prospects
from control.reports.status import read_status
from control.results import rollback
from control.rpc import expectations
from control.rpc.alerts import AlertCalls
from control.rpc.interceptor import Context
from control.rpc.operations import OperationsCalls
from control.rpc.paging import Pager
from control.rpc.probe import ProbeCalls
from control.rpc.site import SiteCalls
from control.rpc.snapshots import SnapshotCalls
from control.schedule.demand import Demand
from control.schedule.fleet import Fleet
from control.screenshots import ScreenshotQueue
from control.site.analyst import SiteAnalyst
from control.site.crawler import LinkCrawler
from control.sitemaps.follower import SitemapFollower
from prerender_core.clock import Clock
from prerender_core.crawlers.classify import Classifier
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.negative.locating import remembered_entries
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.wording import no_such
from protos import admin_pb2 as pb
from protos import admin_pb2_grpc


@dataclass(eq=False)
class AdminServicer(
    AlertCalls, OperationsCalls, ProbeCalls, SiteCalls, SnapshotCalls, admin_pb2_grpc.AdminServicer
):
    _store: Store
    _settings: LiveSettings
    _clock: Clock
    _fleet: Fleet
    _demand: Demand
    _sitemaps: SitemapFollower
    _disk: DiskLimit
    _purger: Purger
    _health: HealthMonitor
    _overrides: StoredOverrides
    _prober: Prober
    _analyst: SiteAnalyst
    _link_crawler: LinkCrawler
    _alerter: Alerter
    _comparer: Comparer
    _screenshots: ScreenshotQueue

    async def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.Status:
        await admissions.apply_gates(self._store)
        status = await self._store.read(read_status)
        status.disk_full = self._disk.full
        for name, slots, jobs in self._fleet.everywhere().renderers:
            status.renderers.add(name=name, slots=slots, jobs=jobs)
        return status

    async def Explain(self, request: pb.ExplainRequest, context: Context) -> pb.Explanation:
        await admissions.apply_gates(self._store)
        location, crawler = self._locate(request.url), self._crawler(request.crawler)
        explanation = await self._store.read(explain, location)
        explanation.crawler = crawler
        remembered = await remembered_entries(self._settings.current, location)
        prospects = await self._store.read(read_prospects, location, crawler, remembered)
        explanation.prospects.extend(prospects)
        explanation.fetches.extend(await self._store.read(fetches_of, location.key))
        return explanation

    async def RenderNow(
        self, request: pb.RenderNowRequest, context: Context
    ) -> pb.RenderNowResponse:
        location = self._page(request.url)
        ended = await self._demand.render_now(location, self._device(request.device))
        return pb.RenderNowResponse(key=location.key, outcome=ended.outcome, reason=ended.reason)

    async def Compare(
        self, request: pb.CompareRequest, context: Context
    ) -> AsyncIterator[pb.PageComparison]:
        pages, device = list(map(self._page, request.urls)), self._device(request.device)
        async with aclosing(self._comparer.compare(pages, request.sample, device)) as comparisons:
            async for comparison in comparisons:
                yield comparison

    async def Revalidate(
        self, request: pb.RevalidateRequest, context: Context
    ) -> pb.RevalidateResponse:
        location = self._page(request.url)
        pages = await self._store.write(actions.revalidate_url, location)
        return pb.RevalidateResponse(key=location.key, pages=pages)

    async def Purge(self, request: pb.PurgeRequest, context: Context) -> pb.PurgeResponse:
        if request.prefix:
            prefix = self._locate(request.url).key
            urls, pages = await self._purger.purge_prefix(prefix)
            return pb.PurgeResponse(key=prefix, pages=pages, urls=urls)
        location = self._page(request.url)
        pages = await self._store.write(purge_url, location)
        return pb.PurgeResponse(key=location.key, pages=pages, urls=1)

    async def Pause(self, request: pb.PauseRequest, context: Context) -> pb.PauseResponse:
        await self._store.write(
            expectations.set_paused, True, expect_a_change=request.expect_running
        )
        return pb.PauseResponse(paused=True)

    async def Resume(self, request: pb.ResumeRequest, context: Context) -> pb.PauseResponse:
        await self._store.write(
            expectations.set_paused, False, expect_a_change=request.expect_paused
        )
        return pb.PauseResponse(paused=False)

    async def AddSitemap(
        self, request: pb.AddSitemapRequest, context: Context
    ) -> AsyncIterator[pb.SitemapProgress]:
        async for progress in self._sitemaps.add(request.url, dry_run=request.dry_run):
            yield progress

    async def RefreshSitemaps(
        self, request: pb.RefreshSitemapsRequest, context: Context
    ) -> AsyncIterator[pb.SitemapProgress]:
        async for progress in self._sitemaps.refresh(request.url, confirm=request.confirm):
            yield progress

    async def ListSitemaps(
        self, request: pb.ListSitemapsRequest, context: Context
    ) -> pb.ListSitemapsResponse:
        followed = await self._store.read(sitemaps.followed)
        page, token = Pager(request).of(followed, lambda sitemap: sitemap.url)
        return pb.ListSitemapsResponse(
            next_page_token=token,
            sitemaps=[
                pb.SitemapSummary(
                    url=sitemap.url,
                    refreshed_at=timestamp(sitemap.refreshed_at),
                    next_refresh_at=timestamp(sitemap.next_refresh_at),
                    last_walk=pb.SitemapProgress.FromString(sitemap.last_walk or b""),
                    urls=await self._store.read(sitemaps.count_listed, sitemap.id),
                )
                for sitemap in page
            ],
        )

    async def RemoveSitemap(
        self, request: pb.RemoveSitemapRequest, context: Context
    ) -> pb.RemoveSitemapResponse:
        departed = await self._sitemaps.remove(request.url, preview=request.preview)
        retire_at = self._clock.now() + self._settings.current.retention.unvisited_for
        return pb.RemoveSitemapResponse(departed=departed, retire_at=timestamp(retire_at))

    async def Backfill(self, request: pb.BackfillRequest, context: Context) -> pb.BackfillResponse:
        await admissions.apply_gates(self._store)
        route = request.route and self._route(request.route)
        filed = await admissions.backfill(
            self._store, route, request.limit, self._clock.now(), retired=request.retired
        )
        return pb.BackfillResponse(filed=filed)

    async def ReleaseRoute(
        self, request: pb.ReleaseRouteRequest, context: Context
    ) -> pb.ReleaseRouteResponse:
        if request.route.startswith(("http://", "https://")):
            request.route = site_of(self._locate(request.route).key)
        else:
            self._route(request.route)
        return pb.ReleaseRouteResponse(
            released=await self._store.write(expectations.release, request)
        )

    async def Rollback(self, request: pb.RollbackRequest, context: Context) -> pb.RollbackResponse:
        store, since = self._store, moment_of(request.since)
        if request.url:
            key = self._page(request.url).key
            if request.preview:
                return await store.read(rollbacks.effect_on_url, key, since)
            return await store.write(_roll_back_url, key, since, request.expected_version)
        if not (request.route and request.HasField("since")):
            raise BadRequestError("name a URL, or a route and the time to go back to")
        effect = await rollbacks.effect_on_route(store, self._route(request.route), since)
        if not request.preview:
            effect.pages = await rollback.roll_back_route(store, request.route, since)
        return effect

    def _locate(self, url: str) -> Location:
        return self._settings.current.served.locate_claimed(url)

    def _page(self, url: str) -> Location:
        return actions.locate_page(self._settings.current.served, url)

    def _route(self, name: str) -> str:
        routes = self._settings.current.served.routes
        if name not in routes:
            raise NotFoundError(f"there is no route {name!r}; the routes are {', '.join(routes)}")
        return name

    def _crawler(self, asked: str) -> str:
        """Find a crawler by its name, or by a User-Agent from a log."""
        crawlers = self._settings.current.crawlers
        name = asked.lower() or "googlebot"
        if name in crawlers.names:
            return name
        found = Classifier(crawlers).classify(asked.encode())
        if found and (found.listed or not asked.isalnum()):  # one word is a mistyped name
            return found.name
        raise NotFoundError(no_such("crawler", name[:80], crawlers.names))


def _roll_back_url(tx: Transaction, key: str, since: float, version: str) -> pb.RollbackResponse:
    rows = rollback.lock_expected(tx, key, version)
    effect = rollbacks.effect_on_url(tx, key, since)
    rollback.roll_back(tx, rows, since)
    return effect
