"""Our own answers. Each is made as for a GET; the exchange drops the body for a HEAD."""

from email.utils import formatdate, parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus

from isal import isal_zlib

from prerender_core.freshness import Page, Verdict, header_lines
from proxy_addons.negative.exchange import Answer as Remembered
from proxy_addons.policy.messages import Answer, Headers, Request, tokens

_HTML = (b"Content-Type", b"text/html; charset=utf-8")
_MARKDOWN = (b"Content-Type", b"text/markdown; charset=utf-8")
_GZIP = (b"Content-Encoding", b"gzip")
# A shared cache in front of us must never give a crawler's answer to a person.
_PRIVATE = [
    (b"Cache-Control", b"private, no-cache"),
    (b"Vary", b"User-Agent, Accept, Accept-Encoding"),
]
_OURS_ALONE = frozenset(
    """
    cache-control cache-status connection content-encoding content-length date etag keep-alive
    last-modified set-cookie transfer-encoding upgrade vary
    """.split()  # noqa: SIM905
)


def snapshot(page: Page, request: Request, now: float, markdown: bool) -> Answer:
    # Weak, because the gzip and plain forms share it.
    etag = b'W/"%b"' % page.digest.encode()
    headers = [
        (b"Date", _http_date(int(now))),
        (b"ETag", etag),
        (b"Last-Modified", _http_date(int(page.modified_at))),
        *_PRIVATE,
    ]
    if page.headers:
        headers += declared(page.headers, besides=b"content-type")
    if _is_unchanged(request, etag, page.modified_at):
        return Answer(304, headers)
    headers.append(_MARKDOWN if markdown else _HTML)
    return _encoded(200, headers, page.gzip, page.size, request)


def remembered(entry: Remembered, request: Request, now: float) -> Answer:
    headers = [(b"Date", _http_date(int(now))), *_PRIVATE, *declared(entry.headers)]
    return _encoded(entry.status, headers, entry.gzip, entry.size, request)


def verdict(stored: Verdict, now: float) -> Answer:
    headers = [*_PRIVATE, *declared(stored.headers, besides=b"content-type")]
    return _plain(stored.status, headers, now)


def error(status: int, now: float, *, retry_after: float | None = None) -> Answer:
    """It names neither this software nor the origin."""
    headers = [(b"Cache-Control", b"no-store")]
    if retry_after is not None:
        headers.append((b"Retry-After", b"%d" % max(1, round(retry_after))))
    return _plain(status, headers, now)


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


@lru_cache(128)
def reason_phrase(status: int) -> bytes:
    return HTTPStatus(status).phrase.encode() if status in HTTPStatus else b""


def _plain(status: int, headers: Headers, now: float, body: bytes = b"") -> Answer:
    body = body or b"%d %b\n" % (status, reason_phrase(status))
    framing = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))]
    return Answer(status, [(b"Date", _http_date(int(now))), *headers, *framing], body)


def _encoded(status: int, headers: Headers, body: bytes, size: int, request: Request) -> Answer:
    if size and _accepts_gzip(request.fields.get(b"accept-encoding", b"")[:256]):
        headers.append(_GZIP)
    else:
        body = isal_zlib.decompress(body, wbits=31, bufsize=size) if size else b""
    headers.append((b"Content-Length", b"%d" % len(body)))
    return Answer(status, headers, body)


@lru_cache(256)
def _accepts_gzip(accept_encoding: bytes) -> bool:
    weights = {}
    for token in tokens(accept_encoding):
        coding, _, weight = token.replace(b" ", b"").partition(b";q=")
        weights[coding] = not weight or bool(weight.strip(b"0."))
    return weights.get(b"gzip", weights.get(b"*", False))


def _is_unchanged(request: Request, etag: bytes, modified_at: float) -> bool:
    if (tags := request.fields.get(b"if-none-match")) is not None:
        return tags == b"*" or etag.removeprefix(b"W/") in tags
    if since := request.fields.get(b"if-modified-since"):
        try:
            return int(modified_at) <= parsedate_to_datetime(since.decode()).timestamp()
        except (ValueError, OverflowError):
            return False
    return False


@lru_cache(1 << 14)
def _http_date(moment: int) -> bytes:
    days, seconds = divmod(moment, 86400)
    return b"%b %02d:%02d:%02d GMT" % (_day(days), seconds // 3600, seconds // 60 % 60, moment % 60)


@lru_cache(1024)
def _day(days: int) -> bytes:
    return formatdate(days * 86400, usegmt=True)[:16].encode()
