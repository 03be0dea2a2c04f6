"""Our addons, which take a mitmproxy flow through its exchange, one step each."""

from collections.abc import Sequence, Set
from weakref import WeakKeyDictionary

from mitmproxy import connection, ctx, http, tcp
from mitmproxy.proxy.layer import NextLayer

from prerender_core.settings.live import LiveSettings
from proxy_addons.mitm.front import install_front
from proxy_addons.mitm.http1 import REFUSED_BODIES
from proxy_addons.mitm.stream import progress_of
from proxy_addons.policy import forwarding
from proxy_addons.policy.answers import reason_phrase
from proxy_addons.policy.exchange import CLIENT_GONE, Exchange
from proxy_addons.policy.messages import Refusal, Request, Sender
from proxy_addons.policy.router import RequestRouter
from proxy_addons.server.express import LaneConnection
from proxy_addons.server.listener import ClientSocket
from proxy_addons.server.parsing import RequestReader

LARGEST_HELD_BODY = "4m"
# Not in the flow's metadata, which mitmproxy must be able to save to a file.
EXCHANGES: WeakKeyDictionary[http.HTTPFlow, Exchange] = WeakKeyDictionary()
HTTP_HOOKS = frozenset({"requestheaders", "request", "responseheaders", "response", "error"})


def chain(router: RequestRouter, theirs: Sequence[object], their_hooks: Set[str]) -> list[object]:
    """Order the addons so that the operator's see admitted requests, and responses as sent."""
    return [
        Gate(router),
        OriginAnswer(),
        *theirs,
        Cache(),
        Streaming(their_hooks),
        RequestLog(router),
    ]


class Gate:
    """Begins each exchange, and readies its request for the origin."""

    name = "prerender.gate"

    def __init__(self, router: RequestRouter) -> None:
        self._router = router

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = _request_of(flow)
        if flow.error:  # mitmproxy is refusing it
            reason = "method" if request.method == "CONNECT" else "framing"
            EXCHANGES[flow] = self._router.begin_refused(request, Refusal(400, reason))
            return
        EXCHANGES[flow] = exchange = self._router.begin(request)
        if exchange.answer:
            flow.request.headers.pop("expect", None)
            _send_any_answer(flow, exchange)
            return

        # Through `data`, because the request's own setters would rewrite the Host header.
        head, origin = flow.request.data, exchange.site.origin
        head.scheme = origin.scheme.encode()
        head.host, head.port = origin.address.host, origin.address.port
        head.headers = http.Headers(exchange.headers_for_origin())
        if flow.request.is_http2:
            flow.request.authority = head.headers["host"]
        else:
            head.http_version = b"HTTP/1.1"

    def request(self, flow: http.HTTPFlow) -> None:
        if trailers := flow.request.trailers:
            trailers.fields = tuple(forwarding.trailers_to_origin(list(trailers.fields)))


class OriginAnswer:
    """Shows the exchange what the origin did, and sends its answer instead if it has one."""

    name = "prerender.origin_answer"

    async def responseheaders(self, flow: http.HTTPFlow) -> None:
        exchange, response = EXCHANGES.get(flow), progress_of(flow).origin_response
        if exchange and response:
            if step := exchange.origin_answered(response.status_code, [*response.headers.fields]):
                await step
            response.headers.fields = tuple(exchange.relayed_headers)
            _send_any_answer(flow, exchange)

    async def response(self, flow: http.HTTPFlow) -> None:
        exchange, response = EXCHANGES.get(flow), flow.response
        if exchange and exchange.wants_body and response is progress_of(flow).origin_response:
            body = response and response.raw_content
            if isinstance(body, bytes) and (step := exchange.origin_finished(body)):
                await step
                _send_any_answer(flow, exchange)

    def error(self, flow: http.HTTPFlow) -> None:
        exchange, progress = EXCHANGES.get(flow), progress_of(flow)
        if exchange and progress.origin_fault and not progress.has_sent_head:
            exchange.origin_failed(progress.origin_fault)
            _send_any_answer(flow, exchange)


class Cache:
    """Answers a crawler from the store or the negative cache, unless another addon has."""

    name = "prerender.cache"

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.response is None and (exchange := EXCHANGES.get(flow)):
            if step := exchange.look_up():
                await step
            _send_any_answer(flow, exchange)


