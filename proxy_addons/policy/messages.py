"""A request and an answer as plain values, the same on every transport."""

from typing import NamedTuple

from prerender_core.crawlers.classify import Crawler
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site

type Headers = list[tuple[bytes, bytes]]
type EncodedAnswer = tuple[int, bytes, bytes]
"""A status, header lines and a body: an answer in the form that is quickest to send."""


class Refusal(NamedTuple):
    """The status that a request is refused with, and the reason for the log."""

    status: int
    reason: str


class Sender:
    """A client's address and headers, and what the router has worked out from them.

    A client repeats both from one request to the next, so a transport may use a Sender again.
    """

    site: Site | Refusal
    crawler: Crawler | None
    gets_markdown: bool
    accepts_gzip: bool
    is_trusted: bool
    """The peer is one of `proxy.trusted_proxies`."""
    keeps_host: bool
    """The origin gets the client's Host header, as it does except in a trial."""
    headers_for_origin: Headers | None

    def __init__(self, headers: Headers, peer: str, secure: bool) -> None:
        self.headers = headers
        self.fields = by_name(headers)
        self.peer = peer
        self.secure = secure
        self.is_leaving = b"close" in tokens(self.fields.get(b"connection", b""))
        self.client = peer
        """The peer, or whoever it forwards for if it is trusted."""
        self.settings: Settings | None = None
        """The settings under which the rest was worked out."""


class Request:
    """A request's head, as the client sent it."""

    __slots__ = ("fields", "method", "sender", "target", "version")

    def __init__(self, method: str, target: bytes, version: str, sender: Sender) -> None:
        self.method = method
        self.target = target
        self.version = version
        self.sender = sender
        self.fields = sender.fields


class Answer(NamedTuple):
    """A whole response of our own."""

    status: int
    headers: Headers
    body: bytes = b""


def by_name(headers: Headers) -> dict[bytes, bytes]:
    """Index headers by lower-case name. Repeats are joined, so none can hide behind another."""
    fields = {name.lower(): value for name, value in headers}
    if len(fields) < len(headers):
        values: dict[bytes, list[bytes]] = {}
        for name, value in headers:
            values.setdefault(name.lower(), []).append(value)
        return {name: b", ".join(repeats) for name, repeats in values.items()}
    return fields


def tokens(value: bytes) -> list[bytes]:
    return [token.strip() for token in value.lower().split(b",")]


def without(headers: Headers, names: frozenset[bytes]) -> Headers:
    return [header for header in headers if header[0].lower() not in names]
