"""One request, from its arrival to its log line.

A transport takes every exchange through the same steps. A step that may have to wait returns
something to await, or None if it is already done. After any step, `answer` may be set: the
transport then sends that, and forgets the origin.

    look_up()                     before the origin is asked
    headers_for_origin()
    origin_answered(status, …)    at the head of its response; then send `relayed_headers`
    origin_finished(body)         only if it `wants_body`, and before any of that is sent
    origin_failed(cause)          if nothing was sent yet; this always sets `answer`
    finish(status)
"""

from collections.abc import Awaitable
from time import perf_counter
from typing import NamedTuple, Self
from urllib.parse import quote_from_bytes

from prerender_core.clock import Clock
from prerender_core.crawlers.classify import Crawler
from prerender_core.old_service import OldServiceClient
from prerender_core.private_links import without_credentials
from prerender_core.settings.sites import Site
from proxy_addons.edge.hints import HintBuffer
from proxy_addons.negative.cache import NegativeCache
from proxy_addons.policy import answers, forwarding
from proxy_addons.policy.access_log import MAX_URL_LENGTH, AccessLog
from proxy_addons.policy.messages import Answer, Headers, Request

type Step = Awaitable[object] | None

CLIENT_GONE = 499
_MAX_ERROR_LENGTH = 120
_PRINTABLE = bytes(range(0x21, 0x7F))


class ExchangeParts(NamedTuple):
    """What every exchange uses."""

    clock: Clock
    log: AccessLog
    negative: NegativeCache
    old_service: OldServiceClient
    hints: HintBuffer


class Exchange:
    """A person's request: the origin answers it, and the answer gains no header."""

    decision = "pass"
    answer: Answer | None = None
    relayed_headers: Headers
    wants_body = False
    crawler: Crawler | None = None
    route: str | None = None
    _is_finished = False

    def __init__(self, parts: ExchangeParts, request: Request, site: Site, reason: str) -> None:
        self._clock, self._log, self._negative, self._old_service, self._hints = parts
        self._began = perf_counter()
        self.request = request
        self.site = site
        self.reason = reason
        self._remarks: dict[str, str] = {}

    def look_up(self) -> Step:
        return None

    def headers_for_origin(self) -> Headers:
        sender = self.request.sender
        if sender.headers_for_origin is None:
            sender.headers_for_origin = forwarding.to_origin(self.request, self.site)
        return sender.headers_for_origin

    def origin_answered(self, status: int, headers: Headers) -> Step:
        self._relay(status, headers)
        request = self.request
        if self.reason == "person":
            self._hints.note(request.method, self.site.url.text, request.target, status, headers)
        if request.method in ("GET", "HEAD"):
            target = request.target.decode(errors="replace")
            self._negative.saw(self.site.url.authority, target, status)
        return None

    def origin_finished(self, body: bytes) -> Step:
        """Take the origin's whole body, or else more than MAX_BODY_BYTES of it."""
        return None

    def origin_failed(self, cause: str) -> None:
        self._remarks["error"] = cause[:_MAX_ERROR_LENGTH]
        self._log.origin_error(cause.partition(":")[0])
        self._answer_failure(504 if cause.endswith("timeout") else 502)

    def finish(self, status: int, error: str | None = None) -> None:
        if self._is_finished:
            return
        self._is_finished = True
        if error:
            self._remarks.setdefault("error", error[:_MAX_ERROR_LENGTH])
        request, crawler, seconds = self.request, self.crawler, perf_counter() - self._began
        url, route, decision, reason = self._url(), self.route, self.decision, self.reason
        self._log.write(
            (request, url, status, crawler, route, decision, reason, seconds, self._remarks)
        )

    def _relay(self, status: int, headers: Headers) -> None:
        self.relayed_headers = forwarding.to_client(status, headers)
        if status >= 500:
            self._log.origin_error("5xx")

    def _url(self) -> str | None:
        """Return the URL as the log shows it."""
        return self.site.url.text + loggable_path(self.request.target)

    def _answer_failure(self, status: int) -> None:
        self._answer_with(answers.error(status, self._clock.now()))

    def _answer_with(self, answer: Answer) -> None:
        self.answer = answer._replace(body=b"") if self.request.method == "HEAD" else answer


class OwnAnswer(Exchange):
    """A request that we answer by ourselves, with a refusal or a file of our own."""

    def settle(self, decision: str, answer: Answer, logged_url: str | None) -> Self:
        self.decision, self._logged_url = decision, logged_url
        self._answer_with(answer)
        return self

    def unlogged(self, answer: Answer) -> Self:
        self._is_finished = True
        return self.settle("hit", answer, None)

    def _url(self) -> str | None:
        return self._logged_url


class CrawlerExchange(Exchange):
    """A crawler's request, whose answer carries Cache-Status. By itself it bypasses the store."""

    decision = "bypass"
    crawler: Crawler
    _cache_status = b"prerender; fwd=bypass"

    def __init__(
        self, parts: ExchangeParts, request: Request, site: Site, reason: str, crawler: Crawler
    ) -> None:
        super().__init__(parts, request, site, reason)
        self.crawler = crawler
        self._serve = request.sender.settings.serve

    def _relay(self, status: int, headers: Headers) -> None:
        super()._relay(status, headers)
        self.relayed_headers.append((b"Cache-Status", self._cache_status))

    def _answer_failure(self, status: int) -> None:
        self._ask_to_retry()

    def _ask_to_retry(self) -> None:
        self._answer_with(
            answers.error(503, self._clock.now(), retry_after=self._serve.retry_after)
        )

    def _answer_with(self, answer: Answer) -> None:
        answer.headers.append((b"Cache-Status", self._cache_status))
        super()._answer_with(answer)


def loggable_path(target: bytes) -> str:
    """Return a target's path without its query, and without any token in the path itself."""
    path = target.partition(b"?")[0][:MAX_URL_LENGTH]
    if path.translate(None, _PRINTABLE):
        path = quote_from_bytes(path, safe=_PRINTABLE)[:MAX_URL_LENGTH].encode()
    return without_credentials(path.decode())
