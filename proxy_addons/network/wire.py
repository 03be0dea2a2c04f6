"""HTTP/1.1 heads and chunks as bytes."""

from collections.abc import Iterable

from proxy_addons.policy.answers import reason_phrase
from proxy_addons.policy.messages import Answer, Headers

CLOSE = (b"Connection", b"close")
CHUNKED = (b"Transfer-Encoding", b"chunked")
MAX_RESPONSE_HEAD = 256 << 10

_field = b": ".join


def request_head(method: str, target: bytes, headers: Headers) -> bytes:
    return _lines(b"%b %b HTTP/1.1" % (method.encode(), target), headers)


def response_head(status: int, reason: bytes, headers: Headers) -> bytes:
    return _lines(b"HTTP/1.1 %d %b" % (status, reason), headers)


def whole_answer(answer: Answer, *, close: bool = False) -> bytes:
    headers = [*answer.headers, CLOSE] if close and CLOSE not in answer.headers else answer.headers
    return response_head(answer.status, reason_phrase(answer.status), headers) + answer.body


def ok(lines: bytes, body: bytes, *, close: bool) -> bytes:
    ending = b"Connection: close\r\n\r\n" if close else b"\r\n"
    return b"".join((b"HTTP/1.1 200 OK\r\n", lines, ending, body))


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def last_chunk(trailers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return _lines(b"0", trailers)


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


def _lines(first: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join((first, *map(_field, headers), b"\r\n"))
