"""A request and an answer as plain values, and what a request's headers ask for."""

from typing import NamedTuple

from prerender_core.crawlers.classify import Crawler
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site

type Headers = list[tuple[bytes, bytes]]
type EncodedAnswer = tuple[int, bytes, bytes]
"""A status, header lines and a body: an answer in the form that is quickest to send."""
AGENT = Crawler("agent", "ai", "desktop")
"""Stands for any client that asks for Markdown and is no crawler we know. No browser asks."""


class Refusal(NamedTuple):
    """The status that a request is refused with, and the reason for the log."""

    status: int
    reason: str


class Sender:
    """A client's address and headers, and what the router has worked out from them.

    A client repeats both from one request to the next, so a transport may use a Sender again.
    """

    settings = Settings()
    """The settings under which the rest was worked out."""
    site: Site | Refusal
    crawler: Crawler | None
    gets_markdown: bool
    accepts_gzip: bool
    is_trusted: bool
    """The peer is one of `proxy.trusted_proxies`."""
    keeps_host: bool
    """The origin gets the client's Host header, as it does except in a trial."""
    loop_marks: dict[str, bytes]
    """What marks a request as having passed through us, by the URL of its site."""
    headers_for_origin: Headers | None

    def __init__(self, headers: Headers, peer: str, secure: bool) -> None:
        self.headers = headers
        self.fields = by_name(headers)
        self.peer = peer
        self.secure = secure
        connection = self.fields.get(b"connection")
        self.is_leaving = connection is not None and b"close" in tokens(connection)
        self.client = peer
        """The peer, or whoever it forwards for if it is trusted."""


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


def accepts_gzip(accept_encoding: bytes) -> bool:
    weights = {}
    for token in tokens(accept_encoding):
        coding, _, weight = token.replace(b" ", b"").partition(b";q=")
        weights[coding] = not weight or bool(weight.strip(b"0."))
    return weights.get(b"gzip", weights.get(b"*", False))


def prefers_markdown(accept: bytes) -> bool:
    """Markdown has to be named, since a wildcard stands for HTML. Once named, it wins a tie."""
    weights = dict(map(_weighed, tokens(accept)))
    html = weights.get(b"text/html", weights.get(b"text/*", weights.get(b"*/*", 0.0)))
    return 0 < weights.get(b"text/markdown", 0.0) >= html


def _weighed(token: bytes) -> tuple[bytes, float]:
    media_type, *parameters = (part.strip() for part in token.split(b";"))
    try:
        return media_type, next((float(p[2:]) for p in parameters if p.startswith(b"q=")), 1.0)
    except ValueError:
        return media_type, 0.0
