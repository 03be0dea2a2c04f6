"""Who counts as a crawler."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, StringConstraints, model_validator

from prerender_core.crawlers.known import KNOWN_CRAWLERS, UNLISTED, Kind
from prerender_core.settings.proxy import parse_network
from prerender_core.settings.serving import Device
from prerender_core.settings.values import Many, Section


def _range_or_url(value: str) -> str:
    return value if value.startswith(("https://", "http://")) else str(parse_network(value))


Name = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.-]{1,64}$")]
Token = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=3)]

MAIN_CRAWLERS = (
    "googlebot",
    "bingbot",
    "applebot",
    "gptbot",
    "oai-searchbot",
    "claudebot",
    "perplexitybot",
)


class ExtraCrawler(Section):
    name: Name
    """Its name in logs and metrics. The name of a known crawler replaces that entry."""
    match: Many[Token] = ()
    """Text to find in the User-Agent, in any case. Without any, the name is looked for."""
    kind: Kind = "search"
    """What it crawls for."""
    device: Device | None = None
    """The snapshot that it gets. Without one, its User-Agent decides."""
    ranges: Many[Annotated[str, AfterValidator(_range_or_url)]] = ()
    """For `verify`: its address ranges, or the URLs of files that publish them."""
    domains: Many[Token] = ()
    """For `verify`: the domains under which its addresses resolve."""


class CrawlerSettings(Section):
    extra: Many[ExtraCrawler] = ()
    """Crawlers to know besides the built-in list."""
    ignore: Many[Name] = ()
    """Crawlers to treat as people, by name or by kind (search, shopping, preview, ai, seo)."""
    verify: bool = False
    """Treat as a person whoever claims a crawler's name from an address that is not its own."""
    tracked: Many[Name] = MAIN_CRAWLERS
    """Crawlers whose last request for each URL is recorded. Every crawler's are counted."""

    @property
    def names(self) -> list[str]:
        built_in = dict.fromkeys(known.name for known in KNOWN_CRAWLERS)
        return [*built_in, UNLISTED, *(extra.name for extra in self.extra)]

    @model_validator(mode="after")
    def _names_what_exists(self) -> Self:
        _refuse_unknown("ignore", "crawler or kind", self.ignore, [*self.names, *get_args(Kind)])
        _refuse_unknown("tracked", "crawler", self.tracked, self.names)
        return self


def _refuse_unknown(setting: str, what: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else "docs/crawlers.md lists them"
            raise ValueError(f"{setting}: no {what} is called {name!r}; {hint}")
