"""Our own answers. Each is made as for a GET; the exchange drops the body for a HEAD."""

from email.utils import formatdate, parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus

from isal import isal_zlib

from prerender_core.freshness import Page, Verdict, header_lines
from prerender_core.negative.store import NegativeEntry
from proxy_addons.policy.messages import Answer, Headers, Request, tokens

HIT_STATUS = {
    "fresh": b"prerender; hit",
    "redirect": b"prerender; hit",
    "stale": b"prerender; hit; detail=stale",
    "negative": b"prerender; hit; detail=negative",
}

_HTML = b"text/html; charset=utf-8"
_MARKDOWN = b"text/markdown; charset=utf-8"
# A shared cache in front of us must never give a crawler's answer to a person.
_PRIVATE = b"Cache-Control: private, no-cache\r\nVary: User-Agent, Accept, Accept-Encoding\r\n"
# The ETag is weak, because the gzip and plain forms share it.
_VALIDATORS = b'Date: %b\r\nETag: W/"%b"\r\nLast-Modified: %b\r\n' + _PRIVATE
_FOREIGN_HOST = b"421 Misdirected Request: no site here has the name in the Host header\n"
_OURS_ALONE = frozenset(
    """
    cache-control cache-status connection content-encoding content-length date etag keep-alive
    last-modified set-cookie transfer-encoding upgrade vary
    """.split()  # noqa: SIM905
)


def snapshot(page: Page, request: Request, now: float, markdown: bool) -> Answer:
    if _is_unchanged(request, page):
        return Answer(304, _parsed(_about(page, now)))
    lines, body = whole_snapshot(page, now, markdown, accepts_gzip(request))
    return Answer(200, _parsed(lines), body)


def whole_snapshot(page: Page, now: float, markdown: bool, gzip: bool) -> tuple[bytes, bytes]:
    """Its headers are already lines, because nearly always they go straight to the wire."""
    framing, body = _encoded(page.gzip, page.size, gzip)
    content_type = _MARKDOWN if markdown else _HTML
    return b"%bContent-Type: %b\r\n%b" % (_about(page, now), content_type, framing), body


def remembered(entry: NegativeEntry, request: Request, now: float) -> Answer:
    framing, body = _encoded(entry.gzip, entry.size, accepts_gzip(request))
    date = (b"Date", _date_now(int(now)))
    return Answer(
        entry.status, [date, *declared(entry.headers), *_parsed(_PRIVATE + framing)], body
    )


def verdict(stored: Verdict, now: float) -> Answer:
    headers = [*_parsed(_PRIVATE), *declared(stored.headers, besides=b"content-type")]
    return _plain(stored.status, headers, now)


def error(status: int, now: float, *, retry_after: float | None = None) -> Answer:
    """It names neither this software nor the origin."""
    headers = [(b"Cache-Control", b"no-store")]
    if retry_after is not None:
        headers.append((b"Retry-After", b"%d" % max(1, round(retry_after))))
    return _plain(status, headers, now, _FOREIGN_HOST if status == 421 else b"")


def text(body: bytes, now: float) -> Answer:
    return _plain(200, [], now, body)


def declared(lines: str, besides: bytes = b"") -> Headers:
    """The stored headers that cannot break our framing or our caching rules."""
    return [
        (name.encode(), value.encode())
        for name, value in header_lines(lines)
        if name.lower() not in _OURS_ALONE
        and name.lower().encode() != besides
        and (name + value).isprintable()
    ]


def accepts_gzip(request: Request) -> bool:
    return _accepts_gzip(request.fields.get(b"accept-encoding", b"")[:256])


@lru_cache(128)
def reason_phrase(status: int) -> bytes:
    return HTTPStatus(status).phrase.encode() if status in HTTPStatus else b""


def _plain(status: int, headers: Headers, now: float, body: bytes = b"") -> Answer:
    body = body or b"%d %b\n" % (status, reason_phrase(status))
    framing = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))]
    return Answer(status, [(b"Date", _date_now(int(now))), *headers, *framing], body)


def _about(page: Page, now: float) -> bytes:
    modified = _http_date(int(page.modified_at))
    lines = _VALIDATORS % (_date_now(int(now)), page.digest.encode(), modified)
    if page.headers:
        lines += b"".join(b"%b: %b\r\n" % it for it in declared(page.headers, b"content-type"))
    return lines


def _encoded(body: bytes, size: int, gzip: bool) -> tuple[bytes, bytes]:
    if size and gzip:
        return b"Content-Encoding: gzip\r\nContent-Length: %d\r\n" % len(body), body
    body = isal_zlib.decompress(body, wbits=31, bufsize=size) if size else b""
    return b"Content-Length: %d\r\n" % len(body), body


def _parsed(lines: bytes) -> Headers:
    return [line.partition(b": ")[::2] for line in lines.splitlines()]


@lru_cache(256)
def _accepts_gzip(accept_encoding: bytes) -> bool:
    weights = {}
    for token in tokens(accept_encoding):
        coding, _, weight = token.replace(b" ", b"").partition(b";q=")
        weights[coding] = not weight or bool(weight.strip(b"0."))
    return weights.get(b"gzip", weights.get(b"*", False))


def _is_unchanged(request: Request, page: Page) -> bool:
    if (tags := request.fields.get(b"if-none-match")) is not None:
        return tags == b"*" or b'"%b"' % page.digest.encode() in tags
    if since := request.fields.get(b"if-modified-since"):
        try:
            return int(page.modified_at) <= parsedate_to_datetime(since.decode()).timestamp()
        except (ValueError, OverflowError):
            return False
    return False


def _http_date(moment: int) -> bytes:
    days, seconds = divmod(moment, 86400)
    return _day(days) % (seconds // 3600, seconds // 60 % 60, seconds % 60)


_date_now = lru_cache(1)(_http_date)


@lru_cache(4096)
def _day(days: int) -> bytes:
    return formatdate(days * 86400, usegmt=True)[:16].encode() + b" %02d:%02d:%02d GMT"
