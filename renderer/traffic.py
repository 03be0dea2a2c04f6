"""The requests of one page.

They are reported twice, and paired here. The browser knows what each is for and how it ended, also
when it was cached or failed a CORS check. The gateway has the bytes.
"""

import asyncio
import time
from contextlib import suppress

from playwright.async_api import Error, Request, Response
from yarl import URL

from prerender_core.links import leads_to
from prerender_core.settings.pages import PageSettings
from prerender_core.settings.schema import Settings
from renderer.calls import Call, Importance, PollingDetector, importance_of
from renderer.egress.blocking import is_blocked
from renderer.egress.relay import Exchange

MAX_REQUESTS = 2000
# An answer that was sent this long ago, and has not ended, is one that nobody is reading.
UNREAD_SECONDS = 1.0

_KINDS = {"fetch": "data", "xhr": "data", "script": "script", "stylesheet": "stylesheet"}


class Traffic:
    def __init__(self, settings: Settings, page: PageSettings, key: str) -> None:
        self.calls: list[Call] = []
        self.document: Exchange | None = None
        self.last_ended = time.monotonic()
        """When a request that the page was waiting for last ended."""
        self._settings = settings
        self._page = page
        self._key = key
        self._expects_document = False
        self._in_flight: dict[Request, Call] = {}
        self._unclaimed: list[Exchange] = []
        self._polling = PollingDetector()
        self._sent = 0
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
        if kind == "data" and _is_prefetch(request.headers):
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

    def may_send(self, exchange: Exchange) -> bool:
        if self._expects_document and "Upgrade-Insecure-Requests" in exchange.request_headers:
            self._expects_document, self.document = False, exchange
            return True
        self._sent += 1
        if self._sent > MAX_REQUESTS or is_blocked(exchange.url, self._page.block):
            return False
        self._unclaimed.append(exchange)
        self._pair()
        return True

    def may_deliver(self, exchange: Exchange) -> bool:
        """Let a document through only if it is a page to render, or a redirect to that page."""
        self._changed.set()
        if exchange is not self.document:
            return True
        if location := exchange.redirect:
            self._expects_document = leads_to(self._settings.served, location, self._key)
            return self._expects_document
        return exchange.status == 200 and exchange.is_html

    def exchange_ended(self, exchange: Exchange) -> None:
        self._end_delivered()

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


def _is_prefetch(headers: dict[str, str]) -> bool:
    """Routers fetch the data of other pages ahead of a click, and say so in a header."""
    return headers.get("purpose") == "prefetch" or any("prefetch" in name for name in headers)


def _is_of(call: Call, exchange: Exchange) -> bool:
    is_same_body = not call.body or call.body == exchange.request_body
    return call.method == exchange.method and is_same_body and call.url == str(exchange.url)
