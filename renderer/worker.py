"""The renderer as a role: one stream to the control plane, kept up until it is told to stop."""

import asyncio
import os
import random
import socket
from contextlib import suppress
from typing import Self

import grpc
import structlog

from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.live import LiveSettings
from protos.render_pb2_grpc import RenderStub
from renderer.engine import OVERTIME_SECONDS, Engine
from renderer.job_stream import JobStream
from renderer.screenshots import ScreenshotWorker

log = structlog.get_logger()

FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 2.0


class RendererWorker:
    def __init__(self, settings: LiveSettings, *, token: str) -> None:
        self._settings = settings
        self._token = token
        self._name = f"{socket.gethostname()}-{os.getpid()}"
        self._engine = Engine(settings)
        self._jobs: JobStream | None = None
        self._connected = asyncio.Event()
        settings.on_change(lambda _: self._jobs.offer() if self._jobs else None)

    async def __aenter__(self) -> Self:
        await self._engine.__aenter__()
        self._connecting = asyncio.create_task(self._stay_connected())
        self._screenshots = asyncio.create_task(ScreenshotWorker(self._settings, self._token).run())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._jobs:
                await self._jobs.drain(self._settings.current.renderer.timeout + OVERTIME_SECONDS)
        finally:
            self._screenshots.cancel()
            await asyncio.wait([self._screenshots])
            self._connecting.cancel()
            with suppress(asyncio.CancelledError):
                await self._connecting
            await self._engine.__aexit__()

    async def wait_connected(self) -> None:
        """Returns once the control plane has accepted this renderer."""
        await self._connected.wait()

    async def _stay_connected(self) -> None:
        wait, last_complaint = FIRST_RETRY_SECONDS, None
        while True:
            target = self._settings.current.control.target
            async with open_channel(target, self._settings.current.control.tls) as channel:
                stream = RenderStub(channel).Work(metadata=bearer(self._token))
                jobs = self._jobs = JobStream(self._name, self._settings, self._engine, stream)
                try:
                    await jobs.run(on_welcome=self._connected.set)
                    complaint = "the control plane closed the stream"
                except grpc.aio.AioRpcError as error:
                    complaint = _explain(error)
                finally:
                    self._jobs = None
            if jobs.is_draining:
                return
            if self._connected.is_set():
                self._connected.clear()
                wait, last_complaint = FIRST_RETRY_SECONDS, None
            if complaint != last_complaint:
                log.warning("control_unreachable", control=str(target), reason=complaint)
            # Jitter, so that a fleet does not come back all at once.
            await asyncio.sleep(random.uniform(wait / 2, wait))
            wait, last_complaint = min(wait * 2, LAST_RETRY_SECONDS), complaint


def _explain(error: grpc.aio.AioRpcError) -> str:
    if error.code() is grpc.StatusCode.UNAUTHENTICATED:
        return "the token was refused; set PRERENDER_TOKEN to the control plane's"
    return error.details() or error.code().name
