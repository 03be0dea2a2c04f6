"""How the browser visits the pages of a site or a route."""

import json
import re
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from prerender_core.settings.selectors import browser_selector
from prerender_core.settings.values import Many, Period, Section


def _as_stored(value: object) -> str:
    """YAML reads `true` and `{a: 1}` as data, but a page finds them as text. None is empty."""
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, separators=(",", ":"), default=str)


def _cookie_name(name: str) -> str:
    if not re.fullmatch(r"[^\s=;]+", name) or not name.isprintable():
        raise ValueError("a cookie's name cannot hold spaces, = or ;")
    return name


def _cookie_value(value: str) -> str:
    if ";" in value or not value.isprintable() or len(value) > 4000:
        raise ValueError("a cookie's value must be one line of up to 4,000 characters, without ;")
    return value.strip()


def _language(tag: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*", tag):
        raise ValueError(f"{tag!r} is not a language tag; write it like en-US or de")
    return tag.replace("_", "-")


def _timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/Berlin") from None


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Selector = Annotated[Text, AfterValidator(browser_selector)]
TimeZone = Annotated[str, AfterValidator(_timezone)]
Stored = Annotated[str, BeforeValidator(_as_stored)]
Cookies = dict[
    Annotated[str, AfterValidator(_cookie_name)], Annotated[Stored, AfterValidator(_cookie_value)]
]


class PageSettings(Section):
    """What a first-time visitor would not have, and what a snapshot must and must not hold."""

    cookies: Cookies = {}  # noqa: RUF012
    """Cookies that the visitor already has, such as an answer to a consent banner."""
    local_storage: dict[str, Stored] = {}  # noqa: RUF012
    """What the visitor already has in localStorage."""
    language: Annotated[str, AfterValidator(_language)] | None = None
    """The browser's language. Without one, `en-US`."""
    timezone: TimeZone | None = None
    """The browser's time zone. Without one, `UTC`."""
    block: Many[Text] = ()
    """Never send requests whose URL contains one of these; `*` stands for any characters."""
    optional: Many[Text] = ()
    """Requests, matched like `block`, whose failure does not spoil a render."""
    require: Many[Selector] = ()
    """CSS selectors that must all match before the page is done."""
    remove: Many[Selector] = ()
    """CSS selectors of elements to leave out of the snapshot."""
    timeout: Period | None = None
    """How long a page may take. Without one, `renderer.timeout`."""

    def over(self, site: Self) -> Self:
        """A route's settings on top of its site's: lists add up, and the route wins the rest."""
        return self.model_copy(
            update={
                "cookies": site.cookies | self.cookies,
                "local_storage": site.local_storage | self.local_storage,
                "language": self.language or site.language,
                "timezone": self.timezone or site.timezone,
                "block": site.block + self.block,
                "optional": site.optional + self.optional,
                "require": site.require + self.require,
                "remove": site.remove + self.remove,
                "timeout": self.timeout or site.timeout,
            }
        )
