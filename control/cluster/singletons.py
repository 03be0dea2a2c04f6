"""Jobs that run once at a time."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from prerender_core.store.connection import StoreError


class LeaseLostError(StoreError):
    def __init__(self, job: str) -> None:
        super().__init__(f"another control plane has taken over the job {job}")


class Singletons:
    """For the one control plane that SQLite has."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def alone(self, job: str) -> AsyncIterator[None]:
        """Waits for its turn. The body ends with LeaseLostError if the job is taken over."""
        async with self._locks[job]:
            yield

    async def is_running(self, job: str) -> bool:
        return self._locks[job].locked()

    async def lead(self, job: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run endless `work` whenever no other control plane does."""
        while True:
            with suppress(LeaseLostError):
                async with self.alone(job):
                    await work()
