"""Reports visits to the control plane, and waits there for checks and renders."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any, Self

import grpc
import structlog
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from prerender_core.clock import Clock
from prerender_core.rpc import bearer, open_channel
from prerender_core.serving import CheckStatus
from prerender_core.settings.services import ControlSettings
from prerender_core.settings.values import HOUR
from prerender_core.tasks import Tasks
from protos.edge_pb2 import (
    AwaitRenderRequest,
    AwaitRenderResponse,
    CheckPageRequest,
    ReportVisitsRequest,
    Visit,
)
from protos.edge_pb2_grpc import EdgeStub
from proxy_addons.edge.checks import CheckRequests
from proxy_addons.edge.fetches import FetchBuffer
from proxy_addons.edge.hints import HintBuffer

MAX_WAITING = 10_000
MAX_RECENT = 200_000
BATCH = 250
REPORT_EVERY = 0.2
REPORT_TIMEOUT = 10.0
HEALTH_EVERY = 0.25
HEALTH_TIMEOUT = 1.0
MAX_WAITS = 1000
# Time for the control plane's own "timeout" to arrive.
_REPLY_MARGIN = 0.25

log = structlog.get_logger()


class _NoReplyError(Exception):
    """The control plane gave no answer. The message is the reason, in the log's words."""


class VisitBuffer:
    """Holds one visit for each URL. Hits have their own room, so they never crowd out misses."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._misses: dict[str, Visit.Kind.ValueType] = {}
        self._hits: dict[str, Visit.Kind.ValueType] = {}
        self._counts: Counter[str] = Counter()
        # A hit only holds off retirement, so one an hour is plenty.
        self._recent: set[int] = set()
        self._recent_until = clock.now() + HOUR
        self.fetches = FetchBuffer(clock, self.count)
        self.hints = HintBuffer()

    def add(self, key: str, kind: Visit.Kind.ValueType) -> None:
        if kind == Visit.KIND_SEEN:
            self.saw(key)
        else:
            self._keep(self._misses, key, kind)

    def saw(self, key: str) -> None:
        if hash(key) not in self._recent and self._keep(self._hits, key, Visit.KIND_SEEN):
            self._recent.add(hash(key))

    def count(self, name: str) -> None:
        self._counts[name] += 1

    def take(self) -> ReportVisitsRequest | None:
        if (now := self._clock.now()) >= self._recent_until or len(self._recent) >= MAX_RECENT:
            self._recent, self._recent_until = set(), now + HOUR
        self.fetches.forget_old(now)
        report = ReportVisitsRequest(counts=self._counts)
        self._counts = Counter()
        for waiting in (self._misses, self._hits):
            for key in list(islice(waiting, BATCH - len(report.visits))):
                report.visits.add(key=key, kind=waiting.pop(key))
        # A fetch of a new URL must not arrive before the miss that gives that URL a row.
        self.fetches.move_into(report, 0 if self._misses else BATCH)
        self.hints.move_into(report)
        return report if report.ListFields() else None

    def put_back(self, report: ReportVisitsRequest) -> None:
        self._counts.update(dict(report.counts))
        self.fetches.put_back(report)
        for visit in report.visits:
            waiting = self._hits if visit.kind == Visit.KIND_SEEN else self._misses
            self._keep(waiting, visit.key, waiting.get(visit.key, visit.kind))

    def _keep(
        self, waiting: dict[str, Visit.Kind.ValueType], key: str, kind: Visit.Kind.ValueType
    ) -> bool:
        if len(waiting) >= MAX_WAITING and key not in waiting:
            self.count("visits_shed")
            return False
        waiting[key] = kind
        return True


class EdgeClient:
    """A proxy's client of the control plane, which never makes a crawler wait for a frozen one.

    A dead control plane refuses calls at once, but a frozen one would hold each for its whole
    wait. So its health is checked while anyone waits, and nobody waits while that check fails.
    """

    def __init__(self, control: ControlSettings, token: str, clock: Clock) -> None:
        self.visits = VisitBuffer(clock)
        self._control = control
        self._metadata = bearer(token)
        self._waits: set[grpc.aio.Call] = set()
        self._tasks = Tasks()
        self.checks = CheckRequests(self._check_page, self._tasks, clock)
        self._is_frozen = False
        self._is_failing = False

    async def __aenter__(self) -> Self:
        self._channel = open_channel(self._control.target, self._control.tls)
        self._stub = EdgeStub(self._channel)
        self._tasks.keep_running("visit_reports", self._keep_reporting)
        self._tasks.keep_running("control_health", self._keep_checking_health)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._tasks.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._report(), HEALTH_TIMEOUT)
        await self._channel.close()

    async def await_render(self, key: str, seconds: float) -> AwaitRenderResponse:
        """Report a miss and wait for its render. It never raises, and returns in time."""
        request = AwaitRenderRequest(key=key, wait_seconds=seconds)
        try:
            return await self._call(self._stub.AwaitRender, request, seconds)
        except _NoReplyError as error:
            self.visits.add(key, Visit.KIND_MISSED)
            return AwaitRenderResponse(reason=str(error))
        except asyncio.CancelledError:
            self.visits.add(key, Visit.KIND_MISSED)
            raise

    async def _check_page(self, key: str, seconds: float) -> CheckStatus:
        if not self._is_failing:
            request = CheckPageRequest(key=key, wait_seconds=seconds)
            with suppress(_NoReplyError):
                reply = await self._call(self._stub.CheckPage, request, seconds + HEALTH_TIMEOUT)
                known = reply.status in CheckStatus  # a later release may have more words
                return CheckStatus(reply.status) if known else CheckStatus.UNKNOWN
        return CheckStatus.AWAY

    async def _call[Asked, Replied](
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[Asked, Replied],
        request: Asked,
        seconds: float,
    ) -> Replied:
        """Make a call that a crawler waits for, or raise _NoReplyError with the reason."""
        if len(self._waits) >= MAX_WAITS:
            raise _NoReplyError("busy")
        if not self._is_frozen:
            timeout = seconds + _REPLY_MARGIN if seconds else HEALTH_TIMEOUT
            self._waits.add(call := method(request, metadata=self._metadata, timeout=timeout))
            try:
                return await call
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise _NoReplyError("timeout") from None
            except asyncio.CancelledError:
                # A failed health check cancels the call, which is not the caller being cancelled.
                if (caller := asyncio.current_task()) and caller.cancelling():
                    raise
            finally:
                self._waits.discard(call)
        raise _NoReplyError("control_unavailable")

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY)
            await self._report()

    async def _report(self) -> None:
        while True:
            report = self.visits.take() or ReportVisitsRequest()
            self.checks.move_into(report)
            if not report.ListFields():
                return
            try:
                await self._stub.ReportVisits(
                    report, metadata=self._metadata, timeout=REPORT_TIMEOUT
                )
            except grpc.aio.AioRpcError as error:
                self.visits.put_back(report)
                if not self._is_failing:
                    cause = error.code().name.lower()
                    log.warning(
                        "control_unreachable", address=str(self._control.target), error=cause
                    )
                self._is_failing = True
                return
            if self._is_failing:
                log.info("control_reachable", address=str(self._control.target))
            self._is_failing = False
            if max(len(report.visits), len(report.fetches)) < BATCH:
                return

    async def _keep_checking_health(self) -> None:
        health: Any = HealthStub(self._channel)  # its type stubs omit Check
        while True:
            await asyncio.sleep(HEALTH_EVERY)
            if not (self._waits or self._is_frozen):
                continue
            try:
                await health.Check(
                    HealthCheckRequest(), metadata=self._metadata, timeout=HEALTH_TIMEOUT
                )
                self._is_frozen = False
            except grpc.aio.AioRpcError as error:
                self._is_frozen = error.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            if self._is_frozen:
                for call in list(self._waits):
                    call.cancel()
