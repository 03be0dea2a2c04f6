"""Each request's log line and metrics.

Requests are noted as they end and written up in batches, which takes half the time, and none of it
from an answer. As JSON, lines skip structlog's processors, but have the shape that
prerender_core.logs gives every other line.
"""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from select import PIPE_BUF

import orjson
import structlog

from prerender_core.crawlers.classify import Crawler
from prerender_core.settings.live import LiveSettings
from proxy_addons.policy.figures import Figures
from proxy_addons.policy.messages import Request

# Even with every character escaped, a line then fits in one atomic write.
MAX_URL_LENGTH = 1700
_BATCH = 64
_FLUSH_AFTER = 0.02
_JSON = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_ADDED_BY_STRUCTLOG = ("role", "level", "timestamp")

type Entry = tuple[
    Request, str | None, int, Crawler | None, str | None, str, str, float, dict[str, str] | None
]
"""Request, URL, status, crawler, route, decision, reason, seconds, and any further fields."""

log = structlog.get_logger()


class AccessLog:
    def __init__(self, settings: LiveSettings, figures: Figures) -> None:
        self._settings = settings
        self._figures = figures
        factory = structlog.get_config()["logger_factory"]
        self._is_json = isinstance(factory, structlog.BytesLoggerFactory)
        self._batch: list[tuple[Entry, datetime]] = []
        self._timer: asyncio.TimerHandle | None = None

    def write(self, entry: Entry) -> None:
        self._batch.append((entry, datetime.now(UTC)))
        if len(self._batch) >= _BATCH or not self._is_json:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_AFTER, self._on_timer)

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        for (_, _, _, crawler, route, decision, reason, seconds, _), _ in batch:
            self._figures.answered(crawler and crawler.name, route, decision, reason, seconds)
        if not self._is_json:
            for fields in _as_fields(batch):
                log.info(**{k: v for k, v in fields.items() if k not in _ADDED_BY_STRUCTLOG})
        elif self._settings.current.log.level in ("info", "debug"):
            _write_out([orjson.dumps(fields, option=_JSON) for fields in _as_fields(batch)])

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()


def _as_fields(batch: list[tuple[Entry, datetime]]) -> Iterator[dict[str, object]]:
    for (request, url, status, crawler, route, decision, reason, seconds, more), at in batch:
        fields: dict[str, object] = {
            "method": request.method[:32],
            "url": url,
            "status": status,
            "crawler": crawler and crawler.name,
            "device": crawler and crawler.device,
            "route": route,
            "decision": decision,
            "reason": reason,
            "client": request.sender.client,
            "duration_ms": int(seconds * 1e6) / 1000,
            "event": "request",
            "role": "proxy",
            "level": "info",
            "timestamp": at,
        }
        yield fields | more if more else fields


def _write_out(lines: list[bytes]) -> None:
    """In whole lines, and no more at once than a pipe keeps apart from other processes' writes."""
    text, start = b"".join(lines), 0
    with suppress(OSError, ValueError):  # a full disk must not fail a request
        while start < len(text):
            end = text.rfind(b"\n", start, start + PIPE_BUF) + 1 or len(text)
            sys.stdout.buffer.write(text[start:end])
            sys.stdout.buffer.flush()
            start = end