class Streaming:
    """Streams every body that nobody needs whole, and those too once they grow large.

    `hooks` are those that the operator's addons have. A `request` or `response` hook expects to
    see and change a whole message, and a WebSocket hook needs mitmproxy to parse the frames.
    """

    name = "prerender.streaming"

    def __init__(self, hooks: Set[str]) -> None:
        self._hooks = hooks

    def running(self) -> None:
        ctx.options.update(
            stream_large_bodies=LARGEST_HELD_BODY,
            websocket=any(hook.startswith("websocket_") for hook in self._hooks),
        )

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # With a response already set, streaming is what sends it without waiting for the body.
        if flow.response or "request" not in self._hooks:
            flow.request.stream = flow.request.stream or True

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response is not None
        exchange = EXCHANGES.get(flow)
        is_wanted = "response" in self._hooks or (exchange and exchange.wants_body)
        is_endless = flow.response.headers.get("content-type", "").startswith("text/event-stream")
        if is_endless or not is_wanted:
            flow.response.stream = flow.response.stream or True

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        del flow.messages[:-1]

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket is not None
        del flow.websocket.messages[:-1]


class RequestLog:
    """Finishes each exchange, which logs it and reports a crawler's visit."""

    name = "prerender.request_log"

    def __init__(self, router: RequestRouter) -> None:
        self._router = router

    def response(self, flow: http.HTTPFlow) -> None:
        if flow.response and (exchange := EXCHANGES.pop(flow, None)):
            exchange.finish(flow.response.status_code)

    def error(self, flow: http.HTTPFlow) -> None:
        exchange, progress = EXCHANGES.get(flow), progress_of(flow)
        if exchange is None:
            return
        if flow.response and progress.has_sent_head:
            exchange.finish(flow.response.status_code, progress.origin_fault or "client_gone")
        elif exchange.answer and (progress.origin_fault or exchange.decision == "refused"):
            exchange.finish(exchange.answer.status)
        elif status := REFUSED_BODIES.get(flow.client_conn):
            exchange.finish(status, "request_body")
        else:
            exchange.finish(CLIENT_GONE, "client_gone")

    def malformed_request(self, client: connection.Client) -> None:
        self._router.refuse(client.peername[0], Refusal(400, "malformed"))


def _request_of(flow: http.HTTPFlow) -> Request:
    head, client = flow.request.data, flow.client_conn
    target, headers = head.path, list(head.headers.fields)
    if not flow.request.is_http2:
        if head.authority:  # absolute-form, or CONNECT
            target = b"//".join((head.scheme + b":", head.authority + head.path))
    elif head.authority and (b"host", head.authority) not in headers:
        headers.insert(0, (b"host", head.authority))
    method, version = head.method.decode("latin-1"), head.http_version.decode("latin-1")
    peer = client.peername[0].removeprefix("::ffff:")
    return Request(method, target, version, Sender(headers, peer, client.tls_established))


def _send_any_answer(flow: http.HTTPFlow, exchange: Exchange) -> None:
    if answer := exchange.answer:
        # Not Response.make, which would compress the body again and recount its length.
        now = flow.request.timestamp_start
        flow.response = http.Response(
            b"HTTP/1.1",
            answer.status,
            reason_phrase(answer.status),
            http.Headers(answer.headers),
            answer.body,
            None,
            now,
            now,
        )


class ExpressLane:
    """Gives each connection an express lane, and our layer ahead of mitmproxy's HTTP layer.

    The lane makes no flows, so it stands aside for an operator's addon that expects to see them.
    The layer itself stays, because it also enforces the limits.
    """

    name = "prerender.express_lane"

    def __init__(
        self, settings: LiveSettings, router: RequestRouter, operator_hooks: Set[str]
    ) -> None:
        self._settings = settings
        self._router = router
        self._operator_hooks = operator_hooks
        self._reader = RequestReader()

    @property
    def is_open(self) -> bool:
        is_wanted = self._settings.current.proxy.express_lane
        return is_wanted and HTTP_HOOKS.isdisjoint(self._operator_hooks)

    def open(self, client: ClientSocket) -> LaneConnection | None:
        return LaneConnection(client, self._router, self._reader) if self.is_open else None

    def next_layer(self, choice: NextLayer) -> None:
        install_front(choice)
