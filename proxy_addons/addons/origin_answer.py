from mitmproxy import http

from proxy_addons.addons.flows import EXCHANGES, send_any_answer
from proxy_addons.internals.stream import progress_of


class OriginAnswer:
    """Shows the policy what the origin did. It may answer with a page or an error instead."""

    name = "prerender.origin_answer"

    async def responseheaders(self, flow: http.HTTPFlow) -> None:
        exchange, response = EXCHANGES.get(flow), progress_of(flow).origin_response
        if exchange and response:
            if step := exchange.origin_answered(response.status_code, [*response.headers.fields]):
                await step
            response.headers.fields = tuple(exchange.relayed_headers)
            send_any_answer(flow, exchange)

    async def response(self, flow: http.HTTPFlow) -> None:
        exchange, response = EXCHANGES.get(flow), flow.response
        if exchange and exchange.wants_body and response is progress_of(flow).origin_response:
            body = response and response.raw_content
            if isinstance(body, bytes) and (step := exchange.origin_finished(body)):
                await step

    def error(self, flow: http.HTTPFlow) -> None:
        exchange, progress = EXCHANGES.get(flow), progress_of(flow)
        if exchange and progress.origin_fault and not progress.has_sent_head:
            exchange.origin_failed(progress.origin_fault)
            send_any_answer(flow, exchange)
