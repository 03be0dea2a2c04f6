"""Requests that must never reach the origin or a cache key.

Framing is not judged here: a parser refuses an ambiguous length before there is a request.
"""

import re

from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from proxy_addons.policy.messages import Refusal, Request

_METHOD = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ORIGIN_FORM = re.compile(rb"/[^\x00-\x20\x7f#]*")
_HOST = re.compile(rb"(?:[\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::\d{1,5})?")
_CONTROLS = bytes([*range(0x09), *range(0x0A, 0x20), 0x7F])


def refuse_line(request: Request, longest_url: int) -> Refusal | None:
    if request.version not in ("HTTP/1.1", "HTTP/1.0", "HTTP/2.0"):
        return Refusal(505, "version")
    if request.method != "GET" and not _is_proxied(request.method):
        return Refusal(400, "method")
    if len(request.target) > longest_url:
        return Refusal(414, "url_too_long")
    if not _ORIGIN_FORM.fullmatch(request.target) and not _asks_about_server(request):
        return Refusal(400, "target")
    return None


def admit_headers(request: Request, settings: Settings) -> Site | Refusal:
    """The site that a request is for, or why it is refused."""
    values = b"".join(request.fields.values())
    if len(values.translate(None, _CONTROLS)) != len(values):
        return Refusal(400, "header")

    host = request.fields.get(b"host")
    if host is None and request.version == "HTTP/1.0" and settings.served.trial:
        return settings.served.all[0]
    if host is None or not _HOST.fullmatch(host):
        return Refusal(400, "host")
    return settings.served.for_host(host.decode()) or Refusal(421, "foreign_host")


def _is_proxied(method: str) -> bool:
    # mitmproxy reads `head` as HEAD, where an origin need not, and the two would frame differently.
    return method != "CONNECT" and method.isupper() and _METHOD.fullmatch(method) is not None


def _asks_about_server(request: Request) -> bool:
    return request.method == "OPTIONS" and request.target == b"*"
