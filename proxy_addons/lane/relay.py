from typing import TYPE_CHECKING

from proxy_addons.negative.admission import MAX_BODY_BYTES
from proxy_addons.network import wire
from proxy_addons.network.origin_call import OriginCall
from proxy_addons.network.origins import upstream_of
from proxy_addons.policy import forwarding
from proxy_addons.policy.exchange import Exchange, Step
from proxy_addons.policy.messages import Headers, by_name

if TYPE_CHECKING:
    from proxy_addons.lane.express import Express


class Relay(OriginCall):
    """Sends one request to the origin. Its response then passes through three stages: the policy
    sees the head, the policy sees the body if it wants to, and the client gets the rest."""

    _is_waiting = False
    _has_shown_head = False
    _has_shown_body = False
    _has_sent_head = False
    _is_chunked = False
    _fault: str | None = None
    _unrelayed = 0

    def __init__(self, lane: "Express", exchange: Exchange) -> None:
        super().__init__(lane.client, upstream_of(exchange.site))
        self._lane = lane
        self._exchange = exchange
        request = exchange.request
        self._response = lane.responses
        self._response.begin(head_only=request.method == "HEAD")
        self.send(wire.request_head(request.method, request.target, exchange.headers_for_origin()))

    def received(self, data: bytes) -> None:
        response = self._response
        response.feed(data)
        self._unrelayed += len(data)
        if response.is_complete:
            (self.release if response.is_reusable else self.abort)()
        elif response.is_broken or self._is_oversized():
            self._fault = "bad_response"
            self.abort()
        self._advance()
        self._lane.wake()

    def ended(self, fault: str | None) -> None:
        is_delimited = _has_length(self._response.headers) or _says_chunked(self._response.headers)
        if self._response.status and not (fault or is_delimited):
            self._response.is_complete = True
        else:
            self._fault = fault or "closed"
        self._advance()
        self._lane.wake()

    def _advance(self) -> None:
        response, exchange = self._response, self._exchange
        if self._is_waiting:
            self.set_backlog(self._unrelayed > MAX_BODY_BYTES)
            return
        while response.interims:
            status, reason, headers = response.interims.pop(0)
            headers = forwarding.to_client(status, headers)
            self.client.write(wire.response_head(status, reason, headers))
        if response.status and not self._has_shown_head:
            self._has_shown_head = True
            if self._waits_for(exchange.origin_answered(response.status, response.headers)):
                return
        if exchange.answer is None:
            if response.status and not (exchange.wants_body and not self._has_shown_body):
                self._relay()
            elif self._fault:
                exchange.origin_failed(self._fault)
            elif response.status:
                self._show_body()
                return
        if exchange.answer:
            self.abort()
            self._lane.send_answer()

    def _show_body(self) -> None:
        response = self._response
        if response.is_complete or sum(map(len, response.chunks)) > MAX_BODY_BYTES:
            self._has_shown_body = True
            if not self._waits_for(self._exchange.origin_finished(b"".join(response.chunks))):
                self._advance()

    def _relay(self) -> None:
        response = self._response
        parts = [] if self._has_sent_head else [self._head()]
        if response.chunks:
            self._unrelayed = 0
        if not self._is_chunked:
            parts += response.chunks
        else:
            parts.append(wire.chunk(b"".join(response.chunks)))
            if response.is_complete:
                parts.append(wire.last_chunk(response.trailers))
        response.chunks.clear()
        self.client.write(b"".join(parts))
        if response.is_complete or self._fault:
            self._lane.finish(self._fault)

    def _head(self) -> bytes:
        response, headers = self._response, self._exchange.relayed_headers
        self._has_sent_head, self._unrelayed = True, 0
        if wire.has_body(self._exchange.request.method, response.status):
            self._is_chunked = not _has_length(headers)
            if self._is_chunked and not _says_chunked(headers):
                headers.append(wire.CHUNKED)
        if self._lane.begin_response(response.status):
            headers.append(wire.CLOSE)
        return wire.response_head(response.status, response.reason, headers)

    def _is_oversized(self) -> bool:
        """A head, or trailers, that go on and on."""
        return self._unrelayed > wire.MAX_RESPONSE_HEAD and not self._response.chunks

    def _waits_for(self, step: Step) -> bool:
        if step:
            self._is_waiting = True
            self._lane.after(step, self._resume)
        return self._is_waiting

    def _resume(self) -> None:
        self._is_waiting = False
        self.set_backlog(False)
        self._advance()


def _has_length(headers: Headers) -> bool:
    for name, _ in headers:  # noqa: SIM110 - a generator costs three times as much
        if len(name) == 14 and name.lower() == b"content-length":
            return True
    return False


def _says_chunked(headers: Headers) -> bool:
    return b"chunked" in by_name(headers).get(b"transfer-encoding", b"").lower()
