"""How far a page can be taken to depend on a request, judged by where the request goes."""

import re
from enum import Enum

from yarl import URL

from prerender_core.settings.pages import PageSettings
from prerender_core.settings.schema import Settings
from renderer.egress.blocking import is_blocked, matches
from renderer.egress.policy import is_listed
from renderer.egress.upstream import first_party

_TELEMETRY = re.compile(
    r"[/._-](analytics?|beacons?|collect|telemetry|track(?:er|ing)?|metrics|pixel|rum|vitals|logs?"
    r"|stats|gtm|gtag|matomo|piwik|sentry|insights|ping|heartbeat)(?:\.\w+|/v?\d+|/events?|/)?$"
    r"|[/.](analytics|telemetry|cdn-cgi|_vercel)(?=[/.])",
    re.IGNORECASE,
)


class Standing(Enum):
    OWN = "own"
    FOREIGN = "foreign"
    INCIDENTAL = "incidental"


def standing_of(url: URL, page_url: str, settings: Settings, page: PageSettings) -> Standing:
    if is_blocked(url, page.block) or _is_telemetry(url, page_url):
        return Standing.INCIDENTAL
    host = url.raw_host or ""
    is_own = (
        first_party(settings.served, url)
        or is_listed(host, url.port or 0, settings.renderer.allow_hosts)
        or any(
            host.endswith("." + site.url.address.host.removeprefix("www."))
            for site in settings.served.all
        )
    )
    return Standing.OWN if is_own and not matches(str(url), page.optional) else Standing.FOREIGN


def _is_telemetry(url: URL, page_url: str) -> bool:
    """A word of the page's own URL is its subject: /dark-rum needs /api/products/dark-rum."""
    words = {
        (found[1] or found[2]) for found in _TELEMETRY.finditer(f"/{url.raw_host}{url.raw_path}")
    }
    return bool(set(map(str.lower, words)) - set(re.findall(r"[a-z]+", page_url.lower())))
