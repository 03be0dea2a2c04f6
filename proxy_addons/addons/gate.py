from mitmproxy import http

from proxy_addons.addons.flows import EXCHANGES, request_of, send_any_answer
from proxy_addons.policy import forwarding
from proxy_addons.policy.exchange import Refused
from proxy_addons.policy.messages import Refusal
from proxy_addons.policy.policy import Policy


class Gate:
    """Begins each exchange, and readies its request for the origin."""

    name = "prerender.gate"

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = request_of(flow)
        if flow.error:  # mitmproxy is refusing it
            reason = "method" if request.method == "CONNECT" else "framing"
            EXCHANGES[flow] = Refused(self._policy, request, Refusal(400, reason))
            return
        EXCHANGES[flow] = exchange = self._policy.begin(request)
        if exchange.answer:
            flow.request.headers.pop("expect", None)
            send_any_answer(flow, exchange)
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
