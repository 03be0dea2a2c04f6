from mitmproxy import connection, http

from proxy_addons.addons.flows import EXCHANGES
from proxy_addons.internals.http1 import REFUSED_BODIES
from proxy_addons.internals.stream import progress_of
from proxy_addons.policy.exchange import CLIENT_GONE
from proxy_addons.policy.messages import Refusal
from proxy_addons.policy.policy import Policy


class RequestLog:
    """Finishes each exchange, which logs it and reports a crawler's visit."""

    name = "prerender.request_log"

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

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
        self._policy.refuse(client.peername[0], Refusal(400, "malformed"))
