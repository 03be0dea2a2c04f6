"""Passes requests for checks to the control plane that runs the probe.

Only that one knows how much of the probe's rate is left, and which checks are under way.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import batched
from typing import Any

from control.checks.queue import CheckQueue
from prerender_core.serving import CheckStatus
from prerender_core.tasks import Tasks
from protos.edge_pb2 import Hint, ReportVisitsRequest

# Time for the other plane's own "timeout" to arrive.
REPLY_MARGIN = 0.5
HINTS_IN_A_MESSAGE = 200

type CheckMessage = tuple[Any, ...]


class CheckForwarder:
    """With one control plane, it only hands requests to that plane's queue."""

    def __init__(self, queue: CheckQueue) -> None:
        self.tell_others: Callable[[CheckMessage], None] | None = None
        self.tasks = Tasks()
        self._queue = queue
        self._replies: defaultdict[str, set[asyncio.Future[CheckStatus]]] = defaultdict(set)

    async def wait_for(self, key: str, seconds: float) -> CheckStatus:
        if self._queue.is_running or self.tell_others is None:
            return await self._queue.wait_for(key, seconds)
        reply: asyncio.Future[CheckStatus] = asyncio.get_running_loop().create_future()
        self._replies[key].add(reply)
        try:
            self.tell_others(("check", key, seconds))
            with suppress(TimeoutError):
                return await asyncio.wait_for(reply, seconds + REPLY_MARGIN)
            return CheckStatus.AWAY
        finally:
            self._replies[key].remove(reply)
            if not self._replies[key]:
                del self._replies[key]

    async def take(self, report: ReportVisitsRequest) -> None:
        if self._queue.is_running or self.tell_others is None:
            await self._queue.take(report)
            return
        for key in report.unchecked:
            self.tell_others(("unchecked", key))
        for hints in batched(report.hints, HINTS_IN_A_MESSAGE):
            self.tell_others(("hints", *((hint.url, hint.etag) for hint in hints)))

    def hear(self, message: CheckMessage) -> None:
        """Take another plane's message."""
        match message:
            case "checked", key, status:
                for reply in self._replies.get(key, ()):
                    if not reply.done():
                        reply.set_result(CheckStatus(status))
            case _ if not self._queue.is_running:
                pass
            case "check", key, seconds:
                self.tasks.start(self._check_and_reply(key, seconds))
            case "unchecked", key:
                self.tasks.start(self._queue.take(ReportVisitsRequest(unchecked=[key])))
            case "hints", *pairs:
                hints = [Hint(url=url, etag=etag) for url, etag in pairs]
                self.tasks.start(self._queue.take(ReportVisitsRequest(hints=hints)))

    async def _check_and_reply(self, key: str, seconds: float) -> None:
        assert self.tell_others is not None
        self.tell_others(("checked", key, await self._queue.wait_for(key, seconds)))
