import re
from collections.abc import AsyncIterator
from contextlib import suppress

from control.health.monitor import HealthMonitor
from control.overrides.keeper import OverrideKeeper
from control.pacing import YieldBudget
from control.rpc.guard import Context
from control.schedule.demand import Demand
from control.schedule.visits import Sighting
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.urls import InvalidUrlError
from protos import edge_pb2_grpc
from protos.edge_pb2 import (
    AwaitRenderRequest,
    AwaitRenderResponse,
    HeartbeatResponse,
    NodeReport,
    Overrides,
    ReportVisitsRequest,
    ReportVisitsResponse,
    WatchOverridesRequest,
)

_COUNTER_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
LONGEST_WAIT = 600.0


class EdgeServicer(edge_pb2_grpc.EdgeServicer):
    def __init__(
        self,
        demand: Demand,
        settings: LiveSettings,
        health: HealthMonitor,
        overrides: OverrideKeeper,
    ) -> None:
        self._health = health
        self._overrides = overrides
        self._demand = demand
        self._settings = settings

    async def ReportVisits(
        self, request: ReportVisitsRequest, context: Context
    ) -> ReportVisitsResponse:
        budget = YieldBudget(self._settings.current.control.yield_budget)
        sightings = []
        for visit in request.visits:
            if location := self._page_at(visit.key):
                sightings.append(Sighting(location, visit.kind))
            await budget.spend()
        counts = {name: n for name, n in request.counts.items() if _COUNTER_NAME.fullmatch(name)}
        counts["refused_not_a_page"] = len(request.visits) - len(sightings)
        await self._demand.report(sightings, counts)
        return ReportVisitsResponse()

    async def AwaitRender(
        self, request: AwaitRenderRequest, context: Context
    ) -> AwaitRenderResponse:
        location = self._page_at(request.key)
        if location is None:
            return AwaitRenderResponse(reason="not_a_page")
        answer = await self._demand.await_render(location, min(LONGEST_WAIT, request.wait_seconds))
        return AwaitRenderResponse(finished=answer.finished, reason=answer.reason)

    async def Heartbeat(self, request: NodeReport, context: Context) -> HeartbeatResponse:
        await self._health.heartbeat(request)
        return HeartbeatResponse()

    async def WatchOverrides(
        self, request: WatchOverridesRequest, context: Context
    ) -> AsyncIterator[Overrides]:
        async for values in self._overrides.watch():
            yield Overrides(values=values)

    def _page_at(self, key: str) -> Location | None:
        """None when the worker's settings differ from ours, as they do during a roll-out."""
        with suppress(InvalidUrlError):
            location = self._settings.current.served.locate(key)
            return location if location.is_page else None
        return None
