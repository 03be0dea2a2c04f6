"""Reads the express lane's requests, and the origin's responses to them, with httptools."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

from proxy_addons.policy.messages import Headers, Sender

_METHODS = {b"GET": "GET", b"HEAD": "HEAD"}
_PARSER_ERRORS = (HttpParserError, HttpParserUpgrade)
_NOT_PLAIN = frozenset({b"content-length", b"transfer-encoding", b"upgrade", b"expect"})


def split_head(head: bytes) -> tuple[str, bytes, bytes] | None:
    """Return the method, target and header block of an HTTP/1.1 GET or HEAD."""
    line, _, block = head.partition(b" HTTP/1.1\r\n")
    method, _, target = line.partition(b" ")
    # The router judges the target, and whatever it refuses goes to mitmproxy.
    return (_METHODS[method], target, block) if method in _METHODS else None


class RequestReader:
    """Reads whole header blocks, one at a time, so one reader serves all of a worker's clients."""

    def __init__(self) -> None:
        self._headers: Headers = []
        self._parser = self._new_parser()

    def read(self, block: bytes, peer: str, secure: bool) -> Sender | None:
        """Parse the well-formed headers of one request with no body, or else return None."""
        if block.find(b"\r\n\r\n") != len(block) - 4:
            return None
        headers: Headers = []
        self._headers = headers
        try:
            self._parser.feed_data(b"GET / HTTP/1.1\r\n" + block)
        except _PARSER_ERRORS:
            pass
        else:
            sender = Sender(headers, peer, secure)
            # The count fails if the parser joined folded lines.
            if block.count(b"\r\n") == len(headers) + 1 and sender.fields.keys().isdisjoint(
                _NOT_PLAIN
            ):
                return sender
        self._parser = self._new_parser()  # it has failed, or is waiting for a body
        return None

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value.rstrip()))

    def _new_parser(self) -> HttpRequestParser:
        parser = HttpRequestParser(self)
        # One client's `Connection: close` is not the end of the next client's requests.
        parser.set_dangerous_leniencies(lenient_keep_alive=True)
        return parser


class ResponseReader:
    """Reads one response after each `begin`, leaving what it has found in its attributes."""

    _is_between_messages = False

    def begin(self, *, head_only: bool) -> None:
        if not self._is_between_messages:
            self._parser = HttpResponseParser(self)
            self._parser.set_dangerous_leniencies(
                lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
            )
        self.status = 0  # until the final head is whole
        self.reason = b""
        self.interims: list[tuple[int, bytes, Headers]] = []
        self.headers: Headers = []
        self.chunks: list[bytes] = []
        self.trailers: Headers = []
        self.is_complete = self.is_broken = self.is_reusable = self._is_between_messages = False
        self._head_only = head_only

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except _PARSER_ERRORS:
            self.is_broken = not self.is_complete
            self.is_reusable = self._is_between_messages = False

    def on_message_begin(self) -> None:
        self._refuse_surplus()

    def on_status(self, reason: bytes) -> None:
        self.reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        (self.trailers if self.status else self.headers).append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self.status, self.is_reusable = status, self._parser.should_keep_alive()
            self.is_complete = self._head_only
            return
        if status == 101 or status < 100:
            raise ValueError("not an answer to this request")
        if status != 100:
            self.interims.append((status, self.reason, self.headers))
        self.reason, self.headers = b"", []

    def on_body(self, chunk: bytes) -> None:
        self._refuse_surplus()
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)
        self._is_between_messages = self.is_reusable

    def _refuse_surplus(self) -> None:
        if self.is_complete:
            raise ValueError("bytes after the end of the response")
