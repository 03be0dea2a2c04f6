"""Admin's calls for the change probe and invalidations."""

from collections.abc import AsyncIterator

from control.db import invalidations
from control.db.store import Store
from control.invalidation import actions
from control.probe.prober import Prober
from control.reports.invalidations import (
    effect_of_invalidating,
    effect_of_lifting,
    list_invalidations,
)
from control.reports.probe import list_pass_urls, probe_status
from control.rpc import expectations
from control.rpc.interceptor import Context
from control.rpc.paging import Pager, page_position
from prerender_core.errors import NotFoundError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.wording import one_line
from protos import probe_pb2 as pb


class ProbeCalls:
    _store: Store
    _settings: LiveSettings
    _prober: Prober

    async def RunProbe(
        self, request: pb.RunProbeRequest, context: Context
    ) -> AsyncIterator[pb.ProbePass]:
        async for report in self._prober.request_pass(request):
            yield report

    async def CancelProbe(self, request: pb.CancelProbeRequest, context: Context) -> pb.ProbePass:
        return await self._prober.cancel(request.id)

    async def ListPassUrls(
        self, request: pb.ListPassUrlsRequest, context: Context
    ) -> pb.ListPassUrlsResponse:
        page = Pager(request)
        report, found, place = await self._store.read(
            list_pass_urls, request, page.after_id, page.size
        )
        urls, token = page.cut(found, lambda item: str(item[0]))
        return pb.ListPassUrlsResponse(
            urls=[url for _, url in urls],
            next_page_token=token,
            position=place and page_position(place),
            probe_pass=report,
        )

    async def RunCanary(
        self, request: pb.RunCanaryRequest, context: Context
    ) -> pb.RunCanaryResponse:
        return pb.RunCanaryResponse(canary=await self._prober.sample())

    async def GetProbeStatus(
        self, request: pb.GetProbeStatusRequest, context: Context
    ) -> pb.ProbeStatus:
        return await probe_status(self._store, self._prober, in_full=True)

    async def ReportChanged(
        self, request: pb.ReportChangedRequest, context: Context
    ) -> pb.ReportChangedResponse:
        return await actions.report_changed(self._store, request.urls)

    async def Invalidate(
        self, request: pb.InvalidateRequest, context: Context
    ) -> pb.InvalidateResponse:
        store, scope = self._store, request.scope
        known = [ALL_ROUTES, *self._settings.current.served.routes]
        # A route that the settings have lost can still be lifted.
        if scope not in known and not (
            request.lift and scope in await store.read(invalidations.in_force)
        ):
            raise NotFoundError(f"there is no scope {scope!r}; the scopes are {', '.join(known)}")
        count = effect_of_lifting if request.lift else effect_of_invalidating
        effect = await store.read(count, scope)
        if request.preview:
            return effect
        if request.lift:
            effect.applied = await store.write(expectations.lift, request)
        else:
            await store.write(
                invalidations.invalidate, scope, one_line(request.reason) or "operator"
            )
            effect.applied = True
        return effect

    async def ListInvalidations(
        self, request: pb.ListInvalidationsRequest, context: Context
    ) -> pb.ListInvalidationsResponse:
        return pb.ListInvalidationsResponse(
            invalidations=await self._store.read(list_invalidations)
        )
