"""Our own answers. Each is made as for a GET; the exchange drops the body for a HEAD."""

from email.utils import formatdate, parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus

from isal import isal_zlib

from prerender_core.freshness import Page, Verdict, header_lines
from prerender_core.negative.store import NegativeEntry
from proxy_addons.policy.messages import Answer, Headers, Request
from proxy_addons.policy.negotiation import accepts_gzip

_HTML = (b"Content-Type", b"text/html; charset=utf-8")
_MARKDOWN = (b"Content-Type", b"text/markdown; charset=utf-8")
_GZIP = (b"Content-Encoding", b"gzip")
# A shared cache in front of us must never give a crawler's answer to a person.
_PRIVATE = [
    (b"Cache-Control", b"private, no-cache"),
    (b"Vary", b"User-Agent, Accept, Accept-Encoding"),
]
_FOREIGN_HOST = b"421 Misdirected Request: no site here has the name in the Host header\n"
_OURS_ALONE = frozenset(
    """
    cache-control cache-status connection content-encoding content-length date etag keep-alive
    last-modified set-cookie transfer-encoding upgrade vary
    """.split()  # noqa: SIM905
)


def snapshot(page: Page, request: Request, now: float, markdown: bool) -> Answer:
    """Answer with a stored page, or with 304 if the request shows that it has that page."""
    headers = [
        (b"Date", _date_now(int(now))),
        (b"ETag", b'W/"%b"' % page.digest.encode()),  # weak, as the gzip and plain forms share it
        (b"Last-Modified", _http_date(int(page.modified_at))),
        *_PRIVATE,
    ]
    if page.headers:
        headers += declared(page.headers, besides=b"content-type")
    if _is_unchanged(request, page):
        return Answer(304, headers)
    headers.append(_MARKDOWN if markdown else _HTML)
    return _with_body(200, headers, page, request)


def remembered(entry: NegativeEntry, request: Request, now: float) -> Answer:
    """Answer with the origin's remembered 404 or 410."""
    headers = [(b"Date", _date_now(int(now))), *declared(entry.headers), *_PRIVATE]
    return _with_body(entry.status, headers, entry, request)


def verdict(stored: Verdict, now: float) -> Answer:
    """Answer with the status that a page's script declared."""
    headers = [*_PRIVATE, *declared(stored.headers, besides=b"content-type")]
    return _plain(stored.status, headers, now)


def error(status: int, now: float, *, retry_after: float | None = None) -> Answer:
    """Answer with a line of text that names neither this software nor the origin."""
    headers = [(b"Cache-Control", b"no-store")]
    if retry_after is not None:
        headers.append((b"Retry-After", b"%d" % max(1, round(retry_after))))
    return _plain(status, headers, now, _FOREIGN_HOST if status == 421 else b"")


def text(body: bytes, now: float) -> Answer:
    return _plain(200, [], now, body)


def declared(lines: str, besides: bytes = b"") -> Headers:
    """Parse stored headers, leaving out any that could break our framing or caching rules."""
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
    return Answer(status, [(b"Date", _date_now(int(now))), *headers, *framing], body)


def _with_body(
    status: int, headers: Headers, stored: Page | NegativeEntry, request: Request
) -> Answer:
    body, size = stored.gzip, stored.size
    if size and accepts_gzip(request):
        headers.append(_GZIP)
    else:
        body = isal_zlib.decompress(body, wbits=31, bufsize=size) if size else b""
    headers.append((b"Content-Length", b"%d" % len(body)))
    return Answer(status, headers, body)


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
