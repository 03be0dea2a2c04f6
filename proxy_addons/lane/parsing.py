from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

from proxy_addons.policy.messages import Headers, Request

_PARSER_ERRORS = (HttpParserError, HttpParserUpgrade)
_NOT_PLAIN = frozenset({b"content-length", b"transfer-encoding", b"upgrade", b"expect"})


class RequestReader:
    """Reads whole heads, one at a time, so that one reader serves all of a worker's clients."""

    def __init__(self) -> None:
        self._headers: Headers = []
        self._parser = self._new_parser()

    def read(self, head: bytes, peer: str, secure: bool) -> Request | None:
        """None unless this is a well-formed HTTP/1.1 GET or HEAD with no body."""
        method, _, rest = head[: head.find(b"\r\n")].partition(b" ")
        target, _, version = rest.partition(b" ")
        if version != b"HTTP/1.1" or method not in (b"GET", b"HEAD") or target[:1] != b"/":
            return None
        self._headers = headers = []
        try:
            self._parser.feed_data(head)
        except _PARSER_ERRORS:
            self._parser = self._new_parser()
            return None
        request = Request(method.decode(), target, "HTTP/1.1", headers, peer, secure)
        # The count fails if the parser joined folded lines.
        if _NOT_PLAIN.isdisjoint(request.fields) and head.count(b"\n") == len(headers) + 2:
            return request
        self._parser = self._new_parser()
        return None

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value.rstrip()))

    def _new_parser(self) -> HttpRequestParser:
        parser = HttpRequestParser(self)
        # One client's `Connection: close` is not the end of the next client's requests.
        parser.set_dangerous_leniencies(lenient_keep_alive=True)
        return parser


class ResponseReader:
    """Reads one response, leaving what it has found in its attributes."""

    status = 0
    """Set once the final head is whole."""
    reason = b""
    is_complete = False
    is_broken = False
    is_reusable = False

    def __init__(self, *, head_only: bool) -> None:
        self.interims: list[tuple[int, bytes, Headers]] = []
        self.headers: Headers = []
        self.chunks: list[bytes] = []
        self.trailers: Headers = []
        self._head_only = head_only
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    def feed(self, data: bytes) -> None:
        assert self._parser is not None
        try:
            self._parser.feed_data(data)
        except _PARSER_ERRORS:
            self.is_broken, self.is_reusable = not self.is_complete, False

    def close(self) -> None:
        self._parser = None  # the two refer to each other

    def on_message_begin(self) -> None:
        self._refuse_surplus()

    def on_status(self, reason: bytes) -> None:
        self.reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        (self.trailers if self.status else self.headers).append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        status = self._parser.get_status_code()
        if status >= 200:
            self.status, self.is_reusable = status, self._parser.should_keep_alive()
            self.is_complete = self._head_only
        elif status in (100, 101) or status < 100:
            if status != 100:
                raise ValueError("not an answer to this request")
            self.reason, self.headers = b"", []
        else:
            self.interims.append((status, self.reason, self.headers))
            self.reason, self.headers = b"", []

    def on_body(self, chunk: bytes) -> None:
        self._refuse_surplus()
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)

    def _refuse_surplus(self) -> None:
        if self.is_complete:
            raise ValueError("bytes after the end of the response")
