"""A recorded request, with the tokens and cookies that it carries renewed."""

import zlib
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote

from prerender_core.inputs.answers import COOKIE
from prerender_core.urls import URL_CHECKSUM_BITS, url_checksum
from protos.inputs_pb2 import CarriedValue, Input

# These say which page is asking, and with what browser, and not what is asked for.
_NOT_IDENTIFYING = frozenset({"referer", "user-agent", "traceparent", "tracestate", "baggage"})


class PageRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""


def request_of(made: Input) -> PageRequest:
    body = made.body and zlib.decompress(made.body)
    return PageRequest(made.method, made.url, dict(made.headers), body)


def renewed(request: PageRequest, values: Iterable[tuple[CarriedValue, str]]) -> PageRequest:
    """Return the request with each carried value replaced by its new one, however it is escaped."""
    method, url, headers, body = request
    for carried, new in values:
        old = carried.value
        if carried.field.startswith(COOKIE) and "cookie" in headers:
            name = carried.field.removeprefix(COOKIE)
            pairs = headers["cookie"].split("; ")
            cookie = "; ".join(f"{name}={new}" if p == f"{name}={old}" else p for p in pairs)
            headers = headers | {"cookie": cookie}
        if is_distinctive(old):
            url = url.replace(quote(old, safe=""), quote(new, safe="")).replace(old, new)
            body = body.replace(old.encode(), new.encode())
            body = body.replace(quote(old, safe="").encode(), quote(new, safe="").encode())
            headers = {name: value.replace(old, new) for name, value in headers.items()}
    return PageRequest(method, url, headers, body)


def request_id(request: PageRequest, carried: Iterable[CarriedValue]) -> int:
    """Return a number that is the same for every page which makes this request.

    A GET's begins with the checksum of its URL, so that a hint can find it by that alone.
    """
    method, url, headers, body = renewed(request, ((each, "") for each in carried))
    named = sorted(item for item in headers.items() if item[0] not in _NOT_IDENTIFYING)
    digest = blake2b(f"{method} {url} {named} ".encode() + body, digest_size=8).digest()
    number = int.from_bytes(digest, signed=True)
    if method != "GET":
        return number
    ids = ids_of_url(url_checksum(url.encode()))
    return ids[number % len(ids)]


def ids_of_url(checksum: int) -> range:
    """Return the ids that GETs of a URL can have."""
    size = 1 << (64 - URL_CHECKSUM_BITS)
    first = checksum % (1 << URL_CHECKSUM_BITS) * size - (1 << 63)
    return range(first, first + size)


def is_distinctive(value: str) -> bool:
    """Return whether a value is too long to stand in a request by chance."""
    return len(value) >= 5
