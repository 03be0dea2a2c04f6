"""Each request's log line and metrics.

Requests are noted as they end and written up in batches, which halves the cost and delays
no answer. As JSON, lines skip structlog's processors, but have the shape that
prerender_core.logs gives every other line.
"""

import asyncio
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import orjson
import structlog

from prerender_core.crawlers.classify import Crawler
from prerender_core.freshness import Reading
from prerender_core.logs import is_json_log, write_lines
from prerender_core.serving import CheckStatus, ServingReason
from prerender_core.settings.live import LiveSettings
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.meters import Meters
from proxy_addons.policy.messages import Request

MAX_URL_LENGTH = 1700
CHECK_REMARKS = {status: {"check": status.value} for status in CheckStatus}
_BATCH = 64
_WARN_EVERY = 10.0
_FLUSH_AFTER = 0.02
_JSON = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_ADDED_BY_STRUCTLOG = ("role", "level", "timestamp")
_PATCHED = ("patched", "")
_KINDS = {status: ("unchecked", status.value) for status in CheckStatus}
_KINDS[CheckStatus.CHECKED] = ("checked", "")

type Entry = tuple[
    Request, str | None, int, Crawler | None, str | None, str, str, float, dict[str, str] | None
]
"""Request, URL, status, crawler, route, decision, reason, seconds, and any further fields."""

log = structlog.get_logger()


class AccessLog:
    def __init__(self, settings: LiveSettings, meters: Meters) -> None:
        self._settings = settings
        self._requests = meters.values(catalogue.REQUESTS)
        self._origin_errors = meters.values(catalogue.ORIGIN_ERRORS)
        self._answer_seconds = meters.histograms(catalogue.ANSWER_SECONDS)
        self._page_age = meters.histograms(catalogue.PAGE_AGE_SECONDS)
        self._check_age = meters.histograms(catalogue.CHECK_AGE_SECONDS)
        self._answers = meters.values(catalogue.CRAWLER_ANSWERS)
        self._quiet_until: dict[str, float] = {}
        self._is_json = is_json_log()
        self._batch: list[tuple[Entry, datetime]] = []
        self._timer: asyncio.TimerHandle | None = None

    def write(self, entry: Entry) -> None:
        self._batch.append((entry, datetime.now(UTC)))
        if len(self._batch) >= _BATCH or not self._is_json:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_AFTER, self._on_timer)

    def page_served(
        self, reading: Reading, reason: ServingReason, status: CheckStatus, now: float
    ) -> None:
        assert reading.page is not None
        self._page_age[()].observe(now - reading.page.rendered_at)
        self._check_age[()].observe(now - reading.last_seen)
        self._answers[_PATCHED if reason is ServingReason.PATCHED else _KINDS[status]] += 1

    def page_missed(self, *, retry: bool) -> None:
        self._answers["retry" if retry else "shell", ""] += 1

    def origin_error(self, reason: str) -> None:
        self._origin_errors[reason,] += 1

    def warn(self, event: str, error: Exception) -> None:
        """Log a fault that every request is going to meet, but only once in a while."""
        if (now := time.monotonic()) >= self._quiet_until.get(event, 0):
            self._quiet_until[event] = now + _WARN_EVERY
            log.warning(event, error=f"{type(error).__name__}: {error}")

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        for (_, _, _, crawler, route, decision, reason, seconds, _), _ in batch:
            self._requests[crawler.name if crawler else "", route or "", decision, reason] += 1
            if crawler:
                self._answer_seconds[decision,].observe(seconds)
        if not self._is_json:
            for fields in _as_fields(batch):
                log.info(**{k: v for k, v in fields.items() if k not in _ADDED_BY_STRUCTLOG})
        elif self._settings.current.log.level in ("info", "debug"):
            write_lines(b"".join([orjson.dumps(it, option=_JSON) for it in _as_fields(batch)]))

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
        if more:
            fields |= more
        yield fields
