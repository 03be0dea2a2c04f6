"""Lets any hook set a flow's response, where mitmproxy honours only one set in `request`."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from mitmproxy.http import HTTPFlow, Response
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import (
    DropStream,
    ErrorCode,
    HttpEvent,
    HttpResponseHeadersHook,
    HttpStream,
    RequestHeaders,
    RequestProtocolError,
    ResponseHeaders,
    ResponseProtocolError,
    SendHttp,
)


@dataclass
class Interim(HttpEvent):
    """A 1xx response, such as 103 Early Hints."""

    response: Response


@dataclass
class FlowProgress:
    """What hooks cannot tell from a flow."""

    origin_response: Response | None = None
    origin_fault: str | None = None
    has_sent_head: bool = False


_progress: WeakKeyDictionary[HTTPFlow, FlowProgress] = WeakKeyDictionary()


def progress_of(flow: HTTPFlow) -> FlowProgress:
    return _progress.setdefault(flow, FlowProgress())


class AnswerableStream(HttpStream):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Interim):
            if not self.flow.request.is_http2:
                yield SendHttp(event, self.context.client)
            return
        if isinstance(event, RequestHeaders):
            self._has_body = not event.end_stream
        yield from super()._handle_event(event)
        if not isinstance(event, events.Start) and self.flow.error and not self.flow.live:
            yield DropStream(self.stream_id)  # mitmproxy keeps killed and invalid streams

    def check_invalid(self, request: bool) -> CommandGenerator[bool]:
        is_invalid = yield from super().check_invalid(request)
        head = self.flow.request
        if request and head.is_http2 and self._has_body and "content-length" not in head.headers:
            # Unframed, an HTTP/1 origin would read the body as the next request.
            head.headers["transfer-encoding"] = "chunked"
        return is_invalid

    def start_request_stream(self) -> CommandGenerator[None]:
        if self.flow.response:
            yield HttpResponseHeadersHook(self.flow)
            yield from self._answer()
        else:
            yield from super().start_request_stream()

    def state_wait_for_response_headers(self, event: ResponseHeaders) -> CommandGenerator[None]:
        progress_of(self.flow).origin_response = event.response
        yield from super().state_wait_for_response_headers(event)
        if self._is_replaced() and self.flow.live:
            cancel = RequestProtocolError(self.stream_id, "replaced", ErrorCode.CANCEL)
            yield SendHttp(cancel, self.context.server)
            yield from self._answer()

    def start_response_stream(self) -> CommandGenerator[None]:
        if not self._is_replaced():
            progress_of(self.flow).has_sent_head = True
            yield from super().start_response_stream()

    def handle_protocol_error(
        self, event: RequestProtocolError | ResponseProtocolError
    ) -> CommandGenerator[None]:
        if isinstance(event, ResponseProtocolError):
            if self.server_state == self.state_errored:
                return
            progress_of(self.flow).origin_fault = self.flow.server_conn.error or "bad_response"
        for command in super().handle_protocol_error(event):
            fails_client = (
                isinstance(command, SendHttp)
                and command.event is event
                and command.connection is self.context.client
            )
            if fails_client and self._is_replaced():
                yield from self._answer()
            else:
                yield command

    def _is_replaced(self) -> bool:
        progress = progress_of(self.flow)
        is_new = self.flow.response is not progress.origin_response
        return is_new and self.flow.response is not None and not progress.has_sent_head

    def _answer(self) -> CommandGenerator[None]:
        """Send the flow's response now, whatever is left of the request or the origin's answer."""
        assert self.flow.response is not None
        if self.client_state != self.state_done:
            self.flow.response.headers["Connection"] = "close"
        progress_of(self.flow).has_sent_head = True
        self.client_state = self.state_done
        yield from self.send_response()
        self.client_state = self.server_state = self.state_errored
