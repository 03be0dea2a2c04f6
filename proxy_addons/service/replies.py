"""Answers and rejections, in the form that each protocol's clients expect."""

import gzip
import json
import re
import uuid
from collections.abc import Mapping

from aiohttp import web

from proxy_addons.policy.messages import Answer, by_name

# prerender-node unpacks a reply in pieces of this size.
NODE_PIECE_BYTES = 16 << 10
# A snapshot's only scripts are JSON-LD, and nothing but their end tag ends either of these.
_RAW_TEXT = re.compile(r"(<(script|style)\b.*?</\2>)", re.DOTALL)
_WIDE = re.compile(r"[^\x00-\x7f]+")
# In CSS, a backslash in front of such a character says no more than the character does.
_WIDE_IN_CSS = re.compile(r"\\[\x00-\x7f]|\\?([^\x00-\x7f])")


class RejectedError(Exception):
    """A request that is turned down.

    `reason` is Prerender.io's word for it, if there is one. `advice` is the reply's body.
    """

    def __init__(self, status: int, reason: str, advice: str = "") -> None:
        super().__init__(advice or reason)
        self.status = status
        self.reason = reason
        self.advice = advice


def bad_request(advice: str) -> RejectedError:
    return RejectedError(400, "bad-request", advice)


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
    """Rewrite a snapshot in ASCII. Other HTML is left alone, as its markup may be irregular."""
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


def ascii_html(html: bytes) -> bytes:
    """Write the same HTML in ASCII alone.

    prerender-node decodes each piece of a reply by itself, and so spoils any character that lies
    across two pieces.
    """
    if html.isascii():
        return html
    parts = _RAW_TEXT.split(html.decode(errors="replace"))
    written = [parts[0]]
    for raw, tag, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        start, bracket, text = raw.partition(">")
        written += start, bracket, _in_json(text) if tag == "script" else _in_css(text), after
    return "".join(written).encode("ascii", "xmlcharrefreplace")


def _in_json(text: str) -> str:
    return _WIDE.sub(lambda run: json.dumps(run[0])[1:-1], text)


def _in_css(text: str) -> str:
    if text.isascii():
        return text
    return _WIDE_IN_CSS.sub(lambda found: f"\\{ord(found[1]):x} " if found[1] else found[0], text)
