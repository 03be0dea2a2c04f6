"""mitmproxy's HTTP/2 server, with anonymous error pages and a bound on stream resets."""

import time

import h2.errors
import h2.events
from mitmproxy.http import Headers, Response
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http2 import Http2Server

from proxy_addons.policy import answers

# A reset costs the client nothing and frees its slot, while the origin keeps the work.
_RESETS_ALLOWED = 200


class Http2ClientEnd(Http2Server):
    _resets_left = _RESETS_ALLOWED

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, http.ResponseProtocolError):
            status = event.code.http_status_code()
            if status and self._may_answer(event.stream_id):
                yield from self._send_error(event.stream_id, status)
                return
        yield from super()._handle_event(event)
        if isinstance(event, http.ResponseEndOfMessage):
            self._resets_left = min(_RESETS_ALLOWED, self._resets_left + 1)
        if isinstance(event, http.HttpEvent) and self.is_closed(event.stream_id):
            self.streams.pop(event.stream_id, None)  # or it is kept while the connection lasts

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, h2.events.StreamReset):
            self._resets_left -= 1
            if self._resets_left < 0:
                calm = h2.errors.ErrorCodes.ENHANCE_YOUR_CALM
                yield from self.protocol_error("too many resets", calm)
                return True
        return (yield from super().handle_h2_event(event))

    def _may_answer(self, stream_id: int) -> bool:
        is_open = self.is_open_for_us(stream_id)
        return is_open and not self.h2_conn.streams[stream_id].state_machine.headers_sent

    def _send_error(self, stream_id: int, status: int) -> CommandGenerator[None]:
        """Send our error page, because mitmproxy's names itself and the origin's address."""
        answer = answers.error(status, time.time())
        response = Response.make(status, answer.body, Headers(answer.headers))
        yield from super()._handle_event(http.ResponseHeaders(stream_id, response))
        yield from super()._handle_event(http.ResponseData(stream_id, answer.body))
        yield from super()._handle_event(http.ResponseEndOfMessage(stream_id))
