"""A circuit breaker, which keeps a slow or dead store from delaying requests."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

from prerender_core.tasks import Tasks

_STEP_SECONDS = 0.005
type Work[T] = Callable[[], Coroutine[Any, Any, T]]

FAILURES_TO_OPEN = 3
_PROBE_SECONDS = 0.5

log = structlog.get_logger()


class LoopTimer:
    """A timeout that stands still while this process is too busy to notice an answer.

    A burst of requests can hold the event loop for longer than a store is given. By the clock, all
    of them would then give up on answers that are already there, and go to the origin.
    """

    def __init__(self, seconds: float, on_end: Callable[[], None]) -> None:
        self._left = seconds
        self._on_end = on_end
        self._step()

    def cancel(self) -> None:
        self._timer.cancel()

    def _step(self) -> None:
        step, loop = min(self._left, _STEP_SECONDS), asyncio.get_running_loop()
        self._timer = loop.call_later(step, self._stepped, time.monotonic())

    def _stepped(self, began: float) -> None:
        took = time.monotonic() - began
        self._left -= took if took < 2 * _STEP_SECONDS else _STEP_SECONDS
        if self._left > 0:
            self._step()
        else:
            self._on_end()


class _Attempt[T]:
    """One piece of work. Its caller is released once, and its failure is reported once."""

    def __init__(self, report: Callable[[str, float], None]) -> None:
        self.outcome: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.started = time.monotonic()
        self._report = report
        self._has_failed = False
        self._timers: list[LoopTimer] = []

    def limit(self, *, release_after: float, fail_after: float) -> None:
        self._timers.append(LoopTimer(fail_after, lambda: self.fail("no answer in time")))
        if release_after < fail_after:
            self._timers.append(LoopTimer(release_after, self.release))

    def release(self, result: T | None = None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(result)

    def fail(self, cause: str) -> None:
        self.release()
        if not self._has_failed:
            self._has_failed = True
            self._report(cause, self.started)

    def end(self) -> None:
        self.release()
        while self._timers:
            self._timers.pop().cancel()


class Breaker:
    """Opens after a few failures in a row. Only `probe` then tries the store, until it is back."""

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
        """Give the work's result, or None if it was skipped, failed or is late. It then runs on."""
        attempt = _Attempt[T](self._failed)
        if self.is_open:
            attempt.release()
        else:
            self._tasks.start(self._run(attempt, work))
        if not attempt.outcome.done():
            # However little a request has left, the store fails only by the whole timeout.
            attempt.limit(release_after=timeout, fail_after=max(timeout, self._timeout()))
        return attempt.outcome

    async def close(self) -> None:
        self.is_open = True
        await self._tasks.cancel()

    async def _run[T](self, attempt: _Attempt[T], work: Work[T]) -> None:
        try:
            attempt.release(await work())
            # Background work is given longer, but only a quick answer shows health.
            if time.monotonic() - attempt.started <= self._timeout():
                self._failures = 0
        except Exception as error:  # whatever it is, the request must pass through
            attempt.fail(f"{type(error).__name__}: {error}")
        finally:
            attempt.end()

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
