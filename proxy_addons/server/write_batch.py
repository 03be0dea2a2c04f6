"""Holds the small writes of one turn of the event loop until that turn ends.

Each write wakes its reader and runs enough of the kernel to push our code out of the processor's
caches. Made together, they pay for both once.
"""

import asyncio

_LARGE = 64 << 10


class WriteBatch:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Transport, bytes] = {}

    def write(self, transport: asyncio.Transport, data: bytes) -> None:
        """Hold at most one small write for a transport, so that back-pressure is not delayed."""
        if transport in self._waiting or len(data) > _LARGE:
            _write(transport, self._waiting.pop(transport, b"") + data)
            return
        if not self._waiting:
            self._loop.call_soon(self._flush_all)
        self._waiting[transport] = data

    def flush(self, transport: asyncio.Transport) -> None:
        """Call this before closing a transport in good order."""
        if data := self._waiting.pop(transport, None):
            _write(transport, data)

    def _flush_all(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for transport, data in waiting.items():
            _write(transport, data)


def _write(transport: asyncio.Transport, data: bytes) -> None:
    if not transport.is_closing():
        transport.write(data)
