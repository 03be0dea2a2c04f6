import asyncio
from collections.abc import Awaitable, Callable

import structlog

from proxy_addons.lane.parsing import RequestReader, ResponseReader
from proxy_addons.lane.relay import Relay
from proxy_addons.network import wire
from proxy_addons.network.client import NEVER, ClientSocket
from proxy_addons.policy.exchange import CLIENT_GONE, Exchange, Refused
from proxy_addons.policy.policy import Policy

log = structlog.get_logger()


class Express:
    """The lane of one client connection. It has one request at a time."""

    exchange: Exchange | None = None
    """The request in progress."""
    _status = CLIENT_GONE
    _is_last = False
    _waiting: asyncio.Task[None] | None = None

    def __init__(self, client: ClientSocket, policy: Policy, reader: RequestReader) -> None:
        self.client = client
        self._policy = policy
        self._reader = reader
        self.responses = ResponseReader()

    def take_alone(self, data: bytes) -> bool:
        """Most reads are exactly one request, and need no buffering and no events."""
        if self.exchange or len(data) > self._policy.max_head or not self.take(data):
            return False
        if self.exchange:
            self.client.deadline = NEVER
        else:
            self.wake()
        return True

    def take(self, head: bytes) -> bool:
        """Begin on a request, unless it is one for mitmproxy."""
        client = self.client
        request = self._reader.read(head, client.peer, client.tls is not None)
        if request is None:
            return False
        self._is_last = request.sender.is_leaving
        if hit := self._policy.hit(request):
            is_last = self.begin_response(200)
            client.write(wire.ok(*hit, close=is_last))
            if is_last:
                client.close()
            return True
        exchange = self._policy.begin(request)
        if isinstance(exchange, Refused):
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
        """Returns whether the response must say that it is the connection's last."""
        self._status = status
        self._is_last = self._is_last or self.client.listener.is_draining
        return self._is_last

    def send_answer(self) -> None:
        assert self.exchange is not None
        assert self.exchange.answer is not None
        answer = self.exchange.answer
        self.client.write(wire.whole_answer(answer, close=self.begin_response(answer.status)))
        self.finish()

    def finish(self, error: str | None = None) -> None:
        exchange, self.exchange = self.exchange, None
        if exchange:
            exchange.finish(self._status, error)
            if error or self._is_last:
                self.client.close()

    def _answer_or_relay(self) -> None:
        assert self.exchange is not None
        if self.exchange.answer:
            self.send_answer()
        else:
            Relay(self, self.exchange)
