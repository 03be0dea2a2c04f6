"""Singleton jobs under leases.

Each grant has a new fence, which every write of the job checks and holds until it commits. So a
control plane that was frozen past its lease can wake, and still write nothing.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from control.cluster.singletons import LeaseLostError, Singletons
from control.store import Store, Transaction, fenced_by
from prerender_core.store.clock import DATABASE_NOW
from prerender_core.store.connection import StoreError

log = structlog.get_logger()

ASK_EVERY = 0.25


class LeasedSingletons(Singletons):
    def __init__(self, line: Store) -> None:
        super().__init__()
        self._line = line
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
                    await self._line.write(_release, fence)

    async def is_running(self, job: str) -> bool:
        return await super().is_running(job) or await self._line.write(_is_held, job)

    async def renew(self) -> None:
        """Also stops each job that has been taken over."""
        if fences := list(self._held):
            for fence in set(fences).difference(await self._line.write(_renew, fences)):
                if tenure := self._held.pop(fence, None):
                    tenure.reschedule(0)

    async def _wait_for(self, job: str) -> int:
        while True:
            try:
                if fence := await self._line.write(_take, job):
                    return fence
            except LeaseLostError:  # that of the job which is asking
                raise
            except StoreError:  # the heartbeat tells of it
                pass
            await asyncio.sleep(ASK_EVERY)


# None of these waits for a lock, so a job's long transaction never delays a heartbeat.


def _take(tx: Transaction, job: str) -> int | None:
    if not tx.db.row("SELECT 1 FROM job_leases WHERE job = :job", job=job):
        tx.db.run(
            "INSERT INTO job_leases (job, until) VALUES (:job, 0) ON CONFLICT DO NOTHING", job=job
        )
    fence: int | None = tx.db.value(
        f"UPDATE job_leases SET fence = DEFAULT, until = {DATABASE_NOW} + :term WHERE job = ("
        f" SELECT job FROM job_leases WHERE job = :job AND until <= {DATABASE_NOW}"
        " FOR UPDATE SKIP LOCKED) RETURNING fence",
        job=job,
        term=tx.settings.control.failover_after,
    )
    return fence


def _renew(tx: Transaction, fences: list[int]) -> list[int]:
    return tx.db.column(
        f"UPDATE job_leases SET until = {DATABASE_NOW} + :term WHERE fence IN ("
        " SELECT fence FROM job_leases WHERE fence IN :fences FOR NO KEY UPDATE SKIP LOCKED"
        ") RETURNING fence",
        fences=fences,
        term=tx.settings.control.failover_after,
    )


def _release(tx: Transaction, fence: int) -> None:
    tx.db.run("UPDATE job_leases SET until = 0 WHERE fence = :fence", fence=fence)


def _is_held(tx: Transaction, job: str) -> bool:
    query = f"SELECT 1 FROM job_leases WHERE job = :job AND until > {DATABASE_NOW}"
    return tx.db.row(query, job=job) is not None


def _check(tx: Transaction, job: str, fence: int) -> None:
    """A key lock keeps out a takeover, and lets a renewal by."""
    if not tx.db.row("SELECT 1 FROM job_leases WHERE fence = :fence FOR KEY SHARE", fence=fence):
        raise LeaseLostError(job)
