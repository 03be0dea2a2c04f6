"""Content negotiation: whether a request asks for Markdown, and whether it accepts gzip."""

from functools import lru_cache

from prerender_core.crawlers.classify import Crawler
from proxy_addons.policy.messages import Request, tokens

AGENT = Crawler("agent", "ai", "desktop")
"""Stands for any client that asks for Markdown and is no crawler we know. No browser asks."""


def prefers_markdown(request: Request) -> bool:
    accept = request.fields.get(b"accept")
    return accept is not None and _prefers_markdown(accept[:512])


def accepts_gzip(request: Request) -> bool:
    return _accepts_gzip(request.fields.get(b"accept-encoding", b"")[:256])


@lru_cache(256)
def _accepts_gzip(accept_encoding: bytes) -> bool:
    weights = {}
    for token in tokens(accept_encoding):
        coding, _, weight = token.replace(b" ", b"").partition(b";q=")
        weights[coding] = not weight or bool(weight.strip(b"0."))
    return weights.get(b"gzip", weights.get(b"*", False))


@lru_cache(256)
def _prefers_markdown(accept: bytes) -> bool:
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
