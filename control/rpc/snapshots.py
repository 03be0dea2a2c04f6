"""Admin's calls for looking into a stored page."""

import asyncio
from typing import get_args

from control.db.store import Store
from control.reports.differences import compare_versions, read_versions
from control.reports.explanation import read_snapshot
from control.rpc.interceptor import Context
from control.screenshots import ScreenshotQueue
from prerender_core.errors import BadRequestError, NotFoundError, OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.serving import Device
from protos import snapshots_pb2 as pb
from protos.admin_pb2 import GetSnapshotRequest, GetSnapshotResponse
from protos.service_pb2 import Shot


class SnapshotCalls:
    _store: Store
    _settings: LiveSettings
    _screenshots: ScreenshotQueue

    async def GetSnapshot(
        self, request: GetSnapshotRequest, context: Context
    ) -> GetSnapshotResponse:
        return await self._snapshot(request.url, request.device)

    async def GetSnapshotChanges(
        self, request: pb.GetSnapshotChangesRequest, context: Context
    ) -> pb.SnapshotChanges:
        key = self._settings.current.served.locate_claimed(request.url).key
        device = self._device(request.device)
        before, after = await self._store.read(read_versions, key, device)
        changes = await asyncio.to_thread(compare_versions, before, after, request.most_lines)
        changes.key, changes.device = key, device
        return changes

    async def GetSnapshotPicture(
        self, request: pb.GetSnapshotPictureRequest, context: Context
    ) -> pb.SnapshotPicture:
        stored = await self._snapshot(request.url, request.device)
        shot = Shot(url=stored.key, device=stored.device, format="png", html=stored.html)
        picture = await self._screenshots.take(shot)
        if not picture.image:
            raise OperatorError(f"the renderer could not take the picture: {picture.failure}")
        if not picture.is_of_html:
            raise OperatorError("the renderer is too old to show a stored page; upgrade it")
        return pb.SnapshotPicture(png=picture.image)

    async def _snapshot(self, url: str, device: str) -> GetSnapshotResponse:
        key, device = self._settings.current.served.locate_claimed(url).key, self._device(device)
        if snapshot := await self._store.read(read_snapshot, key, device):
            return snapshot
        raise NotFoundError(f"{key} has no {device} page; prerender explain says why")

    def _device(self, name: str) -> str:
        if name and name not in get_args(Device):
            raise BadRequestError(f"{name!r} is not a device; use {', '.join(get_args(Device))}")
        return name or self._settings.current.devices.default[0]
