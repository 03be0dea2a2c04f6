from collections.abc import Set

from mitmproxy import ctx, http, tcp

from proxy_addons.addons.flows import EXCHANGES

LARGEST_HELD_BODY = "4m"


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
