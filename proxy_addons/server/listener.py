"""Client connections: accepting, counting, timing and draining them."""

import asyncio
import math
import resource
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Self, cast

import structlog

from prerender_core.listening import BACKLOG
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.tasks import Tasks
from proxy_addons.policy.forwarding import TrustedProxies
from proxy_addons.policy.messages import Answer, Refusal
from proxy_addons.server import framing
from proxy_addons.server.certificate import ReloadingCertificate
from proxy_addons.server.io_batch import IoBatch
from proxy_addons.server.origins import OriginCall, OriginPool

NEVER = math.inf
# Closing with input unread sends a reset, which can destroy the answer before it is read.
LINGER = 1.0
# A client that has stopped sending has usually gone, but a few still read their answer.
HALF_CLOSED_FOR = 1.0
# Deadlines are plain numbers that are checked this often. A timer for each would cost more than
# a cached answer does.
TICK = 0.1
_ACCEPTS_PER_TURN = 16
_SLICE = 0.001
_CERTIFICATE_EVERY = 1.0
# Closing an idle connection at once would race with its next request. This gives that request
# time to arrive, and its answer tells the client to reconnect.
DRAIN_GRACE = 1.0

log = structlog.get_logger()


class ClientSocket(asyncio.Protocol, ABC):
    """One client's connection. A subclass supplies the protocol that is spoken on it."""

    deadline = NEVER
    """When `overdue` is called, by the monotonic clock. The listener checks it."""
    is_full = False
    """The client is behind with reading, so nothing more should be produced for it."""
    is_closing = False
    has_hung_up = False
    _head_deadline = 0.0
    _has_backlog = False
    _is_held = False
    _gives_up_at = NEVER
    _unsent = 0
    _unsent_since = 0.0

    def __init__(self, listener: "Listener") -> None:
        self.listener = listener
        self.calls: set[OriginCall] = set()
        self.shortcut: Callable[[bytes], bool] | None = None
        """While no input is waiting, the protocol may set this to be offered a read first."""

    @abstractmethod
    def opened(self) -> None: ...

    @abstractmethod
    def received(self, data: bytes) -> None: ...

    @abstractmethod
    def proceed(self) -> None:
        """Carry on, now that there is room to write, the client has hung up or a drain began."""

    @abstractmethod
    def overdue(self) -> None: ...

    @abstractmethod
    def closed(self) -> None: ...

    def proceed_later(self) -> None:
        asyncio.get_running_loop().call_soon(self.proceed)

    def await_head(self) -> None:
        """Set a head's deadline only once, so that sending it slowly gains nothing."""
        if self.deadline != self._head_deadline:
            self.deadline = self._head_deadline = monotonic() + self.listener.head_timeout

    def rest(self) -> None:
        """Wait for the next request."""
        self.deadline = monotonic() + self.listener.keep_alive

    def write(self, data: bytes, body: bytes = b"") -> None:
        if not self.is_closing:
            self.listener.batch.write(self.transport, data, body)

    def close(self, *, linger: bool = True) -> None:
        """Close the connection, but still deliver what was written."""
        if self.is_closing:
            return
        self.listener.batch.flush_write(self.transport)
        self._stop()
        if linger and self.transport.can_write_eof() and not self.has_hung_up:
            self._gives_up_at = monotonic() + LINGER
            if not self.transport.is_closing():
                self.transport.write_eof()
            self.regulate()
        else:
            self.transport.close()

    def refuse(self, refusal: Refusal) -> None:
        """Answer something that never became a request, and close the connection."""
        self.write(framing.whole_answer(self.listener.refuse(self.peer, refusal)))
        self.close()

    def set_backlog(self, has_backlog: bool) -> None:
        """Stop or resume reading, according to whether the client's bytes are piling up."""
        if has_backlog != self._has_backlog:
            self._has_backlog = has_backlog
            self.regulate()

    def regulate(self) -> None:
        is_behind = self._has_backlog or any(call.is_full for call in self.calls)
        hold = is_behind and not self.is_closing
        if hold != self._is_held and not (self.has_hung_up or self.transport.is_closing()):
            self._is_held = hold
            (self.transport.pause_reading if hold else self.transport.resume_reading)()

    def tick(self, now: float) -> None:
        if self.is_full or self.is_closing:
            self._check_progress(now)
        if now >= self._gives_up_at and self._has_sent_all():
            self._stop()
            self.transport.close()
        elif now >= self.deadline and not self.is_closing:
            if self._is_held:  # the delay is ours
                self.deadline = now + self.listener.head_timeout
            else:
                self.deadline = NEVER
                self.overdue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peername = transport.get_extra_info("peername") or ("0.0.0.0", 0)
        self.peer: str = self.peername[0].removeprefix("::ffff:")
        self.tls = transport.get_extra_info("ssl_object")
        if self.listener.admit(self):
            self.opened()

    def data_received(self, data: bytes) -> None:
        self.listener.batch.read(self.transport, self._take, data)

    def eof_received(self) -> bool:
        self.listener.batch.flush_read(self.transport)
        self.listener.batch.flush_write(self.transport)  # with TLS, this is the last chance
        if self.is_closing or self.tls:
            return False
        self.has_hung_up = True
        self._gives_up_at = monotonic() + HALF_CLOSED_FOR
        self.proceed()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop()
        self.listener.forget(self)

    def pause_writing(self) -> None:
        self.is_full, self.shortcut = True, None
        self._unsent = 0
        for call in self.calls:
            call.regulate()

    def resume_writing(self) -> None:
        self.is_full = False
        for call in self.calls:
            call.regulate()
        if not self.is_closing:
            self.proceed()

    def _take(self, data: bytes) -> None:
        if not (self.is_closing or (self.shortcut and self.shortcut(data))):
            self.received(data)

    def _stop(self) -> None:
        if not self.is_closing:
            self.is_closing = True
            self.closed()
            for call in list(self.calls):
                call.abort()

    def _has_sent_all(self) -> bool:
        self.listener.batch.flush_write(self.transport)
        return not self.transport.get_write_buffer_size()

    def _check_progress(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent or not unsent:
            self._unsent, self._unsent_since = unsent, now
        elif now - self._unsent_since > self.listener.settings.current.proxy.timeouts.send:
            self.transport.abort()


class Listener:
    """Accepts clients. Leaving it drains: no more are accepted, and requests in flight finish."""

    def __init__(
        self,
        settings: LiveSettings,
        port: socket.socket,
        protocol: Callable[["Listener"], ClientSocket],
        refuse: Callable[[str, Refusal], Answer],
    ) -> None:
        self.settings = settings
        self.refuse = refuse
        self.batch = IoBatch()
        self.origins = OriginPool(settings, self.batch)
        self.is_draining = False
        self._follow(settings.current)
        settings.on_change(self._follow)
        self._port = port
        self._protocol = protocol
        self._clients: set[ClientSocket] = set()
        self._by_peer: dict[str, int] = {}
        self._tasks = Tasks()
        has_tls = settings.current.proxy.tls.certificate is not None
        self._certificate = ReloadingCertificate(settings) if has_tls else None

    async def __aenter__(self) -> Self:
        _allow_open_files(self.settings.current.proxy.limits.connections)
        # libuv accepts one connection from a socket in each turn of the loop, which would leave
        # new clients queueing behind a busy worker's others. Each copy of the port adds one.
        ports = [self._port, *(self._port.dup() for _ in range(_ACCEPTS_PER_TURN - 1))]
        self._servers = [await self._serve(port) for port in ports]
        self._tasks.keep_running("connection_deadlines", self._keep_time)
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in self._servers:
            server.close()
        self.is_draining = True
        for client in list(self._clients):
            client.proceed()
        gives_up_at = monotonic() + self.settings.current.proxy.timeouts.drain
        # A connection that was accepted is not ours to count until its handshake is done.
        await asyncio.sleep(DRAIN_GRACE if self._certificate else 0.01)
        while self._clients and monotonic() < gives_up_at:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if self._clients:
            log.warning("drain_timed_out", connections=len(self._clients))
        for client in list(self._clients):
            client.transport.abort()
        await self._tasks.cancel()
        self.origins.close()
        await asyncio.sleep(0)

    def admit(self, client: ClientSocket) -> bool:
        limits = self.settings.current.proxy.limits
        self._clients.add(client)
        self._by_peer[client.peer] = from_peer = self._by_peer.get(client.peer, 0) + 1
        if len(self._clients) > limits.connections:
            reason = "connections"
        elif from_peer > (limits.connections_per_client or limits.connections):
            if self._proxies.includes(client.peer):
                return True
            reason = "connections_per_client"
        else:
            return True
        client.refuse(Refusal(503, reason))
        return False

    def forget(self, client: ClientSocket) -> None:
        if client in self._clients:
            self._clients.remove(client)
            self._by_peer[client.peer] -= 1
            if not self._by_peer[client.peer]:
                del self._by_peer[client.peer]

    async def _serve(self, port: socket.socket) -> asyncio.Server:
        return await asyncio.get_running_loop().create_server(
            partial(self._protocol, self),
            sock=port,
            backlog=BACKLOG,
            ssl=self._certificate.context if self._certificate else None,
            ssl_handshake_timeout=self.head_timeout if self._certificate else None,
        )

    def _follow(self, settings: Settings) -> None:
        # These are read for every request.
        self.head_timeout = settings.proxy.timeouts.request_head
        self.keep_alive = settings.proxy.timeouts.keep_alive
        self.max_head = settings.proxy.limits.head
        self._proxies = TrustedProxies(settings.proxy.trusted_proxies)

    async def _keep_time(self) -> None:
        refreshed_at = monotonic()
        while True:
            await asyncio.sleep(TICK)
            now = monotonic()
            self.origins.tick(now)
            if self._certificate and now - refreshed_at >= _CERTIFICATE_EVERY:
                self._certificate.refresh()
                refreshed_at = now
            for client in list(self._clients):
                self._tick(client, now)
                if monotonic() - now > _SLICE:
                    await asyncio.sleep(0)
                    now = monotonic()

    def _tick(self, client: ClientSocket, now: float) -> None:
        try:
            for call in list(client.calls):
                call.tick(now)
            client.tick(now)
        except Exception:  # every other connection's deadlines depend on this loop
            log.exception("connection_crashed")
            client.transport.abort()


def _allow_open_files(connections: int) -> None:
    """Raise the soft limit on open files, which is usually 1,024, and warn if it stays too low."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Each client may also have a connection to the origin.
    wanted = max(soft, 2 * connections + 1024, 1 << 16)
    with suppress(ValueError, OSError):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    if 0 <= (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < connections:
        fix = "raise the hard limit on open files, or lower proxy.limits.connections"
        log.warning("open_files_limit_low", limit=limit, connections=connections, fix=fix)
