"""Holds a turn of the loop's small writes until its end.

Each write wakes its reader and runs enough of the kernel to push our code out of the processor's
caches. Made together, they pay for both once.
"""

import asyncio

_LARGE = 64 << 10


class Outbox:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Transport, bytes] = {}

    def write(self, transport: asyncio.Transport, data: bytes) -> None:
        """A transport has one small write here at most, so its back-pressure is not delayed."""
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
