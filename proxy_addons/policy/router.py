"""Judges each request's head, and begins the kind of exchange that it calls for."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from time import perf_counter
from typing import cast

from prerender_core import serving
from prerender_core.clock import Clock
from prerender_core.crawlers.classify import MAX_USER_AGENT, Classifier, Crawler
from prerender_core.crawlers.fetches import FetchResult
from prerender_core.freshness import Reading
from prerender_core.old_service import OldServiceClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from prerender_core.sites import Location, Sites
from prerender_core.store.clock import store_clock
from prerender_core.store.reader import PageReader, open_page_reader
from prerender_core.urls import InvalidUrlError
from proxy_addons.edge.client import EdgeClient
from proxy_addons.negative.cache import NegativeCache
from proxy_addons.policy import answers
from proxy_addons.policy.access_log import CHECK_REMARKS, AccessLog
from proxy_addons.policy.exchange import (
    CrawlerExchange,
    Exchange,
    ExchangeParts,
    OwnAnswer,
    loggable_path,
)
from proxy_addons.policy.forwarding import TrustedProxies, loop_mark
from proxy_addons.policy.messages import (
    AGENT,
    Answer,
    EncodedAnswer,
    Refusal,
    Request,
    Sender,
    accepts_gzip,
    prefers_markdown,
)
from proxy_addons.policy.old_service import (
    MissesToOldService,
    OffWithOldService,
    ShadowWithOldService,
)
from proxy_addons.policy.page_exchange import HIT_STATUS, PageExchange, ShadowExchange
from proxy_addons.policy.verification import Verifier

READY_PATH = b"/.prerender/ready"

_REMEMBERED_CLIENTS = 2048
_METHOD = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ORIGIN_FORM = re.compile(rb"/[^\x00-\x20\x7f#]*")
_HOST = re.compile(rb"(?:[\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::\d{1,5})?")
_CONTROLS = bytes([*range(0x09), *range(0x0A, 0x20), 0x7F])


@dataclass(eq=False)
class RequestRouter:
    """Every transport calls `begin` with each request, and takes the exchange through its steps."""

    _parts: ExchangeParts
    _pages: PageReader
    _edge: EdgeClient
    _verifier: Verifier
    _token: str
    is_draining: bool = False

    def begin(self, request: Request) -> Exchange:
        """Begin the exchange that a request calls for."""
        if _has_control_characters(request):  # which the lane's parser refuses by itself
            return self.begin_refused(request, Refusal(400, "header"))
        return cast(Exchange, self.begin_or_answer(request, may_answer=False))

    def begin_or_answer(
        self, request: Request, may_answer: bool = True
    ) -> Exchange | EncodedAnswer:
        """Like `begin`, but a page that can be sent now is returned, and logged as sent.

        That is the commonest answer, and an exchange's steps would add a third to its cost.
        """
        sender, parts = request.sender, self._parts
        if sender.settings is not self._settings:
            self._study(request)
        if request.target.startswith(READY_PATH) and _asks_if_ready(request):
            return self._begin_readiness(request)
        site = _refuse_line(request, self._max_url) or sender.site
        if isinstance(site, Refusal):
            return self.begin_refused(request, site)
        if request.target == self._key_file and request.method in ("GET", "HEAD"):
            return self._begin_key_file(request, site)
        if (crawler := sender.crawler) is None:
            return Exchange(parts, request, site, "person")
        if b"x-prerender" in request.fields:
            return Exchange(parts, request, site, "renderer")
        proof = self._verifies and crawler.proof
        if proof and self._verifier.is_impostor(proof, sender.client):
            return Exchange(parts, request, site, "impostor")
        return self._route_crawler(crawler, request, site, may_answer)

    def begin_for(self, crawler: Crawler, request: Request, site: Site) -> Exchange:
        """Begin a GET whose site and crawler the caller has established."""
        self._study(request)
        if request.target == self._key_file:
            return self._begin_key_file(request, site)
        return cast(Exchange, self._route_crawler(crawler, request, site, may_answer=False))

    def begin_bypass(self, crawler: Crawler, request: Request, site: Site, reason: str) -> Exchange:
        self._study(request)
        return CrawlerExchange(self._parts, request, site, reason, crawler)

    def begin_refused(self, request: Request, refusal: Refusal) -> Exchange:
        """Answer with an error, after which the connection is closed."""
        answer = answers.error(refusal.status, self._parts.clock.now())
        answer.headers.append((b"Connection", b"close"))
        # A target in any other form may hold a password.
        url = loggable_path(request.target) if request.target.startswith(b"/") else None
        exchange = OwnAnswer(self._parts, request, self._sites.all[0], refusal.reason)
        return exchange.settle("refused", answer, url)

    def refuse(self, peer: str, refusal: Refusal) -> Answer:
        """Log and answer something that never became a request."""
        exchange = self.begin_refused(Request("", b"", "", Sender([], peer, secure=False)), refusal)
        exchange.finish(refusal.status)
        assert exchange.answer is not None
        return exchange.answer

    def crawler_of(self, request: Request) -> Crawler | None:
        self._study(request)
        return request.sender.crawler

    def _begin_readiness(self, request: Request) -> Exchange:
        """Answer a balancer's health check, whatever its Host. These would swamp the log."""
        now = self._parts.clock.now()
        answer = answers.error(503 if self.is_draining else 200, now)
        return OwnAnswer(self._parts, request, self._sites.all[0], "ready").unlogged(answer)

    def _begin_key_file(self, request: Request, site: Site) -> Exchange:
        """Answer with the file by which a search engine checks our IndexNow announcements."""
        answer = answers.text(request.target[1:].removesuffix(b".txt"), self._parts.clock.now())
        exchange = OwnAnswer(self._parts, request, site, "indexnow_key")
        return exchange.settle("hit", answer, f"{site.url}/KEY.txt")

    def _route_crawler(
        self, crawler: Crawler, request: Request, site: Site, may_answer: bool
    ) -> Exchange | EncodedAnswer:
        began, settings, reading = perf_counter(), self._settings, None
        try:
            location = self._sites.locate_target(site, request.target.decode())
        except (InvalidUrlError, UnicodeError):
            location = None
        mode = serving.on_request(
            request.method, request.fields, location, crawler.name, settings.serve
        )
        if mode not in ("on", "shadow") or location is None:
            if location and serving.uses_old_service(mode, settings.old_service, crawler.name):
                return OffWithOldService(self._parts, request, location, crawler, self._edge)
            return CrawlerExchange(self._parts, request, site, mode, crawler)
        if may_answer and mode == "on":
            try:
                device, markdown = (
                    settings.devices.serving(crawler.device),
                    request.sender.gets_markdown,
                )
                reading = self._pages.read_now(location.key, device, location.route.name, markdown)
                if reading and (hit := self._hit(crawler, request, location, reading, began)):
                    return hit
            except Exception:  # the exchange will meet it too, and knows what to do
                reading = None
        kind = PageExchange if mode == "on" else ShadowExchange
        if serving.uses_old_service(mode, settings.old_service, crawler.name):
            kind = MissesToOldService if mode == "on" else ShadowWithOldService
        return kind(self._parts, request, location, crawler, self._pages, self._edge, reading)

    def _hit(
        self, crawler: Crawler, request: Request, location: Location, reading: Reading, began: float
    ) -> EncodedAnswer | None:
        now, page, key = self._parts.clock.now(), reading.page, location.key
        log, serve = self._parts.log, self._settings.serve
        decided = serving.after_store(location, crawler.name, reading, False, serve, now)
        if decided.source is not serving.AnswerSource.PAGE or page is None:
            return None
        if (check := self._edge.checks.status_now(key, reading, serve, now)) is None:
            return None
        status, lines, body = answers.encoded_snapshot(page, request, now)
        visits, is_junk = self._edge.visits, location.dropped_parameters
        visits.fetches.note(crawler.name, key, status, FetchResult.PAGE, is_junk, page.digest)
        if serving.reports_visit(decided, crawler.name):
            visits.saw(key)
        log.page_served(reading, decided.reason, check, now)
        route, reason, seconds = location.route.name, decided.reason, perf_counter() - began
        log.write(
            (request, key, status, crawler, route, "hit", reason, seconds, CHECK_REMARKS[check])
        )
        lines = b"%bCache-Status: %b\r\n" % (lines, HIT_STATUS[reason])
        return status, lines, body if request.method == "GET" else b""

    def _study(self, request: Request) -> None:
        """Work out what follows from a sender's address and headers alone."""
        sender, field = request.sender, request.fields.get
        sender.settings, sender.headers_for_origin = self._settings, None
        sender.is_trusted = trusted = self._proxies.includes(sender.peer)
        sender.client = self._proxies.client_of(sender) if trusted else sender.peer
        sender.keeps_host, sender.loop_marks = not self._sites.trial, self._loop_marks
        # Cut to the lengths that are read, which bounds what is remembered.
        site, sender.crawler, sender.gets_markdown, sender.accepts_gzip = self._recall(
            field(b"host", b"")[:512],
            field(b"user-agent", b"")[:MAX_USER_AGENT],
            field(b"accept", b"")[:512],
            field(b"accept-encoding", b"")[:256],
        )
        if request.version == "HTTP/1.0" and self._sites.trial and field(b"host") is None:
            site = self._sites.all[0]
        passed = field(b"cdn-loop")
        if passed and not isinstance(site, Refusal) and self._loop_marks[site.url.text] in passed:
            site = Refusal(508, "loop")
        sender.site = site

    def _interpret(
        self, host: bytes, agent: bytes, accept: bytes, accept_encoding: bytes
    ) -> tuple[Site | Refusal, Crawler | None, bool, bool]:
        """Read the headers that repeat, even behind a CDN that makes every request unique."""
        gets_markdown = self._settings.serve.markdown and prefers_markdown(accept)
        crawler = self.classifier.classify(agent) or (AGENT if gets_markdown else None)
        return _site_of(host, self._sites), crawler, gets_markdown, accepts_gzip(accept_encoding)

    def follow(self, settings: Settings) -> None:
        self.classifier = Classifier(settings.crawlers)
        self._recall = lru_cache(_REMEMBERED_CLIENTS)(self._interpret)
        self._settings = settings
        self._sites = settings.served
        self._loop_marks = {it.url.text: loop_mark(it, self._token) for it in self._sites.all}
        self._max_url = settings.proxy.limits.url
        self._edge.visits.fetches.tracked = frozenset(settings.crawlers.tracked)
        self._verifies = settings.crawlers.verify
        self._key_file = settings.indexnow.key_file
        self._proxies = TrustedProxies(settings.proxy.trusted_proxies)


