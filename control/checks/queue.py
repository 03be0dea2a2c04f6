"""Runs checks of single pages within the probe's rate, once for everybody who asks."""

import asyncio
import math
from collections import OrderedDict
from enum import StrEnum, auto
from itertools import islice

from control.checks.hints import HintedPages
from control.db import targets, telemetry
from control.db.store import Store
from control.pacing import Alarm, repeat
from control.probe.fetcher import UrgentTerms
from control.probe.single import SingleChecker
from control.probe.verdicts import CheckOutcome, CheckVerdict, PageCheck
from prerender_core.clock import Clock
from prerender_core.freshness import is_within
from prerender_core.serving import CheckStatus
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR
from prerender_core.tasks import Tasks
from prerender_core.telemetry.catalogue import PAGE_CHECKS
from prerender_core.telemetry.meters import Meters
from protos.edge_pb2 import ReportVisitsRequest

MAX_QUEUED = 2000
MAX_REMEMBERED = 100_000
MOST_AT_ONCE = 250
# A check that has begun is finished even if it is late, or its first requests would be wasted.
LONGEST_TURN = 10.0
# A page whose check failed is tried again this soon, and not only after `serve.check_after`.
RETRY_AFTER = 10.0


class CheckCause(StrEnum):
    WAITING = auto()
    BEHIND = auto()
    HINT = auto()


class CheckQueue:
    """It works only while `run` does, which is on the control plane that runs the probe."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        checker: SingleChecker,
        meters: Meters,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._checker = checker
        self._counts = meters.values(PAGE_CHECKS)
        self._hinted = HintedPages(store, clock)
        self._tasks: Tasks | None = None
        self._running: dict[str, asyncio.Task[CheckStatus]] = {}
        self._queued: OrderedDict[str, int | None] = OrderedDict()
        """Pages that nobody waits for, each with the URL of the hint that named it, if one did."""
        self._unsettled: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """When a page's check settled nothing, and for how long that stands."""
        self._has_room = Alarm(clock)
        self._requests_per_check = 2.0
        self._shed = 0

    @property
    def is_running(self) -> bool:
        return self._tasks is not None

    async def run(self) -> None:
        async with Tasks() as self._tasks:
            try:
                await repeat("checks", self._has_room, self._start_queued)
            finally:
                self._tasks = None

    async def wait_for(self, key: str, seconds: float) -> CheckStatus:
        """Check a page for a crawler, if that can be done in time, and otherwise afterwards."""
        if not self._settings.current.probe.enabled:
            return CheckStatus.OFF
        if (running := self._running.get(key)) is None:
            if self._is_unsettled(key):
                return CheckStatus.UNKNOWN
            if len(self._running) >= self._room(seconds):
                self._enqueue(key)
                return CheckStatus.BUDGET
            if (running := self._start(key, CheckCause.WAITING)) is None:
                return CheckStatus.AWAY
        await asyncio.wait([running], timeout=seconds)
        if not running.done():
            return CheckStatus.TIMEOUT
        return CheckStatus.AWAY if running.cancelled() or running.exception() else running.result()

    async def take(self, report: ReportVisitsRequest) -> None:
        """Queue the pages that a proxy has served unchecked, and those that its hints name."""
        probe = self._settings.current.probe
        if not probe.enabled:
            return
        for key in report.unchecked:
            if not self._is_unsettled(key):
                self._enqueue(key)
        if probe.hints and report.hints:
            for key, url in (await self._hinted.find(report.hints)).items():
                self._enqueue(key, url)

    def _room(self, seconds: float) -> float:
        """Return how many checks the rate can finish in that time."""
        return min(max(self._checker.rate * seconds / self._requests_per_check, 1), MOST_AT_ONCE)

    def _enqueue(self, key: str, hinted_by: int | None = None) -> None:
        """Put a hinted page first, and any other last."""
        if hinted_by is not None or key not in self._queued:
            self._queued[key] = hinted_by
            self._queued.move_to_end(key, last=hinted_by is None)
        if len(self._queued) > MAX_QUEUED:
            self._queued.popitem()
            self._shed += 1
        self._has_room.ring()

    async def _start_queued(self) -> float:
        """Fill a quarter of the room, so that a crawler who comes next is not kept waiting."""
        room = self._room(self._settings.current.serve.check_wait or 1) / 4
        for key in list(islice(self._queued, MOST_AT_ONCE)):
            if len(self._running) >= room:
                break
            if key not in self._running:  # one that is running may have begun before the hint
                url = self._queued.pop(key)
                self._start(key, CheckCause.BEHIND if url is None else CheckCause.HINT, url)
        if shed := self._shed:
            self._shed = 0
            await self._store.write(telemetry.count, {"checks_shed": shed})
        return self._clock.now() + HOUR

    def _start(
        self, key: str, cause: CheckCause, hinted_by: int | None = None
    ) -> asyncio.Task[CheckStatus] | None:
        if self._tasks is None:
            return None
        running = self._running[key] = self._tasks.start(self._check(key, cause, hinted_by))
        running.add_done_callback(lambda _: self._end(key))
        return running

    def _end(self, key: str) -> None:
        del self._running[key]
        if self._queued:
            self._has_room.ring()

    async def _check(self, key: str, cause: CheckCause, hinted_by: int | None) -> CheckStatus:
        serve = self._settings.current.serve
        if cause is not CheckCause.HINT:
            # Another worker may have had it checked since this one read the store.
            target = await self._store.read(targets.find, key)
            if target is None or target.checked_at is None or serve.check_after is None:
                return CheckStatus.UNKNOWN
            if is_within(serve.check_after, target.checked_at, self._clock.now()):
                return CheckStatus.CHECKED
        terms = UrgentTerms(max_wait=LONGEST_TURN, first_party_only=not serve.check_other_hosts)
        found = await self._checker.check(key, terms)
        self._counts[cause, found.verdict] += 1
        if found.requests:
            self._requests_per_check += (found.requests - self._requests_per_check) / 8
        if hinted_by is not None and found.verdict is CheckVerdict.CHANGED:
            self._hinted.borne_out(hinted_by)
        if found.is_conclusive:
            self._unsettled.pop(key, None)
            return CheckStatus.CHECKED
        self._note_unsettled(key, found)
        return CheckStatus.UNKNOWN

    def _note_unsettled(self, key: str, found: PageCheck) -> None:
        is_passing = found.outcome in (CheckOutcome.FAILED, CheckOutcome.ACTION_FAILED)
        self._unsettled.pop(key, None)
        self._unsettled[key] = self._clock.now(), RETRY_AFTER if is_passing else math.inf
        if len(self._unsettled) > MAX_REMEMBERED:
            self._unsettled.popitem(last=False)

    def _is_unsettled(self, key: str) -> bool:
        at, longest = self._unsettled.get(key, (0.0, 0.0))
        check_after = self._settings.current.serve.check_after or 0.0
        return is_within(min(longest, check_after), at, self._clock.now())
