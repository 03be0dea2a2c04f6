"""Answers and rejections, dressed as each protocol's clients expect."""

import gzip
import uuid
from collections.abc import Mapping

from aiohttp import web

from proxy_addons.policy.messages import Answer, by_name
from proxy_addons.service.ascii_html import ascii_html
from proxy_addons.service.rejection import RejectedError

# prerender-node unpacks a reply in pieces of this size.
NODE_PIECE_BYTES = 16 << 10


def of_answer(answer: Answer) -> web.Response:
    headers = [
        (name.decode(), value.decode(errors="replace"))
        for name, value in answer.headers
        if name.lower() != b"content-length"
    ]
    return web.Response(status=answer.status, headers=headers, body=answer.body)


def of_rejection(rejected: RejectedError) -> web.Response:
    headers = {"X-Prerender-Reject-Reason": rejected.reason, "Cache-Control": "no-store"}
    text = rejected.advice and f"{rejected.advice}\n"
    return web.Response(status=rejected.status, text=text, headers=headers)


def sign(response: web.Response, asked: Mapping[str, str], *, is_rendertron: bool) -> None:
    headers = response.headers
    headers["Server"] = "prerender"
    if is_rendertron:
        headers["X-Renderer"] = "rendertron"
        if headers.get("Cache-Status", "").startswith("prerender; hit"):
            headers["X-Rendertron-Cached"] = headers.get("Last-Modified") or headers.get("Date", "")
    else:
        theirs = asked.get("X-Prerender-Request-Id", "")[:128]
        is_fit = theirs.isascii() and theirs.isprintable()
        headers["X-Prerender-RequestId"] = theirs if theirs and is_fit else str(uuid.uuid4())


def in_ascii(answer: Answer, longer_than: int) -> Answer:
    """Only a snapshot, whose markup is known to be regular."""
    fields = by_name(answer.headers)
    is_ours = fields.get(b"cache-status", b"").endswith((b"; hit", b"=stale", b"=rendered"))
    if not (is_ours and fields.get(b"content-type", b"").startswith(b"text/html")):
        return answer
    is_packed = b"content-encoding" in fields
    html = gzip.decompress(answer.body) if is_packed else answer.body
    if len(html) <= longer_than or html.isascii():
        return answer
    html = ascii_html(html)
    return answer._replace(body=gzip.compress(html, compresslevel=1) if is_packed else html)
