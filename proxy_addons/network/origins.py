"""The worker's kept-alive connections to origins, shared by all of its clients."""

import asyncio
from collections import defaultdict
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple, cast

from prerender_core.origin_client import tls_context
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import Site

if TYPE_CHECKING:
    from proxy_addons.network.origin_call import OriginCall

MAX_IDLE = 512
KEEP_IDLE_FOR = 15.0


class Upstream(NamedTuple):
    host: str
    port: int
    tls: bool
    ca_file: Path | None = None


def upstream_of(site: Site) -> Upstream:
    origin = site.origin
    address = origin.address
    return Upstream(address.host, address.port, origin.scheme == "https", site.ca_file)


class OriginSocket(asyncio.Protocol):
    call: "OriginCall | None" = None
    idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.call:
            self.call.socket_received(data)
        else:  # it answers no request, so what follows it cannot be trusted
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.call:
            self.call.socket_closed(None if exc is None else "reset")

    def pause_writing(self) -> None:
        if self.call:
            self.call.set_full(True)

    def resume_writing(self) -> None:
        if self.call:
            self.call.set_full(False)


class OriginPool:
    def __init__(self, settings: LiveSettings) -> None:
        self.settings = settings
        self._idle: defaultdict[Upstream, list[OriginSocket]] = defaultdict(list)

    def take(self, upstream: Upstream, idle_for: float) -> OriginSocket | None:
        """The connection that was used last, if that was within `idle_for`."""
        idle, oldest = self._idle[upstream], monotonic() - idle_for
        while idle and idle[-1].idle_since >= oldest:
            socket = idle.pop()
            if not socket.transport.is_closing():
                return socket
        return None

    async def dial(self, upstream: Upstream) -> OriginSocket:
        async with asyncio.timeout(self.settings.current.proxy.timeouts.connect):
            _, socket = await asyncio.get_running_loop().create_connection(
                OriginSocket,
                upstream.host,
                upstream.port,
                ssl=tls_context(upstream.ca_file) if upstream.tls else None,
            )
        return socket

    def give_back(self, upstream: Upstream, socket: OriginSocket) -> None:
        socket.idle_since = monotonic()
        idle = self._idle[upstream]
        idle.append(socket)
        if len(idle) > MAX_IDLE:
            idle.pop(0).transport.close()

    def tick(self, now: float) -> None:
        for idle in self._idle.values():
            while idle and now - idle[0].idle_since > KEEP_IDLE_FOR:
                idle.pop(0).transport.close()

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().transport.abort()
