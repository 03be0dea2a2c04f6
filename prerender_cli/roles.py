"""Run one role in this process, until a signal asks it to drain."""

import asyncio
import os
import pkgutil
import signal
import socket
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import uvloop

from prerender_core.logs import configure_logs
from prerender_core.loop_lag import LoopLagMonitor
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
            await running.wait_connected()
        on_ready(None if role is Role.RENDERER else running.address)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        live = LiveSettings(settings)
        async with role_class(live, token=token, **extras) as running, LoopLagMonitor(live):
            reporting = asyncio.create_task(report_ready(running))
            await stop.wait()
            reporting.cancel()

    uvloop.run(serve())
