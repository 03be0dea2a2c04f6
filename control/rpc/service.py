from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import batched

from control.rpc.audit import Audited
from control.rpc.guard import Context
from control.schedule import actions
from control.service import pages
from control.service.clearing import Clearer
from control.service.darkroom import Darkroom
from control.store import BATCH_ROWS, Store
from prerender_core.errors import OperatorError
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.urls import InvalidUrlError
from protos import admin_pb2, probe_pb2, service_pb2_grpc
from protos import service_pb2 as pb


class ManagementServicer(service_pb2_grpc.ManagementServicer):
    """What an operator could do too goes through `admin`, and so is put on record."""

    def __init__(self, store: Store, admin: Audited, clearer: Clearer) -> None:
        self.darkroom = Darkroom(store)
        self._store = store
        self._admin = admin
        self._clearer = clearer

    async def Recache(self, request: pb.RecacheRequest, context: Context) -> pb.RecacheResponse:
        response, locations = pb.RecacheResponse(), {}
        for url in request.urls:
            try:
                location = self._store.settings.current.served.locate_claimed(url)
            except InvalidUrlError as error:
                response.refused[url] = str(error)
                continue
            if location.is_page:
                locations[location.key] = location
            else:
                response.refused[url] = "it is an asset or on a route whose mode is pass"
        for batch in batched(locations.values(), BATCH_ROWS):
            response.queued += await self._store.write(pages.recache, batch, request.only_rendered)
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
        asked = admin_pb2.AddSitemapRequest(url=request.url)
        async with aclosing(self._admin.AddSitemap(asked, context)) as progress:
            await anext(progress)
        return pb.Accepted()

    async def FindPages(
        self, request: pb.FindPagesRequest, context: Context
    ) -> pb.FindPagesResponse:
        return pb.FindPagesResponse(pages=await self._store.read(pages.find, request))

    async def Clear(self, request: pb.ClearRequest, context: Context) -> pb.Accepted:
        await self._clearer.ask(request.pattern)
        await self._admin.record("Clear", request.pattern)
        return pb.Accepted()

    async def GetClearing(self, request: pb.GetClearingRequest, context: Context) -> pb.Clearing:
        return pb.Clearing(running=await self._clearer.is_running())

    async def TakeScreenshot(self, request: pb.Shot, context: Context) -> pb.Picture:
        if await self._store.read(actions.is_paused):
            raise OperatorError("rendering is paused; run prerender resume")
        return await self.darkroom.take(request)


class CameraServicer(service_pb2_grpc.CameraServicer):
    def __init__(self, darkroom: Darkroom) -> None:
        self._darkroom = darkroom

    async def Work(
        self, request_iterator: AsyncIterator[pb.Picture], context: Context
    ) -> AsyncIterator[pb.Shot]:
        async with aclosing(self._darkroom.shots_for(aiter(request_iterator))) as shots:
            async for shot in shots:
                yield shot
