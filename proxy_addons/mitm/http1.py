"""mitmproxy's two ends of HTTP/1, with the limits and features that a site's front door needs."""

import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import h11
from h11._readers import ChunkedReader
from mitmproxy.connection import Client, Connection
from mitmproxy.http import Headers, Request, Response
from mitmproxy.net.http import http1
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http1 import Http1Client, Http1Connection, Http1Server

from proxy_addons.mitm.stream import Interim
from proxy_addons.policy import answers
from proxy_addons.policy.messages import by_name, tokens, without
from proxy_addons.server import framing

_MAX_CHUNK_FRAMING = 64 << 10
_CONNECTION = frozenset({b"connection"})

REFUSED_BODIES: WeakKeyDictionary[Connection, int] = WeakKeyDictionary()
"""The status with which a connection was closed in the middle of a request's body."""


@dataclass
class MalformedRequestHook(commands.StartHook):
    """A client sent something that could not be read as a request, and was given 400."""

    blocking = False
    client: Client


def error_response(status: int, _message: str = "") -> bytes:
    return framing.whole_answer(answers.error(status, time.time()), close=True)


class _ChunkReader(ChunkedReader):
    """Sets trailers aside, where mitmproxy would raise, and bounds what comes between chunks."""

    trailers: Headers | None = None

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if event is None and len(buf) > _MAX_CHUNK_FRAMING:
            raise h11.RemoteProtocolError("oversized chunk header or trailers")
        if isinstance(event, h11.EndOfMessage) and event.headers:
            self.trailers = Headers(event.headers.raw_items())
            return h11.EndOfMessage()
        return event


class _WithTrailers(Http1Connection):
    ReceiveTrailers: type[http.RequestTrailers | http.ResponseTrailers]
    _trailers: tuple[tuple[bytes, bytes], ...] = ()
    """The trailers to send."""

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _ChunkReader()
        reader = self.body_reader
        for command in super().read_body(event):
            if isinstance(reader, _ChunkReader) and reader.trailers and self.stream_id:
                trailers, reader.trailers = reader.trailers, None
                yield http.ReceiveHttp(self.ReceiveTrailers(self.stream_id, trailers))
            yield command


class ClientEnd(_WithTrailers, Http1Server):
    """The end that faces the client.

    It alone decides how a response is framed and when the connection ends, whatever the origin
    did and whatever hooks do to the request's headers.
    """

    ReceiveTrailers = http.RequestTrailers
    is_last = False
    _is_http10 = False
    _has_answered = False

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        self._has_answered = False
        for command in super().read_headers(event):
            if isinstance(command, commands.Log):  # it quotes the request, cookies and all
                if isinstance(event, events.DataReceived):
                    yield MalformedRequestHook(self.context.client)
                continue
            head = command.event if isinstance(command, http.ReceiveHttp) else None
            if isinstance(head, http.RequestHeaders):
                self._note(head.request)
            yield command

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        for command in super().read_body(event):
            is_refusal = isinstance(command, commands.CloseConnection) and not self.request_done
            if is_refusal and isinstance(event, events.DataReceived):
                yield from self.refuse_body(400)
            yield command

    def refuse_body(self, status: int) -> CommandGenerator[None]:
        """Answer a request that is already a flow. The caller then closes the connection."""
        if not self._has_answered:
            REFUSED_BODIES[self.conn] = status
            yield commands.SendData(self.conn, error_response(status))

    def send(self, event: http.HttpEvent) -> CommandGenerator[None]:
        match event:
            case Interim(response=response) | http.ResponseHeaders(response=response) if (
                response.status_code < 200 and response.status_code != 101
            ):
                if not self._is_http10:
                    head = response.status_code, response.data.reason, [*response.headers.fields]
                    yield commands.SendData(self.conn, framing.interim_head(*head))
            case http.ResponseHeaders(response=response):
                yield commands.SendData(self.conn, self._head(response))
            case http.ResponseData(data=data) if framed := self._writer.body(data):
                yield commands.SendData(self.conn, framed)
            case http.ResponseTrailers(trailers=trailers):
                self._trailers = trailers.fields
            case http.ResponseEndOfMessage():
                yield from self._end()
            case http.ResponseProtocolError():
                yield from super().send(event)

    def _note(self, request: Request) -> None:
        self._is_http10 = not request.is_http11
        connection = by_name(list(request.headers.fields)).get(b"connection", b"")
        self.is_last = self.is_last or self._is_http10 or b"close" in tokens(connection)
        self._method = request.data.method.decode("latin-1")

    def _head(self, response: Response) -> bytes:
        status, headers = response.status_code, list(response.headers.fields)
        self._has_answered = True
        if status != 101:
            connection = by_name(headers).get(b"connection", b"")
            self.is_last = self.is_last or b"close" in tokens(connection)
            headers = without(headers, _CONNECTION)
        self._announced_last = close = self.is_last and status != 101
        # mitmproxy reads this to decide whether the connection goes on.
        self.response = Response.make(status)
        self._writer, reason = framing.ResponseWriter(), response.data.reason
        return self._writer.head(
            self._method, status, reason, headers, close=close, http10=self._is_http10
        )

    def _end(self) -> CommandGenerator[None]:
        trailers, self._trailers = self._trailers, ()
        if ending := self._writer.end(trailers):
            yield commands.SendData(self.conn, ending)
        if self._announced_last:
            self.state = self.done
            yield commands.CloseConnection(self.conn)
        else:
            yield from self.mark_done(response=True)


