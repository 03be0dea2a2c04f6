"""Admin's calls for health, traffic, search and settings."""

from control.db import audit, positions, telemetry
from control.db.store import Store
from control.overrides import StoredOverrides
from control.reports.explanation import read_history
from control.reports.health.checks import run_check
from control.reports.health.monitor import HealthMonitor
from control.reports.search import search
from control.reports.settings import list_settings
from control.reports.traffic import read_negative_cache, read_traffic
from control.rpc.audit import CALLER
from control.rpc.interceptor import Context
from control.rpc.paging import Pager, page_position
from prerender_core.settings.live import LiveSettings
from protos import operations_pb2 as pb

_BEYOND_EVERY_ID = 1 << 62


class OperationsCalls:
    _store: Store
    _settings: LiveSettings
    _health: HealthMonitor
    _overrides: StoredOverrides

    async def GetHealth(self, request: pb.GetHealthRequest, context: Context) -> pb.Health:
        return await self._health.health()

    async def GetTraffic(self, request: pb.GetTrafficRequest, context: Context) -> pb.Traffic:
        return await self._store.read(read_traffic, request.window_seconds)

    async def GetQueue(self, request: pb.GetQueueRequest, context: Context) -> pb.Queue:
        survey = await self._health.survey()
        survey.queue.changed.CopyFrom(run_check("changed_waiting", survey))
        return survey.queue

    async def ListNodes(
        self, request: pb.ListNodesRequest, context: Context
    ) -> pb.ListNodesResponse:
        heard = await self._store.read(telemetry.nodes)
        page, token = Pager(request).of((node.summary() for node in heard), lambda node: node.name)
        return pb.ListNodesResponse(nodes=page, next_page_token=token)

    async def GetNegativeCache(
        self, request: pb.GetNegativeCacheRequest, context: Context
    ) -> pb.NegativeCacheStatus:
        return await self._store.read(read_negative_cache, request.window_seconds)

    async def SearchUrls(
        self, request: pb.SearchUrlsRequest, context: Context
    ) -> pb.SearchUrlsResponse:
        page = Pager(request)
        found, place = await self._store.read(search, request, page.after, page.size)
        urls, token = page.cut(found, lambda url: url.key)
        return pb.SearchUrlsResponse(
            urls=urls, next_page_token=token, position=place and page_position(place)
        )

    async def GetUrlHistory(
        self, request: pb.GetUrlHistoryRequest, context: Context
    ) -> pb.UrlHistory:
        key = self._settings.current.served.locate_claimed(request.url).key
        return await self._store.read(read_history, key)

    async def ListSettings(
        self, request: pb.ListSettingsRequest, context: Context
    ) -> pb.ListSettingsResponse:
        every = await self._store.read(list_settings, self._settings.ignored)
        matching = (setting for setting in every if setting.key.startswith(request.prefix))
        page, token = Pager(request).of(matching, lambda setting: setting.key)
        return pb.ListSettingsResponse(settings=page, next_page_token=token)

    async def UpdateSettings(
        self, request: pb.UpdateSettingsRequest, context: Context
    ) -> pb.UpdateSettingsResponse:
        overrides = await self._overrides.update(request, by=CALLER.get().holder)
        return pb.UpdateSettingsResponse(overrides=overrides)

    async def ListChanges(
        self, request: pb.ListChangesRequest, context: Context
    ) -> pb.ListChangesResponse:
        page = Pager(request)
        after = page.after_id
        found = await self._store.read(audit.changes, after or _BEYOND_EVERY_ID, page.fetch)
        changes, token = page.cut(found, lambda change: str(change.id))
        answer = pb.ListChangesResponse(changes=changes, next_page_token=token)
        if request.locate:
            place = await self._store.read(positions.ADMIN_CALLS.position, after, page.size)
            answer.position.CopyFrom(page_position(place))
        return answer
