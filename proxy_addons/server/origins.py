"""The worker's pool of connections to origins, and one request's use of a connection."""

import asyncio
import math
import ssl
from abc import ABC, abstractmethod
from collections import defaultdict
from pathlib import Path
from socket import SOCK_STREAM
from time import monotonic
from typing import NamedTuple, Protocol, cast

import aiohappyeyeballs

from prerender_core.origin_client import tls_context
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from proxy_addons.server.io_batch import IoBatch

MAX_IDLE = 512
KEEP_IDLE_FOR = 15.0
# An origin may close an idle connection just as we send on it. A GET can be sent again, so it
# takes any connection. Nothing else can, so it takes one only from an origin that has been seen to
# keep connections open for _PROVEN_AFTER, and only if that one has been idle for much less.
_REPEATABLE = (b"GET ", b"HEAD ")
_SURELY_OPEN_FOR = 0.5
_PROVEN_AFTER = 1.0
# How long one of an origin's addresses may be silent before the next is tried too (RFC 8305).
_NEXT_ADDRESS_AFTER = 0.25


class Upstream(NamedTuple):
    """Where an origin is dialled, and how."""

    host: str
    port: int
    tls: bool
    ca_file: Path | None = None
    server_name: str | None = None


def upstream_of(site: Site) -> Upstream:
    origin = site.origin
    address = origin.address
    if origin.scheme != "https":
        return Upstream(address.host, address.port, tls=False)
    return Upstream(address.host, address.port, True, site.ca_file, site.server_name)


class OriginSocket(asyncio.Protocol):
    """One connection to an origin, which tells the call that is using it what happens."""

    call: "OriginCall | None" = None
    idle_since = 0.0
    closed_at = math.inf
    has_unread = False

    def __init__(self, batch: IoBatch) -> None:
        self._batch = batch

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.call:
            self.has_unread = True
            self._batch.read(self.transport, self._take, data)
        else:
            self._take(data)

    def _take(self, data: bytes) -> None:
        self.has_unread = False
        if self.call:
            self.call.socket_received(data)
        else:  # it answers no request, so what follows it cannot be trusted
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._batch.flush_read(self.transport)
        self.closed_at = monotonic()
        if self.call:
            self.call.socket_closed(None if exc is None else "reset")

    def pause_writing(self) -> None:
        if self.call:
            self.call.set_full(True)

    def resume_writing(self) -> None:
        if self.call:
            self.call.set_full(False)


class OriginPool:
    def __init__(self, settings: LiveSettings, batch: IoBatch) -> None:
        self.batch = batch
        self.settings = settings
        self._idle: defaultdict[Upstream, list[OriginSocket]] = defaultdict(list)
        self._keeping_alive: set[Upstream] = set()
        self._last_address: dict[Upstream, object] = {}
        self._follow(settings.current)
        settings.on_change(self._follow)

    def take(self, upstream: Upstream, repeatable: bool) -> OriginSocket | None:
        """Take the connection that was used last, if that is safe for such a request."""
        idle = self._idle[upstream]
        oldest = monotonic() - (KEEP_IDLE_FOR if repeatable else _SURELY_OPEN_FOR)
        while idle and idle[-1].transport.is_closing():
            self._note_closed(upstream, idle.pop())
        if (
            idle
            and idle[-1].idle_since >= oldest
            and (repeatable or upstream in self._keeping_alive)
        ):
            return idle.pop()
        return None

    async def dial(self, upstream: Upstream) -> OriginSocket:
        """Connect to whichever address answers first, starting with the one that last did."""
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(self.settings.current.proxy.timeouts.connect):
            found = await loop.getaddrinfo(upstream.host, upstream.port, type=SOCK_STREAM)
            last = self._last_address.get(upstream)
            connected = await aiohappyeyeballs.start_connection(
                sorted(found, key=lambda info: info[4] != last),
                happy_eyeballs_delay=_NEXT_ADDRESS_AFTER,
            )
            self._last_address[upstream] = connected.getpeername()
            _, socket = await loop.create_connection(
                lambda: OriginSocket(self.batch),
                sock=connected,
                ssl=tls_context(upstream.ca_file) if upstream.tls else None,
                server_hostname=(upstream.server_name or upstream.host) if upstream.tls else None,
            )
        return socket

    def give_back(self, upstream: Upstream, socket: OriginSocket) -> None:
        socket.idle_since = monotonic()
        idle = self._idle[upstream]
        idle.append(socket)
        if len(idle) > MAX_IDLE:
            idle.pop(0).transport.close()

    def tick(self, now: float) -> None:
        """Close connections that have long been idle, and learn how long each origin keeps one."""
        for upstream, idle in self._idle.items():
            for socket in [socket for socket in idle if socket.transport.is_closing()]:
                idle.remove(socket)
                self._note_closed(upstream, socket)
            if idle and now - idle[0].idle_since > _PROVEN_AFTER:
                self._keeping_alive.add(upstream)
            while idle and now - idle[0].idle_since > KEEP_IDLE_FOR:
                idle.pop(0).transport.close()

    def _follow(self, settings: Settings) -> None:
        self.upstreams = {site.url.text: upstream_of(site) for site in settings.served.all}
        """Each site's origin, by the site's URL."""

    def _note_closed(self, upstream: Upstream, socket: OriginSocket) -> None:
        if min(socket.closed_at, monotonic()) - socket.idle_since < _PROVEN_AFTER:
            self._keeping_alive.discard(upstream)

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().transport.abort()


