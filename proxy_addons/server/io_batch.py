"""Takes one turn of the event loop in three steps: every read, then our work, then every write.

A read or a write runs enough of the kernel, and copies enough bytes, to push our code out of the
processor's caches. With the work for many requests done in one stretch, that is paid for once.
A large body does not wait, since a turn's worth of those would overflow the caches by themselves.
"""

import asyncio
from collections.abc import Callable

import structlog

_LARGE_BODY = 16 << 10
_HEAP_KEPT = 8 << 20

log = structlog.get_logger()


class IoBatch:
    """Holds at most one read and one write for a transport, so back-pressure is not delayed."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reads: dict[asyncio.Transport, tuple[Callable[[bytes], None], bytes]] = {}
        self._writes: dict[asyncio.Transport, tuple[bytes, bytes]] = {}
        self._is_due = False
        # Once glibc has seen a block this large freed, it stops handing a batch's memory back to
        # the system after each turn, only to fault it in again.
        bytes(_HEAP_KEPT)

    def read(
        self, transport: asyncio.Transport, take: Callable[[bytes], None], data: bytes
    ) -> None:
        """Have `take` called with what was read, once the turn's other reads are done."""
        if transport in self._reads or len(data) > _LARGE_BODY:
            self.flush_read(transport)
            take(data)
            return
        self._reads[transport] = take, data
        if not self._is_due:
            self._schedule()

    def write(self, transport: asyncio.Transport, data: bytes, body: bytes = b"") -> None:
        """Write `data` and then `body`, which is kept apart so that a large one is not copied."""
        if transport in self._writes or len(body) > _LARGE_BODY:
            self.flush_write(transport)
            _write(transport, data, body)
            return
        self._writes[transport] = data, body
        if not self._is_due:
            self._schedule()

    def flush_read(self, transport: asyncio.Transport) -> None:
        """Call this before acting on the end of a transport's input."""
        if held := self._reads.pop(transport, None):
            take, data = held
            take(data)

    def flush_write(self, transport: asyncio.Transport) -> None:
        """Call this before closing a transport in good order."""
        if held := self._writes.pop(transport, None):
            _write(transport, *held)

    def _schedule(self) -> None:
        self._is_due = True
        self._loop.call_soon(self._run)

    def _run(self) -> None:
        reads, self._reads = self._reads, {}
        for transport, (take, data) in reads.items():
            try:
                take(data)
            except Exception:  # the other connections' reads must not be lost with it
                log.exception("connection_crashed")
                transport.abort()
        writes, self._writes, self._is_due = self._writes, {}, False
        if self._reads:  # a TLS transport can deliver one while it is being closed or resumed
            self._schedule()
        for transport, (data, body) in writes.items():
            _write(transport, data, body)


def _write(transport: asyncio.Transport, data: bytes, body: bytes) -> None:
    if transport.is_closing():
        return
    if data and len(body) > _LARGE_BODY:
        transport.writelines((data, body))
    else:
        transport.write(data + body)
