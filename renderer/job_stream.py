"""The jobs of one stream to the control plane.

When the stream ends, its jobs are back in the schedule, so they are dropped here.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import grpc
import structlog

from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.tasks import keep_running
from protos.render_pb2 import (
    ControlMessage,
    DeviceResult,
    Hello,
    Job,
    Offer,
    Release,
    RendererMessage,
    Renew,
    Result,
)
from renderer.browser.pool import BrowserLostError
from renderer.capacity import pause_after, slots_for
from renderer.engine import Engine, Rendering, device_result
from renderer.experiments.queue import ExperimentQueue
from renderer.outbox import RendererOutbox
from renderer.sharing import DeviceRenderer
from renderer.verdict import failure

log = structlog.get_logger()

# A URL under which this many browsers are lost in a row is to blame after all.
MAX_LOSSES = 3
MAX_SUSPECTS = 1000
FAULT_PAUSE_SECONDS = 5.0
GOODBYE_SECONDS = 2.0
# A slot counts as idle once the control plane has had this long to fill it.
IDLE_SECONDS = 0.05
# A renderer that is never idle gives an experiment one page load after this many jobs.
JOBS_PER_TRIAL = 100

type Stream = grpc.aio.StreamStreamCall[RendererMessage, ControlMessage]


class JobStream:
    """Takes jobs from the control plane, renews their leases, and sends back their results."""

    def __init__(self, name: str, settings: LiveSettings, engine: Engine, stream: Stream) -> None:
        self.is_draining = False
        self._settings = settings
        self._devices = DeviceRenderer(engine, settings)
        self._stream = stream
        self._outbox = RendererOutbox()
        self._jobs: dict[int, asyncio.Task[None]] = {}
        self._losses: dict[str, int] = {}
        self._experiments = ExperimentQueue(
            engine, self._wait_for_room, lambda found: self._send(RendererMessage(findings=found))
        )
        self._jobs_since_trial = 0
        self._last_full_at = 0.0
        self._pushbacks = 0
        self._paused_until = 0.0
        self._resuming: asyncio.TimerHandle | None = None
        self._ended = asyncio.Event()
        self._send(RendererMessage(hello=Hello(name=name)))

    async def run(self, on_welcome: Callable[[], None]) -> None:
        self.offer()
        writing = asyncio.create_task(self._write())
        trying = asyncio.create_task(keep_running("experiments", self._experiments.run))
        try:
            async for message in self._stream:
                if message.HasField("welcome"):
                    on_welcome()
                if message.HasField("experiment"):
                    self._experiments.add(message.experiment)
                if message.HasField("permit"):
                    self._devices.accept(message.permit)
                for job in message.jobs.jobs:
                    self._accept(job)
        finally:
            self._ended.set()
            if self._resuming:
                self._resuming.cancel()
            tasks = [writing, trying, *self._jobs.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def drain(self, seconds: float) -> None:
        """Finish the jobs in hand, and release those that take longer than this."""
        self.is_draining = True
        self.offer()
        if self._jobs:
            await asyncio.wait(self._jobs.values(), timeout=seconds)
        if self._jobs:
            self._send(RendererMessage(release=Release(tokens=self._jobs)))
        self._outbox.put(None)
        # The control plane ends its side once it has read everything.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), GOODBYE_SECONDS)

    def offer(self) -> None:
        is_open = not (self.is_draining or self._resuming)
        slots = slots_for(self._settings.current) if is_open else 0
        self._send(RendererMessage(offer=Offer(slots=slots)))

    def _accept(self, job: Job) -> None:
        if self.is_draining:  # it crossed our last offer on the wire
            self._send(RendererMessage(release=Release(tokens=[job.token])))
        else:
            self._jobs[job.token] = asyncio.create_task(self._work(job))

    async def _work(self, job: Job) -> None:
        renewing = asyncio.create_task(self._renew(job))
        try:
            renderings = await self._render(job)
            self._heed_pushback(renderings)
            devices = (
                DeviceResult(device=it.result.device, is_copy=True)
                if it.result.is_copy
                else it.result
                for it in renderings
            )
            result = Result(token=job.token, devices=devices)
            for device in result.devices if job.omit_answers else ():
                del device.observations.requests[:]
            self._experiments.keep(job.token, renderings)
            self._outbox.put_result(result)
        except (BrowserLostError, OperatorError) as error:
            log.warning("job_released", key=job.url, reason=str(error))
            if isinstance(error, OperatorError):  # no browser starts, so the next would fail too
                self._pause(FAULT_PAUSE_SECONDS)
            self._send(RendererMessage(release=Release(tokens=[job.token])))
        finally:
            renewing.cancel()
            if self._is_full:
                self._last_full_at = time.monotonic()
            self._jobs_since_trial += 1
            del self._jobs[job.token]

    @property
    def _is_full(self) -> bool:
        return len(self._jobs) >= slots_for(self._settings.current)

    async def _wait_for_room(self) -> None:
        """Hold an experiment's next page load back while renders need the machine."""
        while self._jobs_since_trial < JOBS_PER_TRIAL and (  # noqa: ASYNC110
            self._is_full or time.monotonic() < self._last_full_at + IDLE_SECONDS
        ):
            await asyncio.sleep(IDLE_SECONDS)
        self._jobs_since_trial = 0

    async def _render(self, job: Job) -> list[Rendering]:
        losses = self._losses.pop(job.url, 0) + 1
        try:
            return await self._devices.render(job)
        except OperatorError:
            raise
        except Exception as error:
            if not isinstance(error, BrowserLostError):
                log.exception("render_raised", key=job.url)
            elif losses < MAX_LOSSES:
                if len(self._losses) < MAX_SUSPECTS:
                    self._losses[job.url] = losses
                raise
            crashed = failure("crashed", str(error) or type(error).__name__)
        return [Rendering(device_result(device, crashed)) for device in job.devices]

    async def _renew(self, job: Job) -> None:
        while True:
            await asyncio.sleep(max(job.lease_seconds / 3, 0.05))
            self._send(RendererMessage(renew=Renew(tokens=[job.token])))

    def _heed_pushback(self, renderings: list[Rendering]) -> None:
        asked = [it.retry_after for it in renderings if it.retry_after is not None]
        if not asked:
            self._pushbacks = 0
            return
        if not self._resuming:  # jobs that were refused together count once
            self._pushbacks += 1
        seconds = pause_after(max(self._pushbacks, 1), max(asked))
        log.warning("backing_off", seconds=seconds)
        self._pause(seconds)

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        if self._resuming:
            self._resuming.cancel()
        remaining = self._paused_until - time.monotonic()
        self._resuming = asyncio.get_running_loop().call_later(remaining, self._resume)
        self.offer()

    def _resume(self) -> None:
        self._resuming = None
        self.offer()

    def _send(self, message: RendererMessage) -> None:
        self._outbox.put(message)

    async def _write(self) -> None:
        """A stream takes one write at a time. If it breaks, the reading side says why."""
        while message := await self._outbox.get():
            await self._stream.write(message)
        await self._stream.done_writing()
