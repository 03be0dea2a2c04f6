import asyncio

from prerender_core.settings.values import parse_duration

START = 1_800_000_000.0  # 2027-01-15T08:00:00Z


class FakeClock:
    def __init__(self, now=START):
        self._now = now
        self._sleepers = {}

    def now(self):
        return self._now

    async def sleep(self, seconds):
        if seconds <= 0:
            return await asyncio.sleep(0)
        wake = asyncio.get_running_loop().create_future()
        self._sleepers[wake] = self._now + seconds
        try:
            return await wake
        finally:
            del self._sleepers[wake]

    def advance(self, by):
        """`by` is seconds, or a duration such as "6h"."""
        self._now += parse_duration(by) if isinstance(by, str) else by
        for wake, at in self._sleepers.items():
            if at <= self._now and not wake.done():
                wake.set_result(None)
