"""Asks the control plane to check pages, once for all of a worker's crawlers."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

from prerender_core import serving
from prerender_core.clock import Clock
from prerender_core.freshness import Reading
from prerender_core.serving import CheckStatus
from prerender_core.settings.serving import ServeSettings
from prerender_core.tasks import Tasks
from protos.edge_pb2 import ReportVisitsRequest

MAX_WAITING = 250
MAX_REMEMBERED = 100_000
# A page whose check has settled nothing, or is still to come, is not asked about for this long.
REMEMBERED_FOR = 10.0
# After these, no page is asked about for so many seconds.
PAUSES = {CheckStatus.BUDGET: 0.1, CheckStatus.AWAY: 2.0, CheckStatus.OFF: 10.0}

_NEVER = -math.inf, CheckStatus.AWAY

type AskForCheck = Callable[[str, float], Awaitable[CheckStatus]]
"""Asks for a URL's check, with so many seconds to wait for it."""


class CheckRequests:
    """Keeps a flood of crawlers from becoming a flood of calls."""

    def __init__(self, ask: AskForCheck, tasks: Tasks, clock: Clock) -> None:
        self._ask = ask
        self._tasks = tasks
        self._clock = clock
        self._asking: dict[str, asyncio.Task[CheckStatus]] = {}
        self._behind: dict[str, None] = {}
        self._remembered: dict[int, tuple[float, CheckStatus]] = {}
        self._paused = _NEVER

    def status_now(
        self, key: str, reading: Reading, serve: ServeSettings, now: float
    ) -> CheckStatus | None:
        """Return the status to serve a page with at once, or None if its check comes first."""
        if status := serving.before_serving(reading, serve, now):
            return status
        at, status = self._paused
        if 0 <= now - at < PAUSES[status] and key not in self._asking:
            return status
        at, status = self._remembered.get(hash(key), _NEVER)
        return status if 0 <= now - at < min(serve.check_after or 0, REMEMBERED_FOR) else None

    def check_behind(self, key: str) -> CheckStatus:
        """Have a page checked soon, with nobody waiting."""
        if len(self._behind) < MAX_WAITING:
            self._behind[key] = None
        return self._note(key, CheckStatus.BEHIND)

    async def wait_for(self, key: str, seconds: float) -> CheckStatus:
        """Have a page checked now. It never raises, and returns in time."""
        if (asking := self._asking.get(key)) is None:
            asking = self._asking[key] = self._tasks.start(self._ask_and_note(key, seconds))
            asking.add_done_callback(lambda _: self._asking.pop(key))
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(asking), seconds)
        return CheckStatus.TIMEOUT

    def move_into(self, report: ReportVisitsRequest) -> None:
        report.unchecked.extend(self._behind)
        self._behind.clear()

    async def _ask_and_note(self, key: str, seconds: float) -> CheckStatus:
        return self._note(key, await self._ask(key, seconds))

    def _note(self, key: str, status: CheckStatus) -> CheckStatus:
        if status in PAUSES:
            self._paused = self._clock.now(), status
        elif status is not CheckStatus.CHECKED:  # the store says that
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[hash(key)] = self._clock.now(), status
        return status
