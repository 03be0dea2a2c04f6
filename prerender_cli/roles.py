"""Run one role in this process, until a signal asks it to drain."""

import asyncio
import gc
import os
import pkgutil
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from enum import StrEnum
from typing import Any, NamedTuple

import uvloop

from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address
from prerender_core.tokens import ADMIN, TOKEN_VARIABLE, token_for

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Role(StrEnum):
    """The roles, in the order that they stop, since each needs those after it to finish."""

    PROXY = "proxy"
    RENDERER = "renderer"
    CONTROL = "control"


class BoundAddresses(NamedTuple):
    """Where a role listens. A renderer listens nowhere, and only a control plane has a console."""

    address: Address | None = None
    console: Address | None = None


_CLASSES = {
    Role.PROXY: "proxy_addons.worker:ProxyWorker",
    Role.RENDERER: "renderer.worker:RendererWorker",
    Role.CONTROL: "control.plane:ControlPlane",
}


def import_role(role: Role) -> Any:
    """Import one role's class, so that no process loads the libraries of another role."""
    return pkgutil.resolve_name(_CLASSES[role])


def run_role(
    role: Role,
    settings: Settings,
    token: str,
    on_ready: Callable[[BoundAddresses], None],
    place: int = 0,
    **listeners: socket.socket,
) -> None:
    """Run a role until a stop signal. `place` numbers it among one command's processes."""
    token = token_for(ADMIN if role is Role.CONTROL else role, token)
    os.environ.pop(TOKEN_VARIABLE, None)  # so that no browser inherits it
    configure_logs(role.value, settings.log.level, buffered=True)
    role_class = import_role(role)
    gc.freeze()  # a full collection would hold the loop while it walked every imported module

    async def report_ready(running: Any) -> None:
        if role is Role.RENDERER:
            await running.wait_connected()
        on_ready(
            BoundAddresses(getattr(running, "address", None), getattr(running, "console", None))
        )

    async def serve() -> None:
        stop = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        live = LiveSettings(settings)
        running = role_class(live, token=token, **listeners)
        async with _with_telemetry(role, running, live, token, place):
            reporting = asyncio.create_task(report_ready(running))
            await stop.wait()
            reporting.cancel()

    uvloop.run(serve())


@asynccontextmanager
async def _with_telemetry(
    role: Role, running: Any, live: LiveSettings, token: str, place: int
) -> AsyncIterator[None]:
    # Imported here, so that the supervisor, which also imports this module, does without gRPC.
    from prerender_core.telemetry.companion import Companion
    from prerender_core.telemetry.meters import Meters
    from prerender_core.telemetry.uplink import Uplink

    async with AsyncExitStack() as stack:
        if role is Role.CONTROL:
            send = running.heartbeat
        else:
            send = (await stack.enter_async_context(Uplink(live, token))).report
        meters = Meters() if role is Role.RENDERER else running.meters
        companion = Companion(role.value, live, meters, send, place)
        async with companion, running, companion.on_duty():
            yield
