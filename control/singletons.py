"""Jobs that only one control plane may run at a time.

On one machine that takes a lock. Across machines it takes a lease, whose fence every write of the
job checks and holds until it commits. So a control plane that was frozen past its lease can wake,
and still write nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from control.db import cluster
from control.db.store import Store, fenced_by
from control.db.transaction import Transaction
from prerender_core.store.connection import StoreError

log = structlog.get_logger()

ASK_EVERY = 0.25


class LeaseLostError(StoreError):
    def __init__(self, job: str) -> None:
        super().__init__(f"another control plane has taken over the job {job}")


class Singletons:
    """Runs each job once at a time on the one control plane that SQLite has."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def alone(self, job: str) -> AsyncIterator[None]:
        """Wait for the job's turn. The body ends with LeaseLostError if it is taken over."""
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


class LeasedSingletons(Singletons):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._held: dict[int, asyncio.Timeout] = {}

    @asynccontextmanager
    async def alone(self, job: str) -> AsyncIterator[None]:
        async with super().alone(job):
            fence = await self._wait_for(job)
            log.info("lease_taken", job=job, fence=fence)
            try:
                async with asyncio.timeout(None) as tenure:
                    self._held[fence] = tenure
                    with fenced_by(partial(_check, job=job, fence=fence)):
                        yield
            except TimeoutError:
                if not tenure.expired():
                    raise
                log.warning("lease_lost", job=job, fence=fence)
                raise LeaseLostError(job) from None
            finally:
                self._held.pop(fence, None)
                with suppress(StoreError):  # it will run out instead
                    await self._store.write(cluster.release_lease, fence)

    async def is_running(self, job: str) -> bool:
        return await super().is_running(job) or await self._store.write(cluster.is_leased, job)

    async def renew(self) -> None:
        """Renew the leases, and stop each job that has been taken over."""
        if fences := list(self._held):
            for fence in set(fences).difference(
                await self._store.write(cluster.renew_leases, fences)
            ):
                if tenure := self._held.pop(fence, None):
                    tenure.reschedule(0)

    async def _wait_for(self, job: str) -> int:
        while True:
            try:
                if fence := await self._store.write(cluster.take_lease, job):
                    return fence
            except LeaseLostError:  # that of the job which is asking
                raise
            except StoreError:  # the heartbeat tells of it
                pass
            await asyncio.sleep(ASK_EVERY)


def _check(tx: Transaction, job: str, fence: int) -> None:
    if not cluster.hold_fence(tx, fence):
        raise LeaseLostError(job)
