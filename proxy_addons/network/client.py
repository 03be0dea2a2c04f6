import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from proxy_addons.network.listener import Listener
    from proxy_addons.network.origin_call import OriginCall

NEVER = math.inf
# Closing with input unread sends a reset, which can destroy the answer before it is read.
LINGER = 1.0
# A client that has stopped sending has usually gone, but a few still read their answer.
HALF_CLOSED_FOR = 1.0


class ClientSocket(asyncio.Protocol, ABC):
    """One client's connection. A subclass supplies the protocol that is spoken on it."""

    deadline = NEVER
    """When `overdue` is called, by the monotonic clock. The listener checks it."""
    is_full = False
    """The client is behind with reading, so nothing more should be produced for it."""
    is_closing = False
    has_hung_up = False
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
        """Something changed: there is room to write, the client hung up, or a drain began."""

    @abstractmethod
    def overdue(self) -> None: ...

    @abstractmethod
    def closed(self) -> None: ...

    def proceed_later(self) -> None:
        asyncio.get_running_loop().call_soon(self.proceed)

    def rest(self) -> None:
        """Wait for the next request."""
        self.deadline = monotonic() + self.listener.keep_alive

    def write(self, data: bytes) -> None:
        if not self.is_closing:
            self.listener.outbox.write(self.transport, data)

    def close(self, *, linger: bool = True) -> None:
        """What was written is still delivered."""
        if self.is_closing:
            return
        self.listener.outbox.flush(self.transport)
        self._stop()
        if linger and self.transport.can_write_eof() and not self.has_hung_up:
            self._gives_up_at = monotonic() + LINGER
            if not self.transport.is_closing():
                self.transport.write_eof()
            self.regulate()
        else:
            self.transport.close()

    def set_backlog(self, has_backlog: bool) -> None:
        """Whether so much of what the client sent is waiting that no more should be read."""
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
                self.deadline = now + self.listener.settings.current.proxy.timeouts.request_head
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
        if not (self.is_closing or (self.shortcut and self.shortcut(data))):
            self.received(data)

    def eof_received(self) -> bool:
        self.listener.outbox.flush(self.transport)  # with TLS, this is the last chance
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

    def _stop(self) -> None:
        if not self.is_closing:
            self.is_closing = True
            self.closed()
            for call in list(self.calls):
                call.abort()

    def _has_sent_all(self) -> bool:
        self.listener.outbox.flush(self.transport)
        return not self.transport.get_write_buffer_size()

    def _check_progress(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent or not unsent:
            self._unsent, self._unsent_since = unsent, now
        elif now - self._unsent_since > self.listener.settings.current.proxy.timeouts.send:
            self.transport.abort()
