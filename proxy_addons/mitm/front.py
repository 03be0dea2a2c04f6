"""The first layer of a client connection, above TLS and ahead of mitmproxy's HTTP layer.

It waits for a whole request head, within limits, and offers that to the express lane. A request
that the lane declines goes to the HTTP layer, and when it is over the connection comes back here.
"""

import re
from time import monotonic

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator, Layer, NextLayer

from proxy_addons.mitm.driver import LayerDriver, Overdue, SocketContext
from proxy_addons.mitm.http1 import ClientEnd
from proxy_addons.mitm.http2 import Http2ClientEnd
from proxy_addons.mitm.pooled import PooledHttpLayer
from proxy_addons.policy.messages import Refusal
from proxy_addons.server.listener import DRAIN_GRACE, NEVER

# mitmproxy also takes a bare line feed for the end of a line.
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_SLOWEST_UPLOAD = 100  # bytes a second
# Pipelined requests that are answered before other clients get a turn.
_BURST = 16


def install_front(choice: NextLayer) -> None:
    """Choose a connection's first layer."""
    context = choice.context
    assert isinstance(context, SocketContext)
    choice.layer = Http2Front(context) if context.client.alpn == b"h2" else Http1Front(context)


class _OneRequest(ClientEnd):
    """A client end that reads one request, and no further head until it is given one."""

    is_idle = True

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        if self.is_idle and isinstance(event, events.DataReceived) and event.data:
            self.is_idle = False
            yield from super().read_headers(event)

    def mark_done(self, *, request: bool = False, response: bool = False) -> CommandGenerator[None]:
        stream_id = self.stream_id
        yield from super().mark_done(request=request, response=response)
        self.is_idle = self.is_idle or self.stream_id != stream_id

    def take_back(self) -> bytes:
        return bytes(self.buf.maybe_extract_at_most(len(self.buf)) or b"")


