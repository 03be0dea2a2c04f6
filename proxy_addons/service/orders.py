"""What each protocol's request asks for.

A URL is unescaped exactly as often as its sender escaped it: once more would turn `H%26M` into two
parameters.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, get_args
from urllib.parse import quote_from_bytes, unquote_to_bytes

import ada_url

from prerender_core.settings.service import ServiceSettings
from prerender_core.settings.serving import Device
from prerender_core.settings.sites import Site
from prerender_core.sites import ForeignUrlError, Sites
from prerender_core.urls import parse_url
from proxy_addons.service.replies import bad_request

MAX_PIXELS = 4096
PICTURE_TYPES = {"png": b"image/png", "jpeg": b"image/jpeg", "pdf": b"application/pdf"}

_RENDERTRON_OPTIONS = ("mobile", "refreshCache", "timezoneId", "wc-inject-shadydom")
_PRINTABLE = bytes(range(0x21, 0x7F))
_ESCAPED_SCHEME = re.compile("https?%3a", re.IGNORECASE)
_ESCAPED_BY_NGINX = re.compile("%3f|%25[0-9a-f]{2}", re.IGNORECASE)
_FRAGMENT_PARAMETER = "_escaped_fragment_"


class PictureOptions(NamedTuple):
    format: str
    width: int
    height: int
    whole_page: bool = False


class ServiceOrder(NamedTuple):
    url: str
    device: Device | None = None
    """With None, the User-Agent decides."""
    user_agent: str | None = None
    refresh: bool = False
    picture: PictureOptions | None = None


def from_prerender_path(
    text: str, headers: Mapping[str, str], settings: ServiceSettings
) -> ServiceOrder:
    """Read `/<url>`, whose whole query belongs to the page."""
    sender = headers.get("X-Prerender-Int-Type", "").lower()
    how = "once" if sender == "nginx" else "none" if sender else settings.escaping
    return ServiceOrder(_meant_by(text, how))


def from_prerender_options(options: Mapping[str, object]) -> ServiceOrder:
    """Read `/render`, with a query or a JSON body."""
    if options.get("javascript"):
        raise bad_request("javascript is not run for callers; put it in the page")
    url, kind = options.get("url"), options.get("renderType") or "html"
    if not isinstance(url, str) or not url.strip():
        raise bad_request("name the page in url")
    if kind not in ("html", *PICTURE_TYPES):
        raise bad_request(f"renderType must be html, {', '.join(PICTURE_TYPES)}")
    whole_page = options.get("fullpage") not in (None, False, "false", "0")
    size = _pixels(options, "width", 1440), _pixels(options, "height", 718)
    return ServiceOrder(
        in_ascii(url.strip().encode(errors="surrogateescape")),
        user_agent=str(options["userAgent"]) if options.get("userAgent") else None,
        picture=None if kind == "html" else PictureOptions(str(kind), *size, whole_page),
    )


def from_rendertron(text: str, *, picture: bool = False) -> ServiceOrder:
    """Read `/render/<url>`, `/screenshot/<url>` or `/invalidate/<url>`."""
    names = (*_RENDERTRON_OPTIONS, "width", "height") if picture else _RENDERTRON_OPTIONS
    url, options = _take_parameters(text, names)
    if _is_wholly_escaped(url):  # so the rest of the query is not the page's either
        url = unescaped(url.partition("?")[0])
    size = _pixels(options, "width", 1000), _pixels(options, "height", 1000)
    return ServiceOrder(
        url,
        device="mobile" if "mobile" in options else None,
        refresh=options.get("refreshCache") == "true",
        picture=PictureOptions("jpeg", *size) if picture else None,
    )


def from_cdn(text: str, headers: Mapping[str, str], settings: ServiceSettings) -> ServiceOrder:
    """Read `/p/<url>`."""
    named = headers.get(settings.device_header, "").strip().lower()
    device = next((device for device in get_args(Device) if device == named), None)
    return ServiceOrder(_meant_by(text, "none"), device)


def place_of(order: ServiceOrder, sites: Sites) -> tuple[Site, str]:
    """Return the site and the target that the proxy would have seen, or raise InvalidUrlError."""
    url = _with_hashbang(order.url)
    parsed = parse_url(url)
    site = next((site for site in sites.all if parsed.authority in site.url.host_headers), None)
    if site is None:
        raise ForeignUrlError(f"{parsed.authority} is not a site; name it with --site or in sites")
    asked = ada_url.URL(url)
    return site, asked.pathname + asked.search + parsed.hashbang


def _pixels(options: Mapping[str, object], name: str, default: int) -> int:
    text = str(options.get(name) or default)
    if not (re.fullmatch("[0-9]{1,4}", text) and 0 < int(text) <= MAX_PIXELS):
        raise bad_request(f"{name} must be a whole number from 1 to {MAX_PIXELS}")
    return int(text)


def in_ascii(raw: bytes) -> str:
    return quote_from_bytes(raw, safe=_PRINTABLE)


def unescaped(text: str) -> str:
    return in_ascii(unquote_to_bytes(text))


def _is_wholly_escaped(text: str) -> bool:
    return _ESCAPED_SCHEME.match(text) is not None


def _meant_by(text: str, escaping: str) -> str:
    """Recover a URL that was sent as the rest of a path, under a value of `service.escaping`."""
    path, mark, query = text.partition("?")
    if _is_wholly_escaped(path):
        return unescaped(path) + mark + query
    # nginx's `rewrite` escapes every ? and %, so one that is bare was not its work.
    if not mark and (escaping == "once" or (escaping == "auto" and _ESCAPED_BY_NGINX.search(path))):
        return unescaped(path)
    return text


def _take_parameters(url: str, names: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """Return the URL without those parameters, and their values."""
    url, mark, fragment = url.partition("#")
    path, _, query = url.partition("?")
    kept, taken = [], {}
    for parameter in query.split("&") if query else ():
        name, _, value = parameter.partition("=")
        if name in names:
            taken[name] = unescaped(value)
        else:
            kept.append(parameter)
    return path + ("?" if kept else "") + "&".join(kept) + mark + fragment, taken


def _with_hashbang(url: str) -> str:
    """Undo the AJAX crawling scheme, in which `#!/x` is asked for as a parameter."""
    url, taken = _take_parameters(url, (_FRAGMENT_PARAMETER,))
    fragment = taken.get(_FRAGMENT_PARAMETER)
    return f"{url.partition('#')[0]}#!{fragment}" if fragment else url
