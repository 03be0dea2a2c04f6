"""Writes HTTP/1.1 messages as bytes. The express lane and mitmproxy's layers both use this."""

from collections.abc import Iterable
from functools import cache

from prerender_core.origin_client import MAX_RESPONSE_HEAD as MAX_RESPONSE_HEAD
from proxy_addons.policy import forwarding
from proxy_addons.policy.answers import reason_phrase
from proxy_addons.policy.messages import Answer, Headers, by_name, without

_CLOSE = (b"Connection", b"close")
_CHUNKED = (b"Transfer-Encoding", b"chunked")
_TRANSFER_ENCODING = frozenset({b"transfer-encoding"})
_field = b": ".join


class ResponseWriter:
    """Frames a streamed response for a client, however the origin framed it."""

    _has_body = False
    _is_chunked = False

    def head(
        self,
        method: str,
        status: int,
        reason: bytes,
        headers: Headers,
        *,
        close: bool,
        http10: bool = False,
    ) -> bytes:
        """Begin a response. An HTTP/1.0 client's body runs to the close, and is never chunked."""
        self._has_body = status == 101 or (method != "HEAD" and status not in (204, 304))
        self._is_chunked = False
        if status == 101:
            return _response_head(status, reason, headers)
        if http10:
            headers = without(headers, _TRANSFER_ENCODING)
        elif self._has_body and not _has_length(headers):
            self._is_chunked = True
            if not _says_chunked(headers):
                headers = [*headers, _CHUNKED]
        return _response_head(status, reason, [*headers, _CLOSE] if close else headers)

    def body(self, data: bytes) -> bytes:
        if self._is_chunked and data:
            return b"%x\r\n%b\r\n" % (len(data), data)
        return data if self._has_body else b""

    def end(self, trailers: Iterable[tuple[bytes, bytes]]) -> bytes:
        return last_chunk(trailers) if self._is_chunked else b""


def whole_answer(answer: Answer, *, close: bool = False) -> bytes:
    lines = b"".join(b"%b: %b\r\n" % header for header in answer.headers)
    return answer_head(answer.status, lines, close and _CLOSE not in answer.headers) + answer.body


def answer_head(status: int, lines: bytes, close: bool) -> bytes:
    return _status_line(status) + lines + (b"Connection: close\r\n\r\n" if close else b"\r\n")


def interim_head(status: int, reason: bytes, headers: Headers) -> bytes:
    """Write one of the origin's 1xx responses, such as 103 Early Hints."""
    return _response_head(status, reason, forwarding.to_client(status, headers))


def request_head(method: str, target: bytes, headers: Headers) -> bytes:
    return _lines(b"%b %b HTTP/1.1" % (method.encode(), target), headers)


def last_chunk(trailers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return _lines(b"0", trailers)


def is_delimited(headers: Headers) -> bool:
    """Say whether a response marks its own end, rather than running until the connection closes."""
    return _has_length(headers) or _says_chunked(headers)


def _has_length(headers: Headers) -> bool:
    for name, _ in headers:  # noqa: SIM110 - a generator costs three times as much
        if len(name) == 14 and name.lower() == b"content-length":
            return True
    return False


def _says_chunked(headers: Headers) -> bool:
    return b"chunked" in by_name(headers).get(b"transfer-encoding", b"").lower()


@cache
def _status_line(status: int) -> bytes:
    return b"HTTP/1.1 %d %b\r\n" % (status, reason_phrase(status))


def _response_head(status: int, reason: bytes, headers: Headers) -> bytes:
    return _lines(b"HTTP/1.1 %d %b" % (status, reason), headers)


def _lines(first: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join((first, *map(_field, headers), b"\r\n"))