class OriginEnd(_WithTrailers, Http1Client):
    """The end that faces the origin. It relays 1xx responses, and refuses malformed ones."""

    ReceiveTrailers = http.ResponseTrailers

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            self.conn.error = self.conn.error or ("closed" if self.stream_id else None)
        for command in super().read_headers(event):
            head = command.event if isinstance(command, http.ReceiveHttp) else None
            if isinstance(head, http.ResponseHeaders):
                if not self._is_acceptable(head.response):
                    yield from self._give_up()
                    return
                if (status := head.response.status_code) < 200 and status != 101:
                    if status != 100:  # the client has had ours
                        yield http.ReceiveHttp(Interim(head.stream_id, head.response))
                    break
                # Hooks get a copy, because the original says whether this connection goes on.
                head.response = head.response.copy()
            yield command
        else:
            if self.state == self.read_headers and len(self.buf) > framing.MAX_RESPONSE_HEAD:
                yield from self._give_up()
            return
        self.response = None
        yield from self.read_headers(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed) and self.conn.error:
            yield from self._give_up()  # or a body that runs to the close would seem whole
        else:
            yield from super().read_body(event)

    def send(self, event: http.HttpEvent) -> CommandGenerator[None]:
        if self.state == self.done:
            return
        if isinstance(event, http.RequestTrailers):
            self._trailers = event.trailers.fields
            return
        for command in super().send(event):
            if isinstance(event, http.RequestEndOfMessage) and type(command) is commands.SendData:
                command.data, self._trailers = framing.last_chunk(self._trailers), ()
            yield command

    def _is_acceptable(self, response: Response) -> bool:
        try:
            validate_headers(response)
        except ValueError:
            return False
        was_asked = self.request is not None and "upgrade" in self.request.headers
        is_websocket = response.headers.get("upgrade", "").lower() == "websocket"
        is_known = 100 <= response.status_code <= 999
        return is_known and (response.status_code != 101 or (was_asked and is_websocket))

    def _give_up(self) -> CommandGenerator[None]:
        assert self.stream_id is not None
        self.state = self.done
        yield commands.CloseConnection(self.conn)
        code = http.ErrorCode.GENERIC_SERVER_ERROR
        yield http.ReceiveHttp(http.ResponseProtocolError(self.stream_id, "bad response", code))

    def is_reusable(self) -> bool:
        assert self.request is not None
        assert self.response is not None
        return not (
            self.buf
            or http1.expected_http_body_size(self.request, self.response) == -1
            or self.response.http_version != "HTTP/1.1"
            or "close" in self.response.headers.get("connection", "").lower()
        )
