"""The Edge and Render services, which proxies and renderers call."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from control.checks.forwarding import CheckForwarder
from control.db import fetches, targets, telemetry
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.jobs import Grant
from control.overrides import StoredOverrides
from control.pacing import YieldBudget
from control.rpc.interceptor import Context
from control.schedule.demand import CrawlerVisit, Demand
from control.schedule.dispatcher import Dispatcher
from control.schedule.fleet import Renderer
from prerender_core.errors import BadRequestError
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.telemetry.catalogue import is_declared
from prerender_core.urls import InvalidUrlError
from prerender_core.wording import one_line
from protos import edge_pb2_grpc, render_pb2_grpc
from protos.edge_pb2 import (
    AwaitRenderRequest,
    AwaitRenderResponse,
    CheckPageRequest,
    CheckPageResponse,
    HeartbeatResponse,
    NodeReport,
    Overrides,
    ReportVisitsRequest,
    ReportVisitsResponse,
    WatchOverridesRequest,
)
from protos.inputs_pb2 import Experiment
from protos.render_pb2 import ControlMessage, Job, Jobs, RendererMessage, Welcome
from protos.sharing_pb2 import SharingPermit

_COUNTER_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
LONGEST_WAIT = 600.0
MOST_REPORT_BYTES = 2 << 20


async def record_heartbeat(store: Store, sent: NodeReport) -> None:
    """Check a process's report on itself, and store the figures in it that we know."""
    if not (sent.name and sent.name.isprintable()) or sent.ByteSize() > MOST_REPORT_BYTES:
        raise BadRequestError("a heartbeat needs a name, and must be smaller than 2 MB")
    report = NodeReport()
    report.CopyFrom(sent)
    del report.samples[:]
    report.samples.extend(sample for sample in sent.samples if is_declared(sample))
    await store.write(telemetry.record_heartbeat, report)


def _unserved_seconds(tx: Transaction, key: str) -> float:
    """A page that has expired or been invalidated counts from when its render fell due."""
    if (target := targets.find(tx, key)) is None:
        return 0.0
    return max(0.0, tx.now - (target.unserved_since or target.due_at))


class EdgeServicer(edge_pb2_grpc.EdgeServicer):
    def __init__(
        self,
        demand: Demand,
        checks: CheckForwarder,
        settings: LiveSettings,
        store: Store,
        overrides: StoredOverrides,
    ) -> None:
        self._store = store
        self._overrides = overrides
        self._demand = demand
        self._checks = checks
        self._settings = settings

    async def ReportVisits(
        self, request: ReportVisitsRequest, context: Context
    ) -> ReportVisitsResponse:
        budget = YieldBudget(self._settings.current.control.yield_budget)
        visits = []
        for visit in request.visits:
            if location := self._page_at(visit.key):
                visits.append(CrawlerVisit(location, visit.kind))
            await budget.spend()
        counts = {name: n for name, n in request.counts.items() if _COUNTER_NAME.fullmatch(name)}
        counts["refused_not_a_page"] = len(request.visits) - len(visits)
        await self._checks.take(request)
        await self._demand.report(visits, counts)
        if request.fetches or request.fetch_counts:
            await self._store.write(fetches.record, request.fetches, request.fetch_counts)
        return ReportVisitsResponse()

    async def AwaitRender(
        self, request: AwaitRenderRequest, context: Context
    ) -> AwaitRenderResponse:
        location = self._page_at(request.key)
        if location is None:
            return AwaitRenderResponse(reason="not_a_page")
        unserved = await self._store.read(_unserved_seconds, location.key)
        answer = await self._demand.await_render(location, min(LONGEST_WAIT, request.wait_seconds))
        return AwaitRenderResponse(
            finished=answer.finished, reason=answer.reason, unserved_seconds=unserved
        )

    async def CheckPage(self, request: CheckPageRequest, context: Context) -> CheckPageResponse:
        status = await self._checks.wait_for(request.key, min(LONGEST_WAIT, request.wait_seconds))
        return CheckPageResponse(status=status)

    async def Heartbeat(self, request: NodeReport, context: Context) -> HeartbeatResponse:
        await record_heartbeat(self._store, request)
        return HeartbeatResponse()

    async def WatchOverrides(
        self, request: WatchOverridesRequest, context: Context
    ) -> AsyncIterator[Overrides]:
        async for values in self._overrides.watch():
            yield Overrides(values=values)

    def _page_at(self, key: str) -> Location | None:
        """Locate a page. A worker whose settings differ from ours may name one that is not."""
        with suppress(InvalidUrlError):
            location = self._settings.current.served.locate(key)
            return location if location.is_page else None
        return None


class RenderServicer(render_pb2_grpc.RenderServicer):
    def __init__(self, dispatcher: Dispatcher, settings: LiveSettings) -> None:
        self._dispatcher = dispatcher
        self._settings = settings

    async def Work(
        self, request_iterator: AsyncIterator[RendererMessage], context: Context
    ) -> AsyncIterator[ControlMessage]:
        messages = aiter(request_iterator)
        first = await anext(messages, None)
        if first is None or not first.HasField("hello"):
            raise BadRequestError("the stream must open with a Hello")
        renderer = self._dispatcher.connect(one_line(first.hello.name, 100) or context.peer())
        listening = asyncio.create_task(self._listen(renderer, messages))
        try:
            yield ControlMessage(welcome=Welcome())
            while sent := await renderer.outbox.get():
                if isinstance(sent, Experiment):
                    yield ControlMessage(experiment=sent)
                elif isinstance(sent, SharingPermit):
                    yield ControlMessage(permit=sent)
                else:
                    yield ControlMessage(jobs=Jobs(jobs=map(self._job_for, sent)))
        finally:
            listening.cancel()
            await asyncio.shield(self._dispatcher.disconnect(renderer))

    def _job_for(self, grant: Grant) -> Job:
        settings = self._settings.current
        return Job(
            token=grant.token,
            url=grant.key,
            devices=grant.devices,
            lease_seconds=settings.render.lease,
            # Only a rule reads whole answers. Otherwise the renderer's checksums are enough.
            omit_answers=not settings.probe.rules,
            may_share=grant.may_share,
        )

    async def _listen(self, renderer: Renderer, messages: AsyncIterator[RendererMessage]) -> None:
        try:
            async for message in messages:
                receiving = self._dispatcher.receive(renderer, message)
                # Released jobs must get back to the schedule even if the stream ends meanwhile.
                await (asyncio.shield(receiving) if message.HasField("release") else receiving)
        finally:
            renderer.offered = 0
            renderer.outbox.put_nowait(None)
