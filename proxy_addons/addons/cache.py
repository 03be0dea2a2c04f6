from mitmproxy import http

from proxy_addons.addons.flows import EXCHANGES, send_any_answer


class Cache:
    """Answers a crawler from the store or the negative cache, unless another addon has."""

    name = "prerender.cache"

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.response is None and (exchange := EXCHANGES.get(flow)):
            if step := exchange.look_up():
                await step
            send_any_answer(flow, exchange)
