"""The Management and Camera services, which stand behind the service listener."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from itertools import batched

from control.db import dispatch, targets
from control.db.store import Store
from control.db.transaction import BATCH_ROWS
from control.invalidation import actions
from control.invalidation.purging import Purger
from control.reports.search import find_pages
from control.rpc.audit import Audited
from control.rpc.interceptor import Context
from control.screenshots import ScreenshotQueue
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.sites import Location
from prerender_core.urls import InvalidUrlError
from protos import admin_pb2, probe_pb2, service_pb2_grpc
from protos import service_pb2 as pb

_PRIVATE_LINK = "it seems to carry a credential; list it in a sitemap if it is public"


class ManagementServicer(service_pb2_grpc.ManagementServicer):
    """Serves the listener. What an operator could do too goes through `admin`, on the record."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        admin: Audited,
        purger: Purger,
        screenshots: ScreenshotQueue,
    ) -> None:
        self._store = store
        self._settings = settings
        self._admin = admin
        self._purger = purger
        self._screenshots = screenshots

    async def Recache(self, request: pb.RecacheRequest, context: Context) -> pb.RecacheResponse:
        response, locations, spelt = pb.RecacheResponse(), {}, {}
        for url in request.urls:
            try:
                location = self._settings.current.served.locate_claimed(url)
            except InvalidUrlError as error:
                response.refused[url] = str(error)
                continue
            if location.is_page:
                locations[location.key], spelt[location.key] = location, url
            else:
                response.refused[url] = "it is an asset or on a route whose mode is pass"
        for key in await self._private_links(locations.values()):
            response.refused[spelt[key]] = _PRIVATE_LINK
            del locations[key]
        for batch in batched(locations.values(), BATCH_ROWS):
            response.queued += await self._store.write(
                actions.recache, batch, request.only_rendered
            )
        return response

    async def Forget(self, request: pb.ForgetRequest, context: Context) -> pb.Accepted:
        await self._admin.Purge(admin_pb2.PurgeRequest(url=request.url), context)
        return pb.Accepted()

    async def InvalidateAll(
        self, request: pb.InvalidateAllRequest, context: Context
    ) -> pb.Accepted:
        asked = probe_pb2.InvalidateRequest(scope=ALL_ROUTES, reason="the service's /invalidate")
        await self._admin.Invalidate(asked, context)
        return pb.Accepted()

    async def FollowSitemap(
        self, request: pb.FollowSitemapRequest, context: Context
    ) -> pb.Accepted:
        # Only an operator may name a sitemap on a host that is not ours.
        asked = admin_pb2.AddSitemapRequest(
            url=self._settings.current.served.fetchable(request.url)
        )
        async with aclosing(self._admin.AddSitemap(asked, context)) as progress:
            await anext(progress)
        return pb.Accepted()

    async def FindPages(
        self, request: pb.FindPagesRequest, context: Context
    ) -> pb.FindPagesResponse:
        return pb.FindPagesResponse(pages=await self._store.read(find_pages, request))

    async def Clear(self, request: pb.ClearRequest, context: Context) -> pb.Accepted:
        await self._purger.start_pattern(request.pattern)
        await self._admin.record("Clear", request.pattern)
        return pb.Accepted()

    async def GetClearing(self, request: pb.GetClearingRequest, context: Context) -> pb.Clearing:
        return pb.Clearing(running=await self._purger.is_running())

    async def TakeScreenshot(self, request: pb.Shot, context: Context) -> pb.Picture:
        if await self._store.read(dispatch.is_paused):
            raise OperatorError("rendering is paused; run prerender resume")
        if await self._private_links([self._settings.current.served.locate(request.url)]):
            return pb.Picture(failure=_PRIVATE_LINK)
        return await self._screenshots.take(request)

    async def _private_links(self, locations: Iterable[Location]) -> list[str]:
        """Return the keys that must not be rendered, whoever asks through the listener."""
        keys = [location.key for location in locations if location.has_credential]
        rows = await self._store.read(targets.find_keys, keys) if keys else {}
        return [key for key in keys if not (key in rows and rows[key].listed)]


class CameraServicer(service_pb2_grpc.CameraServicer):
    def __init__(self, screenshots: ScreenshotQueue) -> None:
        self._screenshots = screenshots

    async def Work(
        self, request_iterator: AsyncIterator[pb.Picture], context: Context
    ) -> AsyncIterator[pb.Shot]:
        async with aclosing(self._screenshots.shots_for(aiter(request_iterator))) as shots:
            async for shot in shots:
                yield shot