class Http1Front(Layer):
    _http: PooledHttpLayer | None = None
    _end: _OneRequest
    _is_handed_over = False
    _buffer = b""
    _searched = 0

    def __init__(self, context: SocketContext) -> None:
        super().__init__(context)
        self._socket = context.socket
        self._settings = context.socket.listener.settings
        self._lane = context.socket.lane

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        # This layer never blocks, so it does without the base class's machinery for that.
        self._socket.shortcut = None
        if type(event) is events.DataReceived and event.connection is self.context.client:
            if self._is_handed_over:
                yield from self._delegate(event, len(event.data))
            else:
                self._buffer += event.data
        else:
            yield from self._handle_event(event)
        if not self._is_handed_over:
            yield from self._take_requests()

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Overdue):
            yield from self._give_up()
        elif isinstance(event, events.ConnectionEvent | events.CommandCompleted):
            yield from self._delegate(event)
        elif self._is_handed_over:
            self._regulate(0)

    def _take_requests(self) -> CommandGenerator[None]:
        socket, lane = self._socket, self._lane
        limit = self._settings.current.proxy.limits.head
        for _ in range(_BURST):
            if socket.is_closing:
                return
            if socket.is_full or (lane and lane.exchange):
                socket.deadline = NEVER
                break
            if not self._buffer or (head := self._next_head(limit)) is None:
                self._await_request()
                break
            if not (lane and lane.take(head)):
                yield from self._hand_over(head)
                if self._is_handed_over:
                    return
        else:
            socket.proceed_later()
        socket.set_backlog(len(self._buffer) > limit)

    def _next_head(self, limit: int) -> bytes | None:
        # Some clients end a body with an extra line break.
        buffer = self._buffer = self._buffer.lstrip(b"\r\n")
        found = _END_OF_HEAD.search(buffer, self._searched, limit)
        if found is None:
            self._searched = max(0, len(buffer) - 2)
            if len(buffer) >= limit:
                is_url = b"\n" not in buffer[: self._settings.current.proxy.limits.url + 32]
                refusal = Refusal(414, "url_too_long") if is_url else Refusal(431, "head")
                self._socket.refuse(refusal)
            return None
        end = found.end()
        self._buffer, self._searched = buffer[end:], 0
        self._socket.deadline = NEVER
        return buffer[:end]

    def _await_request(self) -> None:
        socket = self._socket
        if socket.has_hung_up:
            socket.close()
        elif self._buffer:
            socket.await_head()
        elif socket.listener.is_draining:
            socket.deadline = min(socket.deadline, monotonic() + DRAIN_GRACE)
        else:
            socket.shortcut = self._lane.take_alone if self._lane else None
            if socket.deadline == NEVER:
                socket.rest()

    def _hand_over(self, head: bytes) -> CommandGenerator[None]:
        if self._http is None:
            self._http = PooledHttpLayer(self.context.fork())
            self._end = _OneRequest(self._http.context.fork())
            self._http.connections[self.context.client] = self._end
            yield from self._http.handle_event(events.Start())
        data, self._buffer, self._is_handed_over = head + self._buffer, b"", True
        self._end.is_last = self._socket.listener.is_draining
        yield from self._delegate(events.DataReceived(self.context.client, data))

    def _delegate(self, event: events.Event, uploaded: int = 0) -> CommandGenerator[None]:
        if self._http is None:
            return
        yield from self._http.handle_event(event)
        if self._is_handed_over and self._end.is_idle:
            self._is_handed_over, self._buffer = False, self._end.take_back()
            self._socket.deadline = NEVER
        elif self._is_handed_over:
            self._regulate(uploaded)

    def _regulate(self, uploaded: int) -> None:
        """Apply deadlines and back-pressure while the HTTP layer has the connection."""
        assert self._http is not None
        socket, end, proxy = self._socket, self._end, self._settings.current.proxy
        end.is_last = end.is_last or socket.listener.is_draining
        _hold_senders(socket, self._http, also_client=len(end.buf) > 2 * proxy.limits.head)
        if end.request_done:
            socket.deadline = NEVER
        else:
            earned = socket.deadline + uploaded / _SLOWEST_UPLOAD
            socket.deadline = min(earned, monotonic() + proxy.timeouts.request_body)

    def _give_up(self) -> CommandGenerator[None]:
        if self._is_handed_over:
            yield from self._end.refuse_body(408)
            yield commands.CloseConnection(self.context.client)
        elif self._buffer:
            self._socket.refuse(Refusal(408, "slow_head"))
        else:
            self._socket.close(linger=False)


class Http2Front(Layer):
    """HTTP/2 belongs to mitmproxy from its first byte. This adds deadlines and back-pressure."""

    def __init__(self, context: SocketContext) -> None:
        super().__init__(context)
        self._socket = context.socket
        self._settings = context.socket.listener.settings
        self._http = PooledHttpLayer(context.fork())
        self._end = Http2ClientEnd(self._http.context.fork())
        self._http.connections[context.client] = self._end

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        socket, h2_conn = self._socket, self._end.h2_conn
        if isinstance(event, Overdue):
            h2_conn.close_connection()
            yield commands.SendData(self.context.client, h2_conn.data_to_send())
            yield commands.CloseConnection(self.context.client)
        elif isinstance(event, events.Start | events.ConnectionEvent | events.CommandCompleted):
            yield from self._http.handle_event(event)
        _hold_senders(socket, self._http, also_client=socket.is_full)
        timeouts = self._settings.current.proxy.timeouts
        if self._http.streams or any(h2_conn.stream_buffers.values()):
            socket.deadline = monotonic() + timeouts.stream_idle
        else:
            idle_for = DRAIN_GRACE if socket.listener.is_draining else timeouts.keep_alive
            socket.deadline = min(socket.deadline, monotonic() + idle_for)


def _hold_senders(socket: LayerDriver, http: PooledHttpLayer, *, also_client: bool) -> None:
    backlogs = http.backlogs()
    socket.set_backlog(also_client or http.context.client in backlogs)
    for server, call in socket.origin_calls.items():
        call.set_backlog(server in backlogs)
