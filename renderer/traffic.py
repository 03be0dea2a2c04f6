"""The requests of one page.

They are reported twice, and paired here. The browser knows what each is for and how it ended, also
when it was cached or failed a CORS check. The gateway has the bytes.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from playwright.async_api import Error, Request, Response
from yarl import URL

from prerender_core.links import leads_to
from prerender_core.settings.pages import PageSettings
from prerender_core.settings.schema import Settings
from renderer.calls import Call, Importance, PollingDetector, importance_of
from renderer.egress.blocking import is_blocked
from renderer.egress.relay import RelayedRequest
from renderer.egress.scripts import ScriptHistory, is_for_one_page

MAX_REQUESTS = 2000
# An answer that was sent this long ago, and has not ended, is one that nobody is reading.
UNREAD_SECONDS = 1.0

_KINDS = {"fetch": "data", "xhr": "data", "script": "script", "stylesheet": "stylesheet"}

type StandIn = Callable[[RelayedRequest], RelayedRequest | None]
"""Returns the recorded exchange that answers a request, or None if it is to be sent."""


class Traffic:
    def __init__(
        self, settings: Settings, page: PageSettings, key: str, stand_in: StandIn | None = None
    ) -> None:
        self.calls: list[Call] = []
        self.document: RelayedRequest | None = None
        self.documents: list[RelayedRequest] = []
        """The document, after any redirects and reloads that led to it."""
        self.exchanges: list[RelayedRequest] = []
        """Every request that was let through, including those of frames and workers."""
        self.scripts = ScriptHistory()
        self.last_ended = time.monotonic()
        """When a request that the page was waiting for last ended."""
        self._settings = settings
        self._page = page
        self._key = key
        self._stand_in = stand_in
        self._expects_document = False
        self._in_flight: dict[Request, Call] = {}
        self._unclaimed: list[RelayedRequest] = []
        self._polling = PollingDetector()
        self._changed = asyncio.Event()

    def expect_document(self) -> None:
        self._expects_document = True

    def awaited(self) -> list[Call]:
        return [call for call in self._in_flight.values() if call.is_awaited]

    @property
    def goes_on(self) -> bool:
        """Whether the page polls or streams, and so may yet be brought something."""
        return any(
            c.importance is not Importance.INCIDENTAL and not c.is_awaited for c in self.calls
        )

    async def wait_until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.awaited():
                    self._changed.clear()
                    await self._changed.wait()

    # What the browser reports.

    def request_started(self, request: Request) -> None:
        kind = _KINDS.get(request.resource_type)
        if not kind or len(self.calls) >= MAX_REQUESTS or not _is_from_the_page(request):
            return
        url = URL(request.url, encoded=True).with_fragment(None).with_user(None)
        importance = importance_of(url, self._key, self._settings, self._page)
        if kind == "data" and is_prefetch(request.headers):
            importance = Importance.INCIDENTAL
        body = request.post_data_buffer or b""
        call = Call(kind, request.method, str(url), body, importance, time.monotonic())
        call.is_polling = kind == "data" and self._polling.note(*call.identity, call.started)
        self.calls.append(call)
        self._in_flight[request] = call
        self._pair()

    def request_answered(self, response: Response) -> None:
        if call := self._in_flight.get(response.request):
            call.status = response.status
            self._end_delivered()

    def request_ended(self, request: Request) -> None:
        if call := self._in_flight.pop(request, None):
            call.ended, call.error = True, request.failure or ""
            if call.is_awaited:
                self.last_ended = time.monotonic()
            self._changed.set()

    # What the gateway asks and reports.

    def may_send(self, exchange: RelayedRequest) -> bool:
        if self._expects_document and "Upgrade-Insecure-Requests" in exchange.request_headers:
            self._expects_document, self.document = False, exchange
            self.documents.append(exchange)
        elif len(self.exchanges) > MAX_REQUESTS or is_blocked(exchange.url, self._page.block):
            return False
        else:
            self._unclaimed.append(exchange)
            self._pair()
        self.exchanges.append(exchange)
        exchange.stand_in = self._stand_in(exchange) if self._stand_in else None
        return True

    def may_deliver(self, exchange: RelayedRequest) -> bool:
        """Let a document through only if it is a page to render, or a redirect to that page."""
        self._changed.set()
        if exchange is not self.document:
            if exchange.content_type.endswith("script"):
                exchange.is_data |= self._is_data_script(exchange)
            return True
        if location := exchange.redirect:
            self._expects_document = leads_to(self._settings.served, location, self._key)
            return self._expects_document
        return exchange.status == 200 and exchange.is_html

    def exchange_ended(self, exchange: RelayedRequest) -> None:
        self._end_delivered()

    def _is_data_script(self, exchange: RelayedRequest) -> bool:
        return (
            self.scripts.is_restless(str(exchange.url))
            or is_for_one_page(exchange.url, exchange.headers.get("Cache-Control", ""), self._key)
            or any(call.exchange is exchange and call.kind == "data" for call in self.calls)
        )

    def _pair(self) -> None:
        """Match the browser's requests with the gateway's, whichever was reported first."""
        for call in self._in_flight.values():
            if call.exchange is None:
                call.exchange = next((e for e in self._unclaimed if _is_of(call, e)), None)
                if call.exchange:
                    self._unclaimed.remove(call.exchange)

    def _end_delivered(self) -> None:
        """End delivered requests, since the browser never ends one whose answer goes unread."""
        for request, call in self._in_flight.items():
            if call.kind == "data" and call.status and call.exchange and call.exchange.ended:
                asyncio.get_running_loop().call_later(UNREAD_SECONDS, self.request_ended, request)


def _is_from_the_page(request: Request) -> bool:
    try:
        return request.url.startswith("http") and request.frame.parent_frame is None
    except Error:  # it has no frame
        return False


def is_prefetch(headers: Mapping[str, str]) -> bool:
    """Routers fetch other pages' data and scripts ahead of a click, and say so in a header."""
    purpose = headers.get("sec-purpose") or headers.get("purpose", "")
    return purpose.startswith("prefetch") or any("prefetch" in name.lower() for name in headers)


def _is_of(call: Call, exchange: RelayedRequest) -> bool:
    is_same_body = not call.body or call.body == exchange.request_body
    return call.method == exchange.method and is_same_body and call.url == str(exchange.url)