class CallingClient(Protocol):
    """What a call needs of its client's connection, so that each can hold the other back."""

    is_full: bool
    calls: set["OriginCall"]

    def regulate(self) -> None: ...


class OriginCall(ABC):
    """One request's use of a pooled connection, which is found or dialled at the first `send`."""

    is_full = False
    """The origin is behind with reading, or is still being dialled."""
    _socket: OriginSocket | None = None
    _dialling: asyncio.Task[None] | None = None
    _repeat: bytes | None = None
    _has_backlog = False
    _has_heard = False
    _is_held = False
    _is_over = False
    _active_at = math.inf

    def __init__(self, client: CallingClient, pool: OriginPool, upstream: Upstream) -> None:
        self._client = client
        self._pool = pool
        self._upstream = upstream
        client.calls.add(self)

    @abstractmethod
    def received(self, data: bytes) -> None: ...

    @abstractmethod
    def ended(self, fault: str | None) -> None:
        """Take note that the connection has gone. Without a fault, it closed in good order."""

    def send(self, data: bytes) -> None:
        if self._socket:
            self._repeat = None
            self._write(self._socket, data)
        elif self._dialling:
            self._unsent.append(data)
            self.set_full(True)
        elif not self._is_over:
            repeatable = data.startswith(_REPEATABLE)
            if socket := self._pool.take(self._upstream, repeatable):
                self._repeat = data if repeatable else None
                self._socket, socket.call = socket, self
                self._write(socket, data)
            else:
                self._dial(data)

    def release(self) -> None:
        """Give the connection back to the pool, once the response is complete."""
        if self._socket and self._socket.has_unread:  # the next request would take it as its answer
            self.abort()
        elif socket := self._detach():
            if self._is_held and not socket.transport.is_closing():
                socket.transport.resume_reading()
            self._pool.give_back(self._upstream, socket)

    def abort(self) -> None:
        if socket := self._detach():
            socket.transport.abort()

    def hang_up(self) -> None:
        """Close the connection, but still deliver what was sent."""
        if socket := self._detach():
            self._pool.batch.flush_write(socket.transport)
            socket.transport.close()
            timeout = self._pool.settings.current.proxy.timeouts.send
            if socket.transport.get_write_buffer_size():
                asyncio.get_running_loop().call_later(timeout, socket.transport.abort)

    def set_backlog(self, has_backlog: bool) -> None:
        """Stop or resume reading, according to whether the origin's bytes are piling up."""
        if has_backlog != self._has_backlog:
            self._has_backlog = has_backlog
            self.regulate()

    def set_full(self, is_full: bool) -> None:
        self.is_full = is_full
        self._client.regulate()

    def regulate(self) -> None:
        hold = self._has_backlog or self._client.is_full
        if hold != self._is_held and self._socket and not self._socket.transport.is_closing():
            self._is_held, self._active_at = hold, monotonic()
            transport = self._socket.transport
            (transport.pause_reading if hold else transport.resume_reading)()

    def tick(self, now: float) -> None:
        timeouts = self._pool.settings.current.proxy.timeouts
        timeout = timeouts.stream_idle if self._has_heard else timeouts.first_byte
        if now - self._active_at > timeout and not self._is_held:
            self._fail("idle_timeout" if self._has_heard else "first_byte_timeout")

    def socket_received(self, data: bytes) -> None:
        self._has_heard, self._active_at = True, monotonic()
        self.received(data)
        if self._client.is_full:
            self.regulate()

    def socket_closed(self, fault: str | None) -> None:
        if self._repeat and not self._has_heard:
            self._socket, self._is_held, self._active_at = None, False, math.inf
            self._dial(self._repeat)
        else:
            self._fail(fault)

    def _write(self, socket: OriginSocket, data: bytes) -> None:
        self._active_at = monotonic()
        self._pool.batch.write(socket.transport, data)

    def _dial(self, data: bytes) -> None:
        self._repeat, self._unsent = None, [data]
        self._dialling = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        try:
            socket = await self._pool.dial(self._upstream)
        except OSError as error:
            self._fail(_name_of(error))
            return
        self._dialling = None
        if socket.transport.is_closing():
            self._fail("reset")
            return
        self._socket, socket.call = socket, self
        self.set_full(False)
        self._write(socket, b"".join(self._unsent))

    def _fail(self, fault: str | None) -> None:
        self.abort()
        self.ended(fault)

    def _detach(self) -> OriginSocket | None:
        socket, self._socket, self._is_over = self._socket, None, True
        self._client.calls.discard(self)
        if self._dialling:
            self._dialling.cancel()
            self._dialling = None
        if self.is_full:
            self.set_full(False)
        if socket:
            socket.call = None
        return socket


def _name_of(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "connect_timeout"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate: {error.verify_message}"
    return f"connect: {error.strerror or type(error).__name__}"
