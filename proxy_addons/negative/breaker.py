"""Keeps a slow or dead store from costing requests anything."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

from proxy_addons.negative.patience import Patience
from proxy_addons.negative.tasks import Tasks

log = structlog.get_logger()

type Work[T] = Callable[[], Coroutine[Any, Any, T]]

FAILURES_TO_OPEN = 3
_PROBE_SECONDS = 0.5


class Breaker:
    """Opens after a few failures in a row. No request then tries the store; `probe` does."""

    def __init__(
        self, probe: Work[bool], timeout: Callable[[], float], count: Callable[[str], None]
    ) -> None:
        self.is_open = False
        self._probe = probe
        self._timeout = timeout
        self._count = count
        self._failures = 0
        self._failed_at = 0.0
        self._tasks = Tasks()

    def attempt[T](self, work: Work[T], timeout: float) -> asyncio.Future[T | None]:
        """The work's result, or None if it was skipped, failed or is late. Late work runs on."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T | None] = loop.create_future()
        if self.is_open:
            outcome.set_result(None)
            return outcome

        started, usual, has_failed = time.monotonic(), self._timeout(), False
        timers: list[Patience] = []

        def release(result: T | None = None) -> None:
            if not outcome.done():
                outcome.set_result(result)

        def fail(cause: str = "no answer in time") -> None:
            nonlocal has_failed
            if not has_failed:
                has_failed = True
                release()
                self._failed(cause, started)

        async def run() -> None:
            try:
                release(await work())
                # Background work is given longer, but only a request's pace is good health.
                if time.monotonic() - started <= usual:
                    self._failures = 0
            except Exception as error:  # whatever it is, the request must pass through
                fail(f"{type(error).__name__}: {error}")
            finally:
                release()
                for timer in timers:
                    timer.cancel()

        self._tasks.start(run())
        if not outcome.done():
            # However little a request has left, the store fails only by the whole timeout.
            timers.append(Patience(max(timeout, usual), fail))
            if timeout < usual:
                timers.append(Patience(timeout, release))
        return outcome

    async def close(self) -> None:
        self.is_open = True
        await self._tasks.cancel()

    def _failed(self, cause: str, started: float) -> None:
        self._count("store_errors")
        if started < self._failed_at:
            return  # one stall of the store fails everything that is in flight
        self._failed_at = time.monotonic()
        self._failures += 1
        if self._failures >= FAILURES_TO_OPEN and not self.is_open:
            self.is_open = True
            self._count("breaker_opened")
            log.warning("negative_store_unavailable", cause=cause)
            self._tasks.start(self._recover())

    async def _recover(self) -> None:
        while self.is_open:
            await asyncio.sleep(_PROBE_SECONDS)
            self.is_open = not await self._is_healthy()
        self._failures = 0
        log.info("negative_store_recovered")

    async def _is_healthy(self) -> bool:
        started = time.monotonic()
        try:
            await self._probe()
        except Exception:
            return False
        return time.monotonic() - started <= self._timeout()
