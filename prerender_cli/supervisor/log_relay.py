"""Several processes' log lines on one stdout, each line whole.

A write to a file or a terminal is never split, so there every process writes for itself. A write
of over 4 KB to a pipe or a socket can be, so there each process has a pipe of its own, and whole
lines are copied from it. If stdout's reader stops, those pipes fill, and then each process's own
log buffer drops lines and counts them.
"""

import fcntl
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from prerender_core.log_buffer import write_all
from prerender_core.logs import drain_logs

STDOUT = 1
PIPE_BYTES = 1 << 20
READ_BYTES = 1 << 18
BATCH_SECONDS = 0.002
FLUSH_SECONDS = 5


class LogRelay:
    """While entered, it carries this process's own lines too."""

    def __enter__(self) -> Self:
        self._output = os.dup(STDOUT)
        mode = os.fstat(STDOUT).st_mode
        self._relays = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._writing = threading.Lock()
        self._threads: list[threading.Thread] = []
        with self.inlet() as inlet:
            os.dup2(inlet, STDOUT)
        return self

    def __exit__(self, *_: object) -> None:
        drain_logs()
        sys.stdout.flush()
        os.dup2(self._output, STDOUT)
        deadline = time.monotonic() + FLUSH_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @contextmanager
    def inlet(self) -> Iterator[int]:
        """A descriptor to give one process as its stdout."""
        if not self._relays:
            yield self._output
            return
        source, inlet = os.pipe()
        if sys.platform == "linux":
            with suppress(OSError):  # room to ride out a slow reader, where the system allows it
                fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        thread = threading.Thread(target=self._copy, args=[source], daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()
        try:
            yield inlet
        finally:
            os.close(inlet)

    def _copy(self, source: int) -> None:
        unfinished = b""  # dropped at the end: only a killed process leaves half a line
        # `read` would allocate this much each time and shrink it, which fragments the heap.
        buffer = memoryview(bytearray(READ_BYTES))
        with open(source, "rb", buffering=0) as pipe:
            while size := pipe.readinto(buffer):
                lines, newline, unfinished = (unfinished + buffer[:size]).rpartition(b"\n")
                # If the reader has gone, the lines are lost and the site stays up.
                with self._writing, suppress(OSError):
                    write_all(self._output, lines + newline)
                time.sleep(BATCH_SECONDS)  # so that a busy proxy does not wake us for each line
