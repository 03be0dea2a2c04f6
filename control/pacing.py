"""Sharing the event loop: yielding during long work, and sleeping between rounds of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.tasks import keep_running


class YieldBudget:
    """Yields on elapsed time, because how long a row takes depends on the row and the machine."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since = time.perf_counter()

    @property
    def is_spent(self) -> bool:
        """Whether it is time to yield, for loops so tight that even an idle `await` shows."""
        return time.perf_counter() - self._since >= self._seconds

    async def spend(self) -> None:
        if self.is_spent:
            await asyncio.sleep(0)
            self._since = time.perf_counter()


class Alarm:
    """Wakes one sleeper at a given moment, or as soon as it is rung."""

    def __init__(self, clock: Clock, rung_by: LiveSettings | None = None) -> None:
        """With `rung_by`, every change of those settings rings it."""
        self._clock = clock
        self._rung = asyncio.Event()
        if rung_by:
            rung_by.on_change(lambda _: self.ring())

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
    """Run `step` for ever. It returns when it next wants to run, and a fault only delays that."""

    async def rounds() -> None:
        while True:
            await alarm.sleep_until(await step())

    await keep_running(name, rounds)
