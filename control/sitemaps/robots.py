"""What a site's robots.txt allows, and the sitemaps that it names."""

import asyncio
from collections.abc import Iterable

from protego import Protego

from control.sitemaps.decoding import decode
from control.sitemaps.download import SitemapError, download
from prerender_core.clock import Clock
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR, MINUTE
from prerender_core.sites import Location

# Google reads no more than this either.
MAX_LENGTH = 500 * 1024
TIMEOUT = 2.0
KEEP_FOR = HOUR
RETRY_AFTER = MINUTE
# A site that shuts out everyone but Google still wants its pages rendered.
AGENTS = ("*", "Googlebot")


def read_robots(chunks: Iterable[bytes]) -> Protego:
    text = ""
    for part in decode(chunks):
        text += part
        if len(text) > MAX_LENGTH:
            # Half a line would be another rule: `Disallow: /cart` must not become `Disallow: /`.
            text = text[: max(text.rfind(end, 0, MAX_LENGTH) for end in "\r\n") + 1]
            break
    return Protego.parse(text)


def sitemaps_named_in(chunks: Iterable[bytes]) -> list[str]:
    return list(read_robots(chunks).sitemaps)


class Robots:
    def __init__(self, client: OriginClient, settings: LiveSettings, clock: Clock) -> None:
        self._client = client
        self._settings = settings
        self._clock = clock
        self._rules: dict[str, Protego] = {}
        self._fetch_at: dict[str, float] = {}
        self._fetching = asyncio.Lock()

    async def allows(self, location: Location) -> bool:
        site = location.site.url.text
        async with self._fetching:
            if self._clock.now() >= self._fetch_at.get(site, 0.0):
                self._fetch_at[site] = await self._fetch(site) + self._clock.now()
        rules = self._rules.get(site)
        return rules is None or any(rules.can_fetch(location.key, agent) for agent in AGENTS)

    async def _fetch(self, site: str) -> float:
        """Returns how long the answer is good for. A fault leaves the last rules in force."""
        try:
            async with asyncio.timeout(TIMEOUT):
                served = self._settings.current.served
                fetched = await download(self._client, served, f"{site}/robots.txt")
            assert fetched is not None
            with fetched.file:
                self._rules[site] = await asyncio.to_thread(read_robots, fetched.chunks())
        except TimeoutError:
            return RETRY_AFTER
        except SitemapError as error:
            if error.status not in (404, 410):
                return RETRY_AFTER
            self._rules.pop(site, None)
        return KEEP_FOR
