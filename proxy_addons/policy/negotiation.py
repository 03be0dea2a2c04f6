"""Whether a request asks for Markdown."""

from functools import lru_cache

from prerender_core.crawlers.classify import Crawler
from proxy_addons.policy.messages import Request, tokens

AGENT = Crawler("agent", "ai", "desktop")
"""Whoever asks for Markdown without being a crawler that we know. No browser does."""


def prefers_markdown(request: Request) -> bool:
    accept = request.fields.get(b"accept")
    return accept is not None and _prefers_markdown(accept[:512])


@lru_cache(256)
def _prefers_markdown(accept: bytes) -> bool:
    """It has to be named: a wildcard stands only for HTML. Whoever names it wins a tie."""
    weights = dict(map(_weighed, tokens(accept)))
    html = weights.get(b"text/html", weights.get(b"text/*", weights.get(b"*/*", 0.0)))
    return 0 < weights.get(b"text/markdown", 0.0) >= html


def _weighed(token: bytes) -> tuple[bytes, float]:
    media_type, *parameters = (part.strip() for part in token.split(b";"))
    try:
        return media_type, next((float(p[2:]) for p in parameters if p.startswith(b"q=")), 1.0)
    except ValueError:
        return media_type, 0.0
