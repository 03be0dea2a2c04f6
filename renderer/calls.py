"""One request made by a page: how much the page depends on it, and whether it is polling."""

import re
from dataclasses import dataclass
from enum import Enum

from yarl import URL

from prerender_core.egress import first_party, is_listed, matches
from prerender_core.settings.pages import PageSettings
from prerender_core.settings.schema import Settings
from renderer.egress.blocking import is_blocked
from renderer.egress.relay import RelayedRequest

# Requests that start this far apart are separate rounds, and so many rounds are polling.
ROUND_SECONDS = 0.05
POLLING_ROUNDS = 4
# A number that changes may be a cursor, or the next page of a list. A list gets this long.
COUNTING_SECONDS = 4.0

# What defeats caches: a parameter named for it, a timestamp, or a random fraction.
_NONCE = re.compile(r"(?<=[?&])(?:_\w*|t|ts|time\w*|cb|rand\w*|no_?cache)=[^&]*|\d{10,}|0\.\d+")
_NUMBERED = re.compile(r"\b(?=[^\W\d]*\d)\w+")
_TELEMETRY = re.compile(
    r"[/._-](analytics?|beacons?|collect|telemetry|track(?:er|ing)?|metrics|pixel|rum|vitals|logs?"
    r"|stats|gtm|gtag|matomo|piwik|sentry|insights|ping|heartbeat)(?:\.\w+|/v?\d+|/events?|/)?$"
    r"|[/.](analytics|telemetry|cdn-cgi|_vercel)(?=[/.])",
    re.IGNORECASE,
)


class Importance(Enum):
    """How far a page can be taken to depend on a request, judged by where the request goes."""

    OWN = "own"
    FOREIGN = "foreign"
    INCIDENTAL = "incidental"


@dataclass(eq=False)
class Call:
    """A request for data, a script or a stylesheet, made by the page itself."""

    kind: str
    method: str
    url: str
    body: bytes
    importance: Importance
    started: float = 0.0
    is_polling: bool = False
    status: int = 0
    error: str = ""
    ended: bool = False
    exchange: RelayedRequest | None = None

    @property
    def identity(self) -> tuple[str, str, bytes]:
        return self.method, self.url, self.body

    @property
    def is_awaited(self) -> bool:
        """Whether the page is unfinished while this is in flight."""
        is_stream = self.exchange and self.exchange.content_type == "text/event-stream"
        return not (self.is_polling or is_stream or self.importance is Importance.INCIDENTAL)


def importance_of(url: URL, page_url: str, settings: Settings, page: PageSettings) -> Importance:
    if is_blocked(url, page.block) or _is_telemetry(url, page_url):
        return Importance.INCIDENTAL
    host = url.raw_host or ""
    is_own = (
        first_party(settings.served, url)
        or is_listed(host, url.port or 0, settings.renderer.allow_hosts)
        or any(
            host.endswith("." + site.url.address.host.removeprefix("www."))
            for site in settings.served.all
        )
    )
    return Importance.OWN if is_own and not matches(str(url), page.optional) else Importance.FOREIGN


def _is_telemetry(url: URL, page_url: str) -> bool:
    """Return whether the URL names analytics, by a word that the page's own URL does not have.

    The page /dark-rum needs /api/products/dark-rum, although "rum" usually means monitoring.
    """
    words = {
        (found[1] or found[2]) for found in _TELEMETRY.finditer(f"/{url.raw_host}{url.raw_path}")
    }
    return bool(set(map(str.lower, words)) - set(re.findall(r"[a-z]+", page_url.lower())))


@dataclass
class _Rounds:
    first: float
    last: float
    count: int = 1


class PollingDetector:
    """Tells polling, which never ends, from a chain of requests, which does."""

    def __init__(self) -> None:
        self._seen: dict[str, _Rounds] = {}

    def note(self, method: str, url: str, body: bytes, now: float) -> bool:
        """Record a request, and return whether it repeats earlier ones as polling does."""
        request = _NONCE.sub("", f"{method} {url} {body.decode(errors='replace')}")
        same, similar = self._round(request, now), self._round(_NUMBERED.sub("", request), now)
        keeps_counting = similar.count >= POLLING_ROUNDS and now - similar.first >= COUNTING_SECONDS
        return same.count >= POLLING_ROUNDS or keeps_counting

    def _round(self, shape: str, now: float) -> _Rounds:
        rounds = self._seen.setdefault(shape, _Rounds(now, now))
        if now - rounds.last > ROUND_SECONDS:
            rounds.last, rounds.count = now, rounds.count + 1
        return rounds
