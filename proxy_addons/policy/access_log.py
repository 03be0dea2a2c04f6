"""One line for each request.

As JSON, lines skip structlog's processors, which would cost more than the answer, and are written
in batches. They have the shape that prerender_core.logs gives every other line.
"""

import asyncio
import sys
from contextlib import suppress
from datetime import UTC, datetime
from select import PIPE_BUF

import orjson
import structlog

from prerender_core.crawlers.classify import Crawler
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from proxy_addons.policy.messages import Request

# Even with every character escaped, a line then fits in one atomic write.
MAX_URL_LENGTH = 1700
_FLUSH_AFTER = 0.02
_JSON = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE

log = structlog.get_logger()


class AccessLog:
    def __init__(self, settings: LiveSettings) -> None:
        factory = structlog.get_config()["logger_factory"]
        self._is_json = isinstance(factory, structlog.BytesLoggerFactory)
        self._batch = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._follow(settings.current)
        settings.on_change(self._follow)

    def write(
        self,
        request: Request,
        url: str | None,
        status: int,
        crawler: Crawler | None,
        route: str | None,
        decision: str,
        reason: str,
        seconds: float,
        remarks: dict[str, str] | None = None,
    ) -> None:
        if not self._is_on:
            return
        fields = {
            "method": request.method[:32],
            "url": url,
            "status": status,
            "crawler": crawler and crawler.name,
            "device": crawler and crawler.device,
            "route": route,
            "decision": decision,
            "reason": reason,
            "client": request.sender.client,
            "duration_ms": seconds // 1e-6 / 1000,
            "event": "request",
            "role": "proxy",
            "level": "info",
            "timestamp": datetime.now(UTC),
        }
        if remarks:
            fields |= remarks
        if not self._is_json:
            del fields["event"], fields["role"], fields["level"], fields["timestamp"]
            log.info("request", **fields)
            return
        line = orjson.dumps(fields, option=_JSON)
        # Up to this size, a write to a pipe cannot interleave with another process's.
        if len(self._batch) + len(line) > PIPE_BUF:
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

    def _follow(self, settings: Settings) -> None:
        self._is_on = settings.log.level in ("info", "debug")

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()