@asynccontextmanager
async def open_router(
    settings: LiveSettings, token: str, clock: Clock, access_log: AccessLog
) -> AsyncIterator[RequestRouter]:
    """Open the store, the negative cache and the control plane's channel for a router."""
    clock = store_clock(settings.current, clock)
    async with AsyncExitStack() as stack:
        stack.callback(access_log.flush)
        pages, verifier = open_page_reader(settings.current, clock), Verifier(clock)
        stack.push_async_callback(pages.close)
        stack.push_async_callback(verifier.close)
        edge = await stack.enter_async_context(EdgeClient(settings.current.control, token, clock))
        negative = NegativeCache(settings, count=edge.visits.count, clock=clock)
        old_service = await stack.enter_async_context(OldServiceClient(settings, clock))
        parts = ExchangeParts(
            clock,
            access_log,
            await stack.enter_async_context(negative),
            old_service,
            edge.visits.hints,
        )
        router = RequestRouter(parts, pages, edge, verifier, token)
        router.follow(settings.current)
        settings.on_change(router.follow)
        yield router


def _refuse_line(request: Request, longest_url: int) -> Refusal | None:
    """Judge the request line. A parser has already refused any ambiguous framing."""
    if request.version not in ("HTTP/1.1", "HTTP/1.0", "HTTP/2.0"):
        return Refusal(505, "version")
    if request.method != "GET" and not _is_proxied(request.method):
        return Refusal(400, "method")
    if len(request.target) > longest_url:
        return Refusal(414, "url_too_long")
    if not _ORIGIN_FORM.fullmatch(request.target) and not _asks_about_server(request):
        return Refusal(400, "target")
    return None


def _has_control_characters(request: Request) -> bool:
    values = b"".join(request.fields.values())
    return len(values.translate(None, _CONTROLS)) != len(values)


def _site_of(host: bytes, sites: Sites) -> Site | Refusal:
    if not _HOST.fullmatch(host):
        return Refusal(400, "host")
    return sites.for_host(host.decode()) or Refusal(421, "foreign_host")


def _asks_if_ready(request: Request) -> bool:
    is_the_path = request.target.partition(b"?")[0] == READY_PATH
    return is_the_path and request.method in ("GET", "HEAD", "OPTIONS")


def _is_proxied(method: str) -> bool:
    # mitmproxy reads `head` as HEAD, where an origin need not, and the two would frame differently.
    return method != "CONNECT" and method.isupper() and _METHOD.fullmatch(method) is not None


def _asks_about_server(request: Request) -> bool:
    return request.method == "OPTIONS" and request.target == b"*"
