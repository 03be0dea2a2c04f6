import asyncio
import ssl
from abc import ABC, abstractmethod
from time import monotonic

from proxy_addons.network.client import NEVER, ClientSocket
from proxy_addons.network.origins import KEEP_IDLE_FOR, OriginSocket, Upstream

# An origin may close an idle connection just as we send on it. A GET can be sent again, so it
# takes any connection. Nothing else can, so it takes one that no origin would be closing yet.
_REPEATABLE = (b"GET ", b"HEAD ")
_SURELY_OPEN_FOR = 0.5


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
    _active_at = NEVER

    def __init__(self, client: ClientSocket, upstream: Upstream) -> None:
        self.client = client
        self._pool = client.listener.origins
        self._upstream = upstream
        client.calls.add(self)

    @abstractmethod
    def received(self, data: bytes) -> None: ...

    @abstractmethod
    def ended(self, fault: str | None) -> None:
        """The connection has gone. Without a fault, the origin closed it in good order."""

    def send(self, data: bytes) -> None:
        if self._socket:
            self._repeat = None
            self._write(self._socket, data)
        elif self._dialling:
            self._unsent.append(data)
            self.set_full(True)
        elif not self._is_over:
            repeatable = data.startswith(_REPEATABLE)
            idle_for = KEEP_IDLE_FOR if repeatable else _SURELY_OPEN_FOR
            if socket := self._pool.take(self._upstream, idle_for):
                self._repeat = data if repeatable else None
                self._socket, socket.call = socket, self
                self._write(socket, data)
            else:
                self._dial(data)

    def release(self) -> None:
        """The response is complete, and the connection is fit for another request."""
        if socket := self._detach():
            if self._is_held and not socket.transport.is_closing():
                socket.transport.resume_reading()
            self._pool.give_back(self._upstream, socket)

    def abort(self) -> None:
        if socket := self._detach():
            socket.transport.abort()

    def hang_up(self) -> None:
        """Like `abort`, but what was sent is still delivered."""
        if socket := self._detach():
            self.client.listener.outbox.flush(socket.transport)
            socket.transport.close()
            patience = self._pool.settings.current.proxy.timeouts.send
            if socket.transport.get_write_buffer_size():
                asyncio.get_running_loop().call_later(patience, socket.transport.abort)

    def set_backlog(self, has_backlog: bool) -> None:
        """Whether so much of what the origin sent is waiting that no more should be read."""
        if has_backlog != self._has_backlog:
            self._has_backlog = has_backlog
            self.regulate()

    def set_full(self, is_full: bool) -> None:
        self.is_full = is_full
        self.client.regulate()

    def regulate(self) -> None:
        hold = self._has_backlog or self.client.is_full
        if hold != self._is_held and self._socket and not self._socket.transport.is_closing():
            self._is_held, self._active_at = hold, monotonic()
            transport = self._socket.transport
            (transport.pause_reading if hold else transport.resume_reading)()

    def tick(self, now: float) -> None:
        timeouts = self._pool.settings.current.proxy.timeouts
        patience = timeouts.stream_idle if self._has_heard else timeouts.first_byte
        if now - self._active_at > patience and not self._is_held:
            self._fail("idle_timeout" if self._has_heard else "first_byte_timeout")

    def socket_received(self, data: bytes) -> None:
        self._has_heard, self._active_at = True, monotonic()
        self.received(data)
        if self.client.is_full:
            self.regulate()

    def socket_closed(self, fault: str | None) -> None:
        if self._repeat and not self._has_heard:
            self._socket, self._is_held, self._active_at = None, False, NEVER
            self._dial(self._repeat)
        else:
            self._fail(fault)

    def _write(self, socket: OriginSocket, data: bytes) -> None:
        self._active_at = monotonic()
        self.client.listener.outbox.write(socket.transport, data)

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
        self.client.calls.discard(self)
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
