"""What a site's robots.txt allows, and the sitemaps that it names, as RFC 9309 has it."""

import asyncio
from typing import Self

import structlog
from protego import Protego

from control.sitemaps.download import SitemapError, download
from prerender_core.clock import Clock
from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR
from prerender_core.sites import Location
from prerender_core.tasks import Tasks

log = structlog.get_logger()

# Google reads no more than this either.
MAX_LENGTH = 500 * 1024
# A crawler may be waiting for the answer. The fetch itself goes on for longer.
LONGEST_WAIT = 2.0
TIMEOUT = 30.0
KEEP_FOR = HOUR
RETRY_AFTER = 10.0
# A site that shuts out everyone but Google still wants its pages rendered.
AGENTS = ("*", "Googlebot")


def read_robots(text: str) -> Protego:
    if len(text) > MAX_LENGTH:
        # Half a line would be another rule: `Disallow: /cart` must not become `Disallow: /`.
        text = text[: max(text.rfind(end, 0, MAX_LENGTH) for end in "\r\n") + 1]
    return Protego.parse(text)


def means_no_rules(status: int) -> bool:
    """Say whether a failed fetch means that there is no robots.txt, so that all is allowed.

    That is any 4xx but 429, which only asks us to come back, or redirects that lead nowhere.
    """
    return 300 <= status < 500 and status != 429


class Robots:
    """Keeps each site's rules. Until a site's server has said what they are, nothing is allowed."""

    def __init__(self, upstreams: Upstreams, settings: LiveSettings, clock: Clock) -> None:
        self._upstreams = upstreams
        self._settings = settings
        self._clock = clock
        self._rules: dict[str, Protego] = {}
        self._fetched: dict[str, tuple[float, float]] = {}
        """When each site was last asked, and for how long that answer holds."""
        self._waits: dict[str, asyncio.Task[object]] = {}
        self._tasks = Tasks()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._tasks.cancel()

    async def allows(self, location: Location) -> bool:
        site, now = location.site.url.text, self._clock.now()
        asked_at, holds_for = self._fetched.get(site, (now, 0.0))
        if not asked_at <= now < asked_at + holds_for:
            self._fetched[site] = (now, TIMEOUT + RETRY_AFTER)
            fetch = self._tasks.start(self._fetch(site))
            self._waits[site] = self._tasks.start(asyncio.wait([fetch], timeout=LONGEST_WAIT))
        if not self._waits[site].done():
            await asyncio.wait([self._waits[site]])
        rules = self._rules.get(site)
        return rules is not None and any(rules.can_fetch(location.key, it) for it in AGENTS)

    async def _fetch(self, site: str) -> None:
        """Fetch a site's rules. If its server is in trouble, the last ones stay in force."""
        holds_for = KEEP_FOR
        try:
            self._rules[site] = await asyncio.to_thread(read_robots, await self._text_of(site))
        except (SitemapError, TimeoutError) as error:
            holds_for = RETRY_AFTER
            effect = "the last rules stay" if site in self._rules else "no URL is discovered"
            reason = str(error) or "timed out"
            log.warning("robots_unreachable", site=site, reason=reason, effect=effect)
        self._fetched[site] = (self._clock.now(), holds_for)

    async def _text_of(self, site: str) -> str:
        served = self._settings.current.served
        try:
            async with asyncio.timeout(TIMEOUT):
                fetched = await download(self._upstreams, served, f"{site}/robots.txt")
        except SitemapError as error:
            if means_no_rules(error.status):
                return ""
            raise
        assert fetched is not None
        if fetched.fault:
            raise fetched.fault
        return fetched.text
