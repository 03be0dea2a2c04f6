"""Our own answers. Each is made as for a GET; the exchange drops the body for a HEAD."""

from email.utils import formatdate, parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus

from isal import isal_zlib

from prerender_core.freshness import Page, Verdict, header_lines
from prerender_core.negative.store import NegativeEntry
from prerender_core.old_service import OldServiceReply
from prerender_core.store.body_cache import BodyCache
from proxy_addons.policy.messages import Answer, EncodedAnswer, Headers, Request

_HTML = b"text/html; charset=utf-8"
_MARKDOWN = b"text/markdown; charset=utf-8"
# A shared cache in front of us must never give a crawler's answer to a person.
_PRIVATE = b"Cache-Control: private, no-cache\r\nVary: User-Agent, Accept, Accept-Encoding\r\n"
# The ETag is weak, because the gzip and plain forms share it.
_VALIDATORS = b'Date: %b\r\nETag: W/"%b"\r\nLast-Modified: %b\r\n' + _PRIVATE + b"%b"
_WITH_BODY = b"%bContent-Type: %b\r\n%bContent-Length: %d\r\n"
_GZIP = b"Content-Encoding: gzip\r\n"
_FOREIGN_HOST = b"421 Misdirected Request: no site here has the name in the Host header\n"
_FROM_OLD_SERVICE = ("content-language", "content-type", "link", "location", "x-robots-tag")
_OURS_ALONE = frozenset(
    """
    cache-control cache-status connection content-encoding content-length date etag keep-alive
    last-modified set-cookie transfer-encoding upgrade vary
    """.split()  # noqa: SIM905
)

# For clients that refuse gzip. Inflating a page costs several times as much as sending it.
_plain_bodies = BodyCache(8 << 20)


def snapshot(page: Page, request: Request, now: float) -> Answer:
    status, lines, body = encoded_snapshot(page, request, now)
    return Answer(status, _parsed(lines), body)


def encoded_snapshot(page: Page, request: Request, now: float) -> EncodedAnswer:
    """Answer with a stored page, or with 304 if the request shows that it has that page."""
    sender, fields, digest = request.sender, request.fields, page.digest.encode()
    date, modified = _date_now(int(now)), _http_date(int(page.modified_at))
    lines = _VALIDATORS % (date, digest, modified, _declared_lines(page.headers))
    is_conditional = b"if-none-match" in fields or b"if-modified-since" in fields
    if is_conditional and _is_unchanged(request, page):
        return 304, lines, b""
    content_type = _MARKDOWN if sender.gets_markdown else _HTML
    if sender.accepts_gzip and page.size:
        encoding, body = _GZIP, page.gzip
    elif (plain := _plain_bodies.get(page.digest)) is not None:
        encoding, body = b"", plain
    else:
        encoding, body = b"", _inflated(page.gzip, page.size)
        _plain_bodies.offer(page.digest, body)
    return 200, _WITH_BODY % (lines, content_type, encoding, len(body)), body


def remembered(entry: NegativeEntry, request: Request, now: float) -> Answer:
    """Answer with the origin's remembered 404 or 410."""
    is_gzip = request.sender.accepts_gzip and entry.size
    body = entry.gzip if is_gzip else _inflated(entry.gzip, entry.size)
    framing = b"%bContent-Length: %d\r\n" % (_GZIP if is_gzip else b"", len(body))
    headers = [(b"Date", _date_now(int(now))), *declared(entry.headers)]
    return Answer(entry.status, headers + _parsed(_PRIVATE + framing), body)


def verdict(stored: Verdict, now: float) -> Answer:
    """Answer with the status that a page's script declared."""
    headers = [*_parsed(_PRIVATE), *declared(stored.headers, besides=b"content-type")]
    return _plain(stored.status, headers, now)


def from_old_service(reply: OldServiceReply, now: float) -> Answer:
    """Answer with the old service's reply, but none of its cookies, validators or account names."""
    headers = [
        (name.encode(), value.encode(errors="surrogateescape"))
        for name, value in reply.headers.items()
        if name.lower() in _FROM_OLD_SERVICE
    ]
    headers += [(b"Date", _date_now(int(now))), (b"Content-Length", b"%d" % len(reply.body))]
    if reply.is_gzip:
        headers.append((b"Content-Encoding", b"gzip"))
    return Answer(reply.status, headers + _parsed(_PRIVATE), reply.body)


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


def _inflated(body: bytes, size: int) -> bytes:
    return isal_zlib.decompress(body, wbits=31, bufsize=size) if size else b""


@lru_cache(256)
def _declared_lines(stored: str) -> bytes:
    """Write a page's own headers, which most pages of a site share."""
    return b"".join(b"%b: %b\r\n" % header for header in declared(stored, b"content-type"))


def _parsed(lines: bytes) -> Headers:
    return [line.partition(b": ")[::2] for line in lines.splitlines()]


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
