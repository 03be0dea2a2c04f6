"""Writes the log from a thread, so that a reader that stops reading holds up nothing else."""

import os
import select
import threading
import time
from collections.abc import Callable

BUFFER_BYTES = 8 << 20
# The thread needs the interpreter for each write, so it lets lines gather in between.
BATCH_SECONDS = 0.01


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    """Write everything, even to a descriptor that another process has made non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class LogBuffer:
    """A file for whole lines, whose `write` never waits. What does not fit is dropped and counted.

    `on_resumed` is told how many lines were dropped, once writing works again.
    """

    def __init__(
        self, descriptor: int, on_resumed: Callable[[int], None], capacity: int = BUFFER_BYTES
    ) -> None:
        self.dropped = 0
        self._descriptor = descriptor
        self._on_resumed = on_resumed
        self._capacity = capacity
        self._waiting: list[bytes] = []
        self._held = 0
        """The bytes that wait, and those that are being written."""
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def write(self, lines: bytes) -> None:
        with self._changed:
            if self._held + len(lines) > self._capacity:
                self.dropped += lines.count(b"\n")
                return
            self._held += len(lines)
            self._waiting.append(lines)
            self._changed.notify_all()

    def flush(self) -> None:
        """Return at once. structlog calls this after every line, and must not be kept waiting."""

    def drain(self, seconds: float) -> None:
        """Wait until everything has been written, but no longer than `seconds`."""
        with self._changed:
            self._changed.wait_for(lambda: not self._held, seconds)

    def _keep_writing(self) -> None:
        reported = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                taken, self._waiting = self._waiting, []
            batch, lost = b"".join(taken), 0
            try:
                write_all(self._descriptor, batch)
            except OSError:  # the reader has gone, or the disk is full
                lost = batch.count(b"\n")
            with self._changed:
                self._held -= len(batch)
                self.dropped += lost
                self._changed.notify_all()
                unreported = self.dropped - reported
            if unreported and not lost:
                reported += unreported
                self._on_resumed(unreported)
            time.sleep(BATCH_SECONDS)
