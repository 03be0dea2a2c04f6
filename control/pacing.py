"""Sharing the event loop: yielding during long work, and sleeping between rounds of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from prerender_core.clock import Clock
from prerender_core.store.connection import StoreError

log = structlog.get_logger()

RETRY_AFTER_FAULT = 1.0


class YieldBudget:
    """Yields on elapsed time, because how long a row takes depends on the row and the machine."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since = time.perf_counter()

    @property
    def is_spent(self) -> bool:
        """For loops so tight that even an idle `await` shows."""
        return time.perf_counter() - self._since >= self._seconds

    async def spend(self) -> None:
        if self.is_spent:
            await asyncio.sleep(0)
            self._since = time.perf_counter()


class Alarm:
    """Wakes one sleeper at a given moment, or as soon as it is rung."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def sleep_until(self, moment: float) -> None:
        if not self._rung.is_set():
            timer = asyncio.create_task(self._ring_at(moment))
            try:
                await self._rung.wait()
            finally:
                timer.cancel()
        self._rung.clear()

    async def _ring_at(self, moment: float) -> None:
        await self._clock.sleep(max(0.0, moment - self._clock.now()))
        self.ring()


async def repeat(name: str, alarm: Alarm, step: Callable[[], Awaitable[float]]) -> None:
    """Run `step` for ever. It returns when it next wants to run; a fault only delays that."""
    logged = None
    while True:
        try:
            again_at = await step()
        except Exception as error:
            if repr(error) != logged:  # a store that stays away would fill the log
                log_fault("task_failed", error, task=name)
            logged = repr(error)
            await asyncio.sleep(RETRY_AFTER_FAULT)
        else:
            logged = None
            await alarm.sleep_until(again_at)


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    """A store that is away needs one line. Anything else is a bug, and needs its traceback."""
    if not isinstance(error, StoreError):
        fields["exc_info"] = error
    log.error(event, reason=str(error), **fields)
