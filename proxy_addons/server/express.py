"""The express lane: a well-formed HTTP/1.1 GET or HEAD with no body, served without mitmproxy.

It takes an exchange through the same steps as the addons do, and leaves to them whatever it is
unsure of. mitm/front.py is the layer that feeds it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ClassVar

import structlog

from proxy_addons.negative.admission import MAX_BODY_BYTES
from proxy_addons.policy.exchange import CLIENT_GONE, Exchange, Step
from proxy_addons.policy.messages import Request, Sender
from proxy_addons.policy.router import RequestRouter
from proxy_addons.server import framing
from proxy_addons.server.listener import NEVER, ClientSocket
from proxy_addons.server.origins import OriginCall, upstream_of
from proxy_addons.server.parsing import RequestReader, ResponseReader, split_head

log = structlog.get_logger()


class LaneConnection:
    """Takes one client's plain requests through their exchanges, one at a time."""

    exchange: Exchange | None = None
    """The request in progress."""
    _status = CLIENT_GONE
    _block = b""
    _sender: Sender | None = None
    _is_last = False
    _is_leaving = False
    _waiting: asyncio.Task[None] | None = None

    def __init__(self, client: ClientSocket, router: RequestRouter, reader: RequestReader) -> None:
        self.client = client
        self._router = router
        self._reader = reader

    def take_alone(self, data: bytes) -> bool:
        """Take a read that is exactly one request, as most are, without buffering or events."""
        if self.exchange or len(data) > self.client.listener.max_head or not self.take(data):
            return False
        if self.exchange:
            self.client.deadline = NEVER
        else:
            self.wake()
        return True

    def take(self, head: bytes) -> bool:
        """Begin on a request, or return False if it is one for mitmproxy."""
        client = self.client
        if (parts := split_head(head)) is None:
            return False
        method, target, block = parts
        if block != self._block:  # a client that is not a CDN usually repeats its headers
            self._sender = self._reader.read(block, client.peer, client.tls is not None)
            self._block = block
        if (sender := self._sender) is None:
            return False
        self._is_last = self._is_leaving = sender.is_leaving
        exchange = self._router.begin_or_answer(Request(method, target, "HTTP/1.1", sender))
        if isinstance(exchange, tuple):
            status, lines, body = exchange
            is_last = self.begin_response(status)
            client.write(framing.answer_head(status, lines, is_last), body)
            if is_last:
                self._close()
            return True
        if exchange.decision == "refused":
            return False
        self.exchange, self._status = exchange, CLIENT_GONE
        if step := exchange.look_up():
            self.after(step, self._answer_or_relay)
        else:
            self._answer_or_relay()
        return True

    def after(self, step: Awaitable[object], then: Callable[[], None]) -> None:
        async def wait() -> None:
            try:
                await step
                if self.exchange:
                    then()
                    self.wake()
            except Exception:
                log.exception("connection_crashed")
                self.client.close()

        self._waiting = asyncio.create_task(wait())

    def wake(self) -> None:
        """Once a request is over, let the next one in."""
        client = self.client
        if self.exchange or client.is_closing:
            return
        if client.shortcut:  # so nothing is waiting
            client.rest()
        else:
            client.proceed()

    def begin_response(self, status: int) -> bool:
        """Note the status, and return whether the response must close the connection."""
        self._status = status
        self._is_last = self._is_last or self.client.listener.is_draining
        return self._is_last

    def send_answer(self) -> None:
        assert self.exchange is not None
        assert self.exchange.answer is not None
        answer = self.exchange.answer
        self.client.write(framing.whole_answer(answer, close=self.begin_response(answer.status)))
        self.finish()

    def finish(self, error: str | None = None) -> None:
        exchange, self.exchange = self.exchange, None
        if exchange:
            exchange.finish(self._status, error)
            if error:
                self.client.close()
            elif self._is_last:
                self._close()

    def _close(self) -> None:
        # A client that asked for the close, and has sent nothing since, leaves no input unread.
        self.client.close(linger=not (self._is_leaving and self.client.shortcut))

    def _answer_or_relay(self) -> None:
        assert self.exchange is not None
        if self.exchange.answer:
            self.send_answer()
        else:
            Relay(self, self.exchange)


class Relay(OriginCall):
    """Sends one request to the origin, and carries its response to the client.

    The exchange first sees the head, and then the body if it wants to, and may answer instead.
    """

    _spare_readers: ClassVar[list[ResponseReader]] = []
    """A reader is a cycle of references, and so is dear both to make and to collect."""
    _is_waiting = False
    _has_shown_head = False
    _has_shown_body = False
    _has_sent_head = False
    _fault: str | None = None
    _unrelayed = 0

    def __init__(self, lane: LaneConnection, exchange: Exchange) -> None:
        pool, site = lane.client.listener.origins, exchange.site
        super().__init__(lane.client, pool, pool.upstreams.get(site.url.text) or upstream_of(site))
        self._lane = lane
        self._exchange = exchange
        request = exchange.request
        self._response = self._spare_readers.pop() if self._spare_readers else ResponseReader()
        self._writer = framing.ResponseWriter()
        self._response.begin(head_only=request.method == "HEAD")
        self.send(
            framing.request_head(request.method, request.target, exchange.headers_for_origin())
        )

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
        if self._response.status and not (fault or framing.is_delimited(self._response.headers)):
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
            self._lane.client.write(framing.interim_head(*response.interims.pop(0)))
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
        response, writer = self._response, self._writer
        head, body = b"" if self._has_sent_head else self._head(), b""
        if response.chunks:
            body = writer.body(b"".join(response.chunks))
            response.chunks.clear()
            self._unrelayed = 0
        if response.is_complete:
            body += writer.end(response.trailers)
        self._lane.client.write(head, body)
        if response.is_complete or self._fault:
            del self._response  # it will next hold somebody else's answer
            self._spare_readers.append(response)
            self._lane.finish(self._fault)

    def _head(self) -> bytes:
        response, exchange, lane = self._response, self._exchange, self._lane
        self._has_sent_head, self._unrelayed = True, 0
        method, headers = exchange.request.method, exchange.relayed_headers
        close = lane.begin_response(response.status)
        return self._writer.head(method, response.status, response.reason, headers, close=close)

    def _is_oversized(self) -> bool:
        """Say whether a head, or trailers, have gone past the limit."""
        return self._unrelayed > framing.MAX_RESPONSE_HEAD and not self._response.chunks

    def _waits_for(self, step: Step) -> bool:
        if step:
            self._is_waiting = True
            self._lane.after(step, self._resume)
        return self._is_waiting

    def _resume(self) -> None:
        self._is_waiting = False
        self.set_backlog(False)
        self._advance()
