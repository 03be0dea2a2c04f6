"""Run one role in this process, until a signal asks it to drain."""

import asyncio
import itertools
import os
import pkgutil
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from typing import Any

import uvloop

from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Role(StrEnum):
    """In the order in which they stop: each needs those after it to finish its work."""

    PROXY = "proxy"
    RENDERER = "renderer"
    CONTROL = "control"


_CLASSES = {
    Role.PROXY: "proxy_addons.worker:ProxyWorker",
    Role.RENDERER: "renderer.worker:RendererWorker",
    Role.CONTROL: "control.plane:ControlPlane",
}


def import_role(role: Role) -> Any:
    """By name, so that no process pays for the libraries of another role."""
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # we only ever fork to exec
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it writes its own lines, not in JSON
    return pkgutil.resolve_name(_CLASSES[role])


def run_role(
    role: Role,
    settings: Settings,
    token: str,
    on_ready: Callable[[Address | None], None],
    listener: socket.socket | None = None,
) -> None:
    """`on_ready` is given the address that the role listens on. A renderer has none."""
    configure_logs(role.value, settings.log.level)
    extras = {"listener": listener} if listener else {}
    role_class = import_role(role)

    async def report_ready(running: Any) -> None:
        if role is Role.RENDERER:
            await _renderer_is_connected(settings.control.target, token)
        on_ready(None if role is Role.RENDERER else running.address)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with role_class(LiveSettings(settings), token=token, **extras) as running:
            reporting = asyncio.create_task(report_ready(running))
            await stop.wait()
            reporting.cancel()

    uvloop.run(serve())


async def _renderer_is_connected(control: Address, token: str) -> None:
    # Imported here, so that the supervisor, which also imports this module, does without gRPC.
    import grpc

    from prerender_core.rpc import bearer, open_channel
    from protos.admin_pb2 import GetStatusRequest
    from protos.admin_pb2_grpc import AdminStub

    async with open_channel(control) as channel:
        ask = AdminStub(channel).GetStatus
        for attempt in itertools.count(1):
            with suppress(grpc.RpcError):
                status = await ask(GetStatusRequest(), metadata=bearer(token), timeout=10)
                if any(renderer.slots for renderer in status.renderers):
                    return
            await asyncio.sleep(min(attempt * 0.02, 1))
