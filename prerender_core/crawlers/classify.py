"""Decides from a User-Agent whether a client is a crawler, which one, and on what device."""

import re
from functools import lru_cache
from typing import NamedTuple

from prerender_core.crawlers.known import (
    KNOWN_CRAWLERS,
    SELF_DESCRIBED,
    UNLISTED,
    Kind,
    KnownCrawler,
    Proof,
)
from prerender_core.settings.crawlers import CrawlerSettings, ExtraCrawler
from prerender_core.settings.serving import Device

MAX_USER_AGENT = 512
_REMEMBERED_AGENTS = 4096

# A renderer, ours or another, that borrows a crawler's name must still get the application.
_RENDERERS = ("prerender", "rendertron")
_TABLET = re.compile(r"ipad|tablet")
_MOBILE = re.compile(r"mobile|iphone|android")

_SELF_DESCRIBED = re.compile(SELF_DESCRIBED)
_UNLISTED_CRAWLER = KnownCrawler(UNLISTED, "search", ())


class Crawler(NamedTuple):
    name: str
    kind: Kind
    device: Device
    proof: Proof | None = None

    @property
    def listed(self) -> bool:
        """Whether a list names this crawler. One that is not listed may start no render."""
        return self.name != UNLISTED


class Classifier:
    """Looks for the operator's crawlers, then the built-in ones, then any that says it is one."""

    def __init__(self, settings: CrawlerSettings) -> None:
        replaced = {extra.name for extra in settings.extra}
        listed = [*map(_as_known, settings.extra)]
        listed += (known for known in KNOWN_CRAWLERS if known.name not in replaced)
        self._tokens = [(token, known) for known in listed for token in known.tokens]
        self._ignored = frozenset(settings.ignore)
        self._recall = lru_cache(_REMEMBERED_AGENTS)(self._classify)

    def classify(self, user_agent: bytes) -> Crawler | None:
        return self._recall(user_agent[:MAX_USER_AGENT])

    def _classify(self, user_agent: bytes) -> Crawler | None:
        text = user_agent.decode("latin-1").lower()
        if any(word in text for word in _RENDERERS):
            return None
        anchored = f"^{text}$"
        known = next((known for token, known in self._tokens if token in anchored), None)
        if known is None and _SELF_DESCRIBED.match(text):
            known = _UNLISTED_CRAWLER
        if known is None or known.name in self._ignored or known.kind in self._ignored:
            return None
        return Crawler(known.name, known.kind, known.device or device_of(text), known.proof)


def _as_known(extra: ExtraCrawler) -> KnownCrawler:
    proof = Proof(extra.ranges, extra.domains) if extra.ranges or extra.domains else None
    return KnownCrawler(extra.name, extra.kind, extra.match or (extra.name,), proof, extra.device)


def device_of(user_agent: str) -> Device:
    if _TABLET.search(user_agent):
        return "tablet"
    return "mobile" if _MOBILE.search(user_agent) else "desktop"
