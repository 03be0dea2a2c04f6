"""How far the proxy has been rolled out."""

from collections.abc import Collection
from typing import Annotated, Literal
from zlib import crc32

from pydantic import AfterValidator, BeforeValidator, Field

from prerender_core.settings.values import Many, Section
from prerender_core.wording import no_such

Mode = Literal["on", "shadow", "off"]


def _as_word(value: object) -> object:
    """Tools that write YAML 1.1 turn `on` and `off` into booleans."""
    return ("on" if value else "off") if isinstance(value, bool) else value


def _as_fraction(value: object) -> object:
    is_percentage = isinstance(value, str) and value.endswith("%")
    return float(str(value)[:-1]) / 100 if is_percentage else value


class RolloutRule(Section):
    """Requests that get a mode of their own. Every condition that is given must match."""

    mode: Annotated[Mode, BeforeValidator(_as_word)]
    """The mode for those requests."""
    routes: Many[str] = ()
    """Match only these routes, by name."""
    crawlers: Many[Annotated[str, AfterValidator(str.lower)]] = ()
    """Match only these crawlers, by name."""
    share: Annotated[float, BeforeValidator(_as_fraction), Field(ge=0, le=1)] = 1
    """Match only this share of URLs, like `0.1` or `10%`. Raising it keeps those already in."""

    def check_names(self, *, routes: Collection[str], crawlers: Collection[str]) -> None:
        for kind, named, known in (
            ("route", self.routes, routes),
            ("crawler", self.crawlers, crawlers),
        ):
            for name in named:
                if name not in known:
                    raise ValueError(f"serve.rollout: {no_such(kind, name, known)}")

    def matches(self, route: str, crawler: str, key: str) -> bool:
        return (
            (not self.routes or route in self.routes)
            and (not self.crawlers or crawler in self.crawlers)
            and crc32(key.encode()) < self.share * 2**32
        )


class Rollout(Section):
    mode: Annotated[Mode, BeforeValidator(_as_word)] = "on"
    """`shadow` renders, decides and logs while the origin answers. `off` only passes through."""
    rollout: Many[RolloutRule] = ()
    """Exceptions to `mode`. The first that matches a request applies."""

    def mode_for(self, route: str, crawler: str, key: str) -> Mode:
        for rule in self.rollout:
            if rule.matches(route, crawler, key):
                return rule.mode
        return self.mode
