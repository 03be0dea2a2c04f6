"""Which of the origin's 404s may be remembered, and in what form."""

import asyncio
import gzip
import sys
import zlib
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import brotli  # type: ignore[import-untyped]

from prerender_core.freshness import Reading
from prerender_core.negative.store import EVERY_DEVICE, NegativeEntry
from prerender_core.sites import Location

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 1 << 20
_DEVICE_HEADERS = ("user-agent", "sec-ch-ua", "device", "mobile", "tablet")
# These describe the body or protect its reader. Any other header belongs to one request.
_KEPT_HEADERS = frozenset(
    {
        "content-language",
        "content-security-policy",
        "content-type",
        "referrer-policy",
        "strict-transport-security",
        "x-content-type-options",
        "x-frame-options",
        "x-robots-tag",
    }
)

# About a millisecond of compression. Anything longer leaves the event loop.
_INLINE_BYTES = 64 << 10
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class PageQuery(NamedTuple):
    """A crawler's GET or HEAD for a page that has no snapshot to serve."""

    location: Location
    reading: Reading
    crawler: str
    device: str
    method: str = "GET"
    credentials: bool = False
    """Whether the request had a Cookie or an Authorization header."""


class OriginReply(NamedTuple):
    """The origin's answer to such a request."""

    status: int
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""
    """It is still in its Content-Encoding, and may stop once it is over MAX_BODY_BYTES."""
    complete: bool = True
    """It is False if the origin cut the body short."""


class NotStored(StrEnum):
    """Why a 404 or 410 was not stored."""

    LISTED = "listed"
    CREDENTIALS = "credentials"
    DROPPED_PARAMETER = "dropped_parameter"
    SET_COOKIE = "set_cookie"
    PRIVATE = "private"
    TOO_LARGE = "too_large"
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"
    LATE = "late"


def why_not_stored(query: PageQuery, reply: OriginReply) -> NotStored | None:
    if query.reading.listed:
        return NotStored.LISTED
    if query.credentials:
        return NotStored.CREDENTIALS
    if query.location.dropped_parameters:
        # The parameter may be what the origin could not find.
        return NotStored.DROPPED_PARAMETER
    if any(name.lower() == "set-cookie" for name, _ in reply.headers):
        return NotStored.SET_COOKIE
    if {"private", "no-store"} & {*tokens(reply, "cache-control")} or "*" in tokens(reply, "vary"):
        return NotStored.PRIVATE
    if len(reply.body) > MAX_BODY_BYTES:
        return NotStored.TOO_LARGE
    return None if reply.complete else NotStored.TRUNCATED


def audience(reply: OriginReply, device: str) -> str:
    """Return the device that a reply applies to, or EVERY_DEVICE."""
    varies = any(word in name for name in tokens(reply, "vary") for word in _DEVICE_HEADERS)
    return device if varies else EVERY_DEVICE


def kept_headers(reply: OriginReply) -> str:
    return "\n".join(
        f"{name}: {value}"
        for name, value in reply.headers
        if name.lower() in _KEPT_HEADERS and value.isascii() and value.isprintable()
    )


def tokens(reply: OriginReply, header: str) -> list[str]:
    """List the members of a comma-separated header, in lower case and without arguments."""
    values = ",".join(value for name, value in reply.headers if name.lower() == header)
    members = (member.partition("=")[0].strip() for member in values.lower().split(","))
    return [member for member in members if member]


async def entry_from(reply: OriginReply, confirmed_at: float) -> NegativeEntry | NotStored:
    """Re-encode a reply's body as gzip, without trusting its size."""
    body = decoded_body(reply)
    if isinstance(body, NotStored):
        return body
    packed = _pack(body) if len(body) <= _INLINE_BYTES else await asyncio.to_thread(_pack, body)
    return NegativeEntry(reply.status, kept_headers(reply), packed, len(body), confirmed_at)


def _pack(body: bytes) -> bytes:
    # With no time stamp, equal bodies compress to equal bytes and are stored once.
    return gzip.compress(body, compresslevel=5, mtime=0)


def decoded_body(reply: OriginReply) -> bytes | NotStored:
    """Undo a reply's Content-Encoding, up to MAX_BODY_BYTES."""
    limit = MAX_BODY_BYTES + 1
    try:
        match tokens(reply, "content-encoding"):
            case [] | ["identity"]:
                body, whole = reply.body, True
            case ["gzip" | "x-gzip" | "deflate"]:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                body = inflater.decompress(reply.body, limit)
                whole = inflater.eof and not inflater.unused_data
            case ["zstd"]:
                unpacker = zstd.ZstdDecompressor()
                body = unpacker.decompress(reply.body, limit)
                whole = unpacker.eof and not unpacker.unused_data
            case ["br"]:
                decoder = brotli.Decompressor()
                body = decoder.process(reply.body, output_buffer_limit=limit)
                whole = decoder.is_finished()
            case _:
                return NotStored.UNREADABLE
    except (zlib.error, zstd.ZstdError, brotli.error):
        return NotStored.UNREADABLE
    if len(body) > MAX_BODY_BYTES:
        return NotStored.TOO_LARGE
    return body if whole else NotStored.TRUNCATED
