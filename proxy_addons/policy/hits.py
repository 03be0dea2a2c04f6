"""The commonest answer to a crawler, a stored page, without the steps of an exchange.

The same functions locate, decide and answer. What is saved is the bookkeeping that an exchange
needs in order to wait, so anything but a page that can be sent now is left for one.
"""

from time import perf_counter
from typing import TYPE_CHECKING

from prerender_core.crawlers.classify import Crawler
from prerender_core.settings.sites import Site
from proxy_addons.policy import answers
from proxy_addons.policy.decision import BYPASSING_HEADERS, Source, decide
from proxy_addons.policy.messages import Request
from proxy_addons.policy.negotiation import prefers_markdown

if TYPE_CHECKING:
    from proxy_addons.policy.policy import Policy

ONLY_BY_EXCHANGE = BYPASSING_HEADERS | {b"if-modified-since", b"if-none-match", b"x-prerender"}
"""A request with one of these headers may be owed something other than the whole page."""


class Hits:
    """For one crawler's unconditional GETs, under the settings that were in force when made."""

    def __init__(self, policy: "Policy", request: Request, site: Site, crawler: Crawler) -> None:
        settings = policy.settings.current
        self._policy = policy
        self._site = site
        self._crawler = crawler
        self._sites = settings.served
        self._serve = settings.serve
        self._is_always_on = settings.serve.mode == "on" and not settings.serve.rollout
        self._device = settings.devices.serving(crawler.device)
        self._markdown = prefers_markdown(request) and settings.serve.markdown
        self._gzip = answers.accepts_gzip(request)

    def answer(self, request: Request) -> tuple[bytes, bytes] | None:
        """The header lines and body of a 200, which is then counted and logged as sent."""
        began, policy, crawler, serve = perf_counter(), self._policy, self._crawler, self._serve
        try:
            location = self._sites.locate_target(self._site, request.target.decode())
            key, route = location.key, location.route.name
            is_on = self._is_always_on or serve.mode_for(route, crawler.name, key) == "on"
            if not (is_on and location.is_page):
                return None
            reading = policy.pages.read_now(key, self._device, route, self._markdown)
            if reading is None or (page := reading.page) is None:
                return None
            now = policy.clock.now()
            decided = decide(reading, False, serve, now)
            if decided.source is not Source.PAGE:
                return None
            lines, body = answers.whole_snapshot(page, now, self._markdown, self._gzip)
        except Exception:  # the exchange will meet it too, and knows what to do
            return None
        policy.edge.visits.saw(key)
        policy.figures.page_served(now - page.rendered_at)
        reason, seconds = decided.reason, perf_counter() - began
        policy.access_log.write((request, key, 200, crawler, route, "hit", reason, seconds, None))
        return b"%bCache-Status: %b\r\n" % (lines, answers.HIT_STATUS[reason]), body
