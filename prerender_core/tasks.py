"""Background work that has an owner, and whose faults are logged and reach the health checks."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self

import structlog

from prerender_core.store.connection import StoreError

log = structlog.get_logger()

RESTART_AFTER = 1.0
# A job counts as recovered once it has run this long without another fault.
RECOVERED_AFTER = 60.0


@dataclass(eq=False)
class _Job:
    name: str
    fault: str = ""
    failing_until: float = 0.0


_jobs: set[_Job] = set()


def failing_jobs() -> dict[str, str]:
    """Return the latest fault of each job in this process that has not recovered from one."""
    now = time.monotonic()
    return {job.name: job.fault for job in _jobs if now < job.failing_until}


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    """Log an error, with its traceback unless it only says that the store is away."""
    if not isinstance(error, StoreError):
        fields["exc_info"] = error
    log.error(event, reason=str(error), **fields)


async def keep_running(name: str, work: Callable[[], Awaitable[object]]) -> None:
    """Run `work` until it returns, and start it again whenever it raises."""
    _jobs.add(job := _Job(name))
    try:
        while True:
            try:
                await work()
            except Exception as error:
                _note_fault(job, error, RECOVERED_AFTER)
                await asyncio.sleep(RESTART_AFTER)
            else:
                return
    finally:
        _jobs.remove(job)


class Tasks:
    """A set of background tasks, which are cancelled when their owner leaves the `async with`."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` once, and log it if it raises. It runs up to its first wait straight away."""
        task = asyncio.Task(work, loop=asyncio.get_running_loop(), eager_start=True)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def keep_running(self, name: str, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Run a lasting job, which is started again whenever it raises."""
        return self.start(keep_running(name, work))

    async def wait(self, timeout: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_fault("task_failed", error, task=task.get_name())


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a coroutine beside the body. It cannot be restarted, so a fault stays on record."""

    async def watched() -> None:
        try:
            await work
        except Exception as error:
            _note_fault(job, error, math.inf)

    _jobs.add(job := _Job(getattr(work, "__qualname__", "job")))
    try:
        async with Tasks() as tasks:
            tasks.start(watched())
            yield
    finally:
        _jobs.remove(job)


def _note_fault(job: _Job, error: Exception, shown_for: float) -> None:
    fault, now = f"{type(error).__name__}: {error}", time.monotonic()
    if fault != job.fault or now >= job.failing_until:  # a store that stays away would fill the log
        log_fault("task_failed", error, task=job.name)
    job.fault, job.failing_until = fault, now + shown_for
