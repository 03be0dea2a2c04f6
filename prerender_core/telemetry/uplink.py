"""A proxy's or a renderer's line to the control plane: heartbeats go up, overrides come down."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

import grpc
import structlog

from prerender_core.errors import OperatorError
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.live import LiveSettings
from prerender_core.tasks import keep_running
from protos.edge_pb2 import NodeReport, WatchOverridesRequest
from protos.edge_pb2_grpc import EdgeStub

CALL_SECONDS = 2.0
RETRY_SECONDS = 0.5

log = structlog.get_logger()


class Uplink:
    """Entering puts the overrides in force, so that `serve.mode: off` holds from the first request.

    The last ones heard are kept in the data folder, for a start while the control plane is away.
    """

    def __init__(self, settings: LiveSettings, token: str) -> None:
        self._settings = settings
        self._metadata = bearer(token)
        self._kept = settings.current.data / "overrides.json"
        self._has_tried = asyncio.Event()

    async def __aenter__(self) -> Self:
        control = self._settings.current.control
        self._channel = open_channel(control.target, control.tls)
        self._edge = EdgeStub(self._channel)
        self._settings.override(_recall(self._kept))
        self._watching = asyncio.create_task(keep_running("overrides", self._watch_overrides))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_tried.wait(), CALL_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])
        await self._channel.close()

    async def report(self, report: NodeReport) -> None:
        try:
            await self._edge.Heartbeat(report, metadata=self._metadata, timeout=CALL_SECONDS)
        except grpc.aio.AioRpcError as error:
            target = self._settings.current.control.target
            raise OperatorError(f"the control plane at {target}: {error.code().name}") from None

    async def _watch_overrides(self) -> None:
        while True:
            watch = self._edge.WatchOverrides(WatchOverridesRequest(), metadata=self._metadata)
            try:
                async for overrides in watch:
                    await self._adopt(dict(overrides.values))
                    self._has_tried.set()
            except grpc.aio.AioRpcError:
                pass  # the heartbeat tells of it
            except OperatorError as error:  # a file that the settings name has gone
                log.error("settings_refused", reason=str(error), effect="the running settings stay")
            finally:
                watch.cancel()
            self._has_tried.set()
            await asyncio.sleep(RETRY_SECONDS)

    async def _adopt(self, overrides: dict[str, str]) -> None:
        if overrides != self._settings.overrides:
            self._settings.override(overrides)
            await asyncio.to_thread(_keep, self._kept, overrides)


def _recall(file: Path) -> dict[str, str]:
    try:
        return {str(key): str(text) for key, text in json.loads(file.read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def _keep(file: Path, overrides: dict[str, str]) -> None:
    draft = file.with_suffix(f".{os.getpid()}")
    try:
        draft.write_text(json.dumps(overrides))
        draft.replace(file)
    except OSError as error:
        log.warning("overrides_not_kept", file=str(file), reason=error.strerror)
