"""Admin's calls for the site report, crawlers' fetches, crawls and exports."""

from collections.abc import AsyncIterator, Callable

from control.db import crawls
from control.db.store import Store
from control.invalidation.actions import locate_page
from control.model.crawling import DEFAULT_DEPTH, DEFAULT_PAGES
from control.reports.crawlers import list_crawlers, list_fetches
from control.reports.exports import export_csv, export_sitemap
from control.reports.site import FindingPlace, list_findings, read_site_report
from control.rpc.interceptor import Context
from control.rpc.paging import Pager, bad_token, token_after
from control.schedule.fleet import Fleet
from control.site.analyst import SiteAnalyst
from control.site.crawler import LinkCrawler, list_crawls
from prerender_core.settings.live import LiveSettings
from protos import site_pb2 as pb

NO_RENDERER = "no renderer is connected, so the crawl waits; see prerender health"


class SiteCalls:
    _store: Store
    _settings: LiveSettings
    _fleet: Fleet
    _analyst: SiteAnalyst
    _link_crawler: LinkCrawler

    async def GetSiteReport(
        self, request: pb.GetSiteReportRequest, context: Context
    ) -> pb.SiteReport:
        await self._analyst.bring_up_to_date(request.max_age_seconds, however_large=request.refresh)
        return await self._store.read(read_site_report, request.since)

    async def ListFindings(
        self, request: pb.ListFindingsRequest, context: Context
    ) -> pb.ListFindingsResponse:
        pager = Pager(request)
        after = _place(pager, FindingPlace.parse) or FindingPlace()
        found = await self._store.read(list_findings, request, after, pager.fetch)
        page, token = pager.cut(found, lambda item: str(item[0]))
        return pb.ListFindingsResponse(findings=[it for _, it in page], next_page_token=token)

    async def ListCrawlers(
        self, request: pb.ListCrawlersRequest, context: Context
    ) -> pb.ListCrawlersResponse:
        await self._analyst.bring_up_to_date(request.max_age_seconds, however_large=request.refresh)
        return await self._store.read(list_crawlers)

    async def ListFetches(
        self, request: pb.ListFetchesRequest, context: Context
    ) -> pb.ListFetchesResponse:
        pager = Pager(request)
        after = _place(pager, lambda text: int(text[:18])) or 0
        found, last_id = await self._store.read(list_fetches, request, after, pager.size)
        token = "" if last_id is None else token_after(str(last_id))
        return pb.ListFetchesResponse(fetches=found, next_page_token=token)

    async def Crawl(
        self, request: pb.CrawlRequest, context: Context
    ) -> AsyncIterator[pb.CrawlProgress]:
        first = locate_page(self._settings.current.served, request.url)
        asked = pb.CrawlProgress(
            max_depth=request.max_depth if request.HasField("max_depth") else DEFAULT_DEPTH,
            max_pages=request.max_pages or DEFAULT_PAGES,
            follow=request.follow,
        )
        async for progress in self._link_crawler.crawl(first, asked):
            yield self._with_the_fleet(progress)

    async def ListCrawls(
        self, request: pb.ListCrawlsRequest, context: Context
    ) -> pb.ListCrawlsResponse:
        every = await self._store.read(list_crawls)
        return pb.ListCrawlsResponse(crawls=map(self._with_the_fleet, every))

    async def RemoveCrawl(
        self, request: pb.RemoveCrawlRequest, context: Context
    ) -> pb.RemoveCrawlResponse:
        url = request.url
        # As it is listed, it can be removed even if the settings have lost its site.
        if url not in [crawl.progress.url for crawl in await self._store.read(crawls.every)]:
            url = self._settings.current.served.locate_claimed(url).key
        return pb.RemoveCrawlResponse(unlisted=await self._link_crawler.remove(url))

    async def ExportCsv(
        self, request: pb.ExportCsvRequest, context: Context
    ) -> AsyncIterator[pb.ExportChunk]:
        async for chunk in export_csv(self._store, request):
            yield chunk

    async def ExportSitemap(
        self, request: pb.ExportSitemapRequest, context: Context
    ) -> AsyncIterator[pb.ExportChunk]:
        site = self._settings.current.served.locate_claimed(request.site or "/").site
        async for chunk in export_sitemap(self._store, site):
            yield chunk

    def _with_the_fleet(self, progress: pb.CrawlProgress) -> pb.CrawlProgress:
        if not (progress.done or progress.problem or self._fleet.everywhere().renderers):
            progress.problem = NO_RENDERER
        return progress


def _place[T](pager: Pager, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(pager.after) if pager.after else None
    except ValueError:
        raise bad_token() from None
