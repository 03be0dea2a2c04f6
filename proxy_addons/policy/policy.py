import time
from contextlib import AsyncExitStack
from typing import Self

import structlog

from prerender_core.clock import Clock
from prerender_core.crawlers.classify import Classifier, Crawler
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from prerender_core.store.clock import store_clock
from prerender_core.store.reader import open_page_reader
from prerender_core.telemetry.meters import Meters
from prerender_core.urls import InvalidUrlError
from proxy_addons.edge.client import EdgeClient
from proxy_addons.negative.cache import NegativeCache
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.admission import admit_headers, refuse_line
from proxy_addons.policy.decision import bypass_reason
from proxy_addons.policy.exchange import Bypass, Exchange, Refused
from proxy_addons.policy.figures import Figures
from proxy_addons.policy.forwarding import TrustedProxies
from proxy_addons.policy.hits import ONLY_BY_EXCHANGE, Hits
from proxy_addons.policy.key_file import KeyFile
from proxy_addons.policy.messages import Answer, Refusal, Request, Sender
from proxy_addons.policy.negotiation import AGENT, prefers_markdown
from proxy_addons.policy.page_exchange import PageExchange
from proxy_addons.policy.shadow import Shadow
from proxy_addons.policy.verification import Verifier

_COMPLAIN_EVERY = 10.0

log = structlog.get_logger()


class Policy:
    """What a worker's exchanges share. A transport calls `begin` with each request."""

    def __init__(self, settings: LiveSettings, *, token: str, clock: Clock, meters: Meters) -> None:
        self.settings = settings
        self.clock = clock = store_clock(settings.current, clock)
        self.pages = open_page_reader(settings.current, clock)
        self.edge = EdgeClient(settings.current.control, token, clock)
        self.negative = NegativeCache(settings, count=self.edge.visits.count, clock=clock)
        self.figures = Figures(meters)
        self.access_log = AccessLog(settings, self.figures)
        self._verifier = Verifier(clock)
        self._quiet_until: dict[str, float] = {}
        self._follow(settings.current)
        settings.on_change(self._follow)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.callback(self.access_log.flush)
            stack.push_async_callback(self.pages.close)
            stack.push_async_callback(self._verifier.close)
            await stack.enter_async_context(self.edge)
            await stack.enter_async_context(self.negative)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def hit(self, request: Request) -> tuple[bytes, bytes] | None:
        """A shortcut, for a transport that wants one. Without an answer, `begin` as usual."""
        sender = request.sender
        if sender.settings is not self.settings.current:
            self._study(request)
        if sender.hits is None or request.method != "GET" or refuse_line(request, self._max_url):
            return None
        if self._verifies and sender.crawler and self._is_impostor(sender.crawler, sender):
            return None
        return sender.hits.answer(request)

    def begin(self, request: Request) -> Exchange:
        sender = request.sender
        if sender.settings is not self.settings.current:
            self._study(request)
        site = refuse_line(request, self._max_url) or sender.site
        if isinstance(site, Refusal):
            return Refused(self, request, site)
        if request.target == self.key_file and request.method in ("GET", "HEAD"):
            return KeyFile(self, request, site)
        if (crawler := sender.crawler) is None:
            return Exchange(self, request, site, "person")
        if b"x-prerender" in request.fields:
            return Exchange(self, request, site, "renderer")
        if self._verifies and self._is_impostor(crawler, sender):
            return Exchange(self, request, site, "impostor")
        return self.begin_for(crawler, request, site)

    def crawler_of(self, request: Request) -> Crawler | None:
        crawler = self.classifier.classify(request.fields.get(b"user-agent", b""))
        if crawler is None and prefers_markdown(request) and self.settings.current.serve.markdown:
            return AGENT
        return crawler

    def begin_for(self, crawler: Crawler, request: Request, site: Site) -> Exchange:
        """For a request whose site and crawler are already established."""
        if request.sender.settings is None:
            self._study(request)
        try:
            location = self.settings.current.served.locate_target(site, request.target.decode())
        except (InvalidUrlError, UnicodeError):
            location = None
        if reason := bypass_reason(request, location):
            return Bypass(self, request, site, reason, crawler)
        assert location is not None
        mode = self.settings.current.serve.mode_for(location.route.name, crawler.name, location.key)
        if mode == "off":
            return Bypass(self, request, site, "off", crawler)
        return (PageExchange if mode == "on" else Shadow)(self, request, location, crawler)

    def refuse(self, peer: str, refusal: Refusal) -> Answer:
        """Log and answer something that never became a request."""
        exchange = Refused(self, Request("", b"", "", Sender([], peer, secure=False)), refusal)
        exchange.finish(refusal.status)
        assert exchange.answer is not None
        return exchange.answer

    def complain(self, event: str, error: Exception) -> None:
        """Log a fault that every request is going to meet, but not for every request."""
        if (now := time.monotonic()) >= self._quiet_until.get(event, 0):
            self._quiet_until[event] = now + _COMPLAIN_EVERY
            log.warning(event, error=f"{type(error).__name__}: {error}")

    def _study(self, request: Request) -> None:
        settings, sender = self.settings.current, request.sender
        sender.settings, sender.headers_for_origin, sender.hits = settings, None, None
        sender.client = self.proxies.client_of(sender)
        sender.site = site = admit_headers(request, settings)
        sender.crawler = crawler = self.crawler_of(request)
        if crawler and isinstance(site, Site) and ONLY_BY_EXCHANGE.isdisjoint(sender.fields):
            sender.hits = Hits(self, request, site, crawler)

    def _is_impostor(self, crawler: Crawler, sender: Sender) -> bool:
        proof = crawler.proof
        return proof is not None and self._verifier.is_impostor(proof, sender.client)

    def _follow(self, settings: Settings) -> None:
        self.classifier = Classifier(settings.crawlers)
        self.max_head = settings.proxy.limits.head
        self._max_url = settings.proxy.limits.url
        self._verifies = settings.crawlers.verify
        self.key_file = settings.indexnow.key_file
        self.proxies = TrustedProxies(settings.proxy.trusted_proxies)
