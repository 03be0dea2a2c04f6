"""One line for each request.

As JSON, lines skip structlog's processors, which would cost more than the answer, and are written
in batches. They have the shape that prerender_core.logs gives every other line.
"""

import asyncio
import select
import sys
from contextlib import suppress
from datetime import UTC, datetime

import orjson
import structlog

from prerender_core.settings.live import LiveSettings

# Even with every character escaped, a line then fits in one atomic write.
MAX_URL_LENGTH = 1700
_FLUSH_AFTER = 0.02
_JSON = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE

log = structlog.get_logger()


class AccessLog:
    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        factory = structlog.get_config()["logger_factory"]
        self._is_json = isinstance(factory, structlog.BytesLoggerFactory)
        self._batch = bytearray()
        self._timer: asyncio.TimerHandle | None = None

    def write(self, fields: dict[str, object]) -> None:
        if not self._is_json:
            log.info("request", **fields)
        elif self._settings.current.log.level in ("info", "debug"):
            fields["event"] = "request"
            fields["role"] = "proxy"
            fields["level"] = "info"
            fields["timestamp"] = datetime.now(UTC)
            line = orjson.dumps(fields, option=_JSON)
            # Up to this size, a write to a pipe cannot interleave with another process's.
            if len(self._batch) + len(line) > select.PIPE_BUF:
                self.flush()
            self._batch += line
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_FLUSH_AFTER, self._on_timer)

    def flush(self) -> None:
        batch, self._batch = self._batch, bytearray()
        if batch:
            with suppress(OSError, ValueError):  # a full disk must not fail a request
                sys.stdout.buffer.write(batch)
                sys.stdout.buffer.flush()

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()
