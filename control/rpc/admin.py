from collections.abc import AsyncIterator
from typing import get_args

from control.health.monitor import HealthMonitor
from control.ledger import admissions
from control.ledger.disk import Disk
from control.ledger.explanation import explain, read_snapshot
from control.ledger.prospects import read_prospects
from control.ledger.status import read_status
from control.overrides.keeper import OverrideKeeper
from control.probe.prober import Prober
from control.results import holds, rollback
from control.rpc.guard import Context
from control.rpc.operations import OperationsCalls
from control.rpc.paging import Page
from control.rpc.probe import ProbeCalls
from control.schedule import actions
from control.schedule.claims import age_out, has_aged_rows
from control.schedule.demand import Demand
from control.schedule.fleet import Fleet
from control.sitemaps import catalogue
from control.sitemaps.follower import SitemapFollower
from control.store import Store
from control.timestamps import moment_of, timestamp
from prerender_core.crawlers.classify import Classifier
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.settings.serving import Device
from prerender_core.sites import Location
from prerender_core.wording import no_such
from protos import admin_pb2 as pb
from protos import admin_pb2_grpc


class AdminServicer(OperationsCalls, ProbeCalls, admin_pb2_grpc.AdminServicer):
    def __init__(
        self,
        store: Store,
        fleet: Fleet,
        demand: Demand,
        sitemaps: SitemapFollower,
        disk: Disk,
        health: HealthMonitor,
        overrides: OverrideKeeper,
        prober: Prober,
    ) -> None:
        self._prober = prober
        self._health = health
        self._overrides = overrides
        self._store = store
        self._fleet = fleet
        self._demand = demand
        self._sitemaps = sitemaps
        self._disk = disk

    async def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.Status:
        await self._apply_gates()
        status = await self._store.read(read_status)
        status.disk_full = self._disk.full
        for name, slots, jobs in self._fleet.everywhere().renderers:
            status.renderers.add(name=name, slots=slots, jobs=jobs)
        return status

    async def Explain(self, request: pb.ExplainRequest, context: Context) -> pb.Explanation:
        await self._apply_gates()
        location, crawler = self._locate(request.url), self._crawler(request.crawler)
        explanation = await self._store.read(explain, location)
        explanation.crawler = crawler
        explanation.prospects.extend(await self._store.read(read_prospects, location, crawler))
        return explanation

    async def RenderNow(
        self, request: pb.RenderNowRequest, context: Context
    ) -> pb.RenderNowResponse:
        location = self._page(request.url)
        ended = await self._demand.render_now(location, self._device(request.device))
        return pb.RenderNowResponse(key=location.key, outcome=ended.outcome, reason=ended.reason)

    async def Revalidate(
        self, request: pb.RevalidateRequest, context: Context
    ) -> pb.RevalidateResponse:
        location = self._page(request.url)
        pages = await self._store.write(actions.revalidate_url, location)
        return pb.RevalidateResponse(key=location.key, pages=pages)

    async def Purge(self, request: pb.PurgeRequest, context: Context) -> pb.PurgeResponse:
        if request.prefix:
            prefix = self._locate(request.url).key
            urls, pages = await actions.purge_prefix(self._store, prefix)
            return pb.PurgeResponse(key=prefix, pages=pages, urls=urls)
        location = self._page(request.url)
        pages = await self._store.write(actions.purge_url, location)
        return pb.PurgeResponse(key=location.key, pages=pages, urls=1)

    async def Pause(self, request: pb.PauseRequest, context: Context) -> pb.PauseResponse:
        await self._store.write(actions.set_paused, True)
        return pb.PauseResponse(paused=True)

    async def Resume(self, request: pb.ResumeRequest, context: Context) -> pb.PauseResponse:
        await self._store.write(actions.set_paused, False)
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
        followed = await self._store.read(catalogue.followed)
        page, token = Page(request).of(followed, lambda sitemap: sitemap.url)
        return pb.ListSitemapsResponse(
            next_page_token=token,
            sitemaps=[
                pb.SitemapSummary(
                    url=sitemap.url,
                    refreshed_at=timestamp(sitemap.refreshed_at),
                    next_refresh_at=timestamp(sitemap.next_refresh_at),
                    last_walk=pb.SitemapProgress.FromString(sitemap.last_walk or b""),
                    urls=await self._store.read(catalogue.count_listed, sitemap.id),
                )
                for sitemap in page
            ],
        )

    async def RemoveSitemap(
        self, request: pb.RemoveSitemapRequest, context: Context
    ) -> pb.RemoveSitemapResponse:
        return pb.RemoveSitemapResponse(departed=await self._sitemaps.remove(request.url))

    async def Backfill(self, request: pb.BackfillRequest, context: Context) -> pb.BackfillResponse:
        await self._apply_gates()
        route = request.route and self._route(request.route)
        filed = await admissions.backfill(
            self._store, route, request.limit, retired=request.retired
        )
        return pb.BackfillResponse(filed=filed)

    async def ReleaseRoute(
        self, request: pb.ReleaseRouteRequest, context: Context
    ) -> pb.ReleaseRouteResponse:
        released = await self._store.write(holds.overrule, self._route(request.route))
        return pb.ReleaseRouteResponse(released=released)

    async def Rollback(self, request: pb.RollbackRequest, context: Context) -> pb.RollbackResponse:
        since, skipped = moment_of(request.since), 0
        if request.url:
            pages = await self._store.write(
                rollback.roll_back_url, self._page(request.url).key, since
            )
        elif request.route and request.HasField("since"):
            route = self._route(request.route)
            pages, skipped = await rollback.roll_back_route(self._store, route, since)
        else:
            raise BadRequestError("name a URL, or a route and the time to go back to")
        return pb.RollbackResponse(pages=pages, skipped=skipped)

    async def GetSnapshot(
        self, request: pb.GetSnapshotRequest, context: Context
    ) -> pb.GetSnapshotResponse:
        key, device = self._locate(request.url).key, self._device(request.device)
        if snapshot := await self._store.read(read_snapshot, key, device):
            return snapshot
        raise NotFoundError(f"{key} has no {device} page; prerender explain says why")

    async def _apply_gates(self) -> None:
        """Claims do this too, but the ledger has to be right while nothing is being claimed."""
        aged = await self._store.read(has_aged_rows)
        while aged:
            aged = await self._store.write(age_out) > 0

    def _locate(self, url: str) -> Location:
        return self._store.settings.current.served.locate_claimed(url)

    def _page(self, url: str) -> Location:
        location = self._locate(url)
        if not location.is_page:
            raise BadRequestError(f"{location.key} is an asset or on a route whose mode is pass")
        return location

    def _route(self, name: str) -> str:
        routes = self._store.settings.current.served.routes
        if name not in routes:
            raise NotFoundError(f"there is no route {name!r}; the routes are {', '.join(routes)}")
        return name

    def _crawler(self, asked: str) -> str:
        """A name, or a User-Agent from a log."""
        crawlers = self._store.settings.current.crawlers
        name = asked.lower() or "googlebot"
        if name in crawlers.names:
            return name
        if found := Classifier(crawlers).classify(asked.encode()):
            return found.name
        raise NotFoundError(no_such("crawler", name[:80], crawlers.names))

    def _device(self, name: str) -> str:
        if name and name not in get_args(Device):
            raise BadRequestError(f"{name!r} is not a device; use {', '.join(get_args(Device))}")
        return name or self._store.settings.current.devices.default[0]
