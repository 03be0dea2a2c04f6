"""Which rule a URL has, and the request that it makes."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote
from zlib import crc32

import orjson

from prerender_core.inputs.requests import PageRequest
from prerender_core.settings.probe import PLACEHOLDER, ProbeRule
from prerender_core.settings.schema import Settings
from prerender_core.urls import fold_escapes

_KEY = re.compile(r"(https?://([^/]+))([^?#]*)\??([^#]*)")


class RuleMatch(NamedTuple):
    rule: ProbeRule
    recipe: int
    request: PageRequest


class Rulebook:
    """Finds a URL's rule. A recipe is a checksum of the settings that decide an answer's fields."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.learned_recipe = crc32(orjson.dumps(settings.probe.ignore))
        self._rules = [(rule, _recipe(rule), _headers(rule)) for rule in settings.probe.rules]
        pages = [site.page for site in settings.served.all] + [r.page for r in settings.routes]
        self._has_cookies = any(page.cookies for page in pages)

    def with_cookies(self, request: PageRequest, key: str, route: str) -> PageRequest:
        """Add `page.cookies` to a watch's request, since they may choose a currency."""
        if not self._has_cookies:
            return request
        served, host = self.settings.served, key.split("/", 3)[2]
        site = served.for_host(host)
        cookies = site and site.page.cookies | served.route_named(route).page.cookies
        if not cookies or request.url.split("/", 3)[2] != host:
            return request
        cookie = "; ".join(f"{name}={value}" for name, value in cookies.items())
        return request._replace(headers={"cookie": cookie} | request.headers)

    def find(self, key: str) -> RuleMatch | None:
        parts = _KEY.match(key) if self._rules else None
        if parts is None:
            return None
        site, host, path, query = parts.groups()
        for rule, recipe, headers in self._rules:
            if not path.startswith(rule.prefix) or rule.host not in (None, host):
                continue
            match = rule.pattern.search(path) if rule.pattern else None
            if rule.pattern and not match:
                continue
            if rule.request is None:
                return RuleMatch(rule, recipe, PageRequest("GET", parts[0], headers))
            values = {"url": parts[0], "path": path} | (match.groupdict("") if match else {})
            url = _fill_url(rule.request.url, values, query)
            body = _fill_body(rule.request.body, values, query)
            url = site + url if url.startswith("/") else url
            return RuleMatch(rule, recipe, PageRequest(rule.request.method, url, headers, body))
        return None


def path_of(key: str) -> str:
    return key.partition("?")[0]


def _fill_url(template: str, values: dict[str, str], query: str) -> str:
    """Fill in a URL. Parts of the page's path are escaped, but may hold what a query cannot."""
    query_at = (template + "?").index("?")

    def fill(found: re.Match[str]) -> str:
        if found[1] not in values:
            return quote(_parameter(found[1], query), safe="")
        return quote(values[found[1]], safe="%/") if found.start() > query_at else values[found[1]]

    return fold_escapes(PLACEHOLDER.sub(fill, template))


def _fill_body(template: str, values: dict[str, str], query: str) -> bytes:
    """Fill in a body. Braces that name nothing stay, because GraphQL is full of them."""

    def fill(found: re.Match[str]) -> str:
        if found[1].startswith("query."):
            return orjson.dumps(_parameter(found[1], query)).decode()[1:-1]
        return values.get(found[1], found[0])

    return PLACEHOLDER.sub(fill, template).encode() if template else b""


def _parameter(placeholder: str, query: str) -> str:
    return dict(parse_qsl(query)).get(placeholder.removeprefix("query."), "")


def _headers(rule: ProbeRule) -> dict[str, str]:
    if rule.request is None:
        return {}
    given = {name.lower(): value.get_secret_value() for name, value in rule.request.headers.items()}
    is_json = rule.request.body.lstrip().startswith(("{", "["))
    return ({"content-type": "application/json"} if is_json else {}) | given


def _recipe(rule: ProbeRule) -> int:
    return crc32(
        rule.model_dump_json(exclude={"name", "soft"}).encode() + orjson.dumps(_headers(rule))
    )
