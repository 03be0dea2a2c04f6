"""An order for a page, as the request that the proxy would have had. The policy does the rest."""

from contextlib import suppress

import ada_url

from prerender_core.crawlers.classify import MAX_USER_AGENT, Crawler, device_of
from prerender_core.origin_client import user_agent_for
from prerender_core.serving import DEAD_STATUSES
from prerender_core.settings.sites import Site
from protos.service_pb2 import RecacheRequest, Shot
from proxy_addons.policy.decision import bypass_reason
from proxy_addons.policy.exchange import CLIENT_GONE, Bypass, Exchange
from proxy_addons.policy.key_file import KeyFile
from proxy_addons.policy.messages import Answer, Headers, Request, Sender, without
from proxy_addons.policy.page_exchange import PageExchange
from proxy_addons.policy.policy import Policy
from proxy_addons.service.control import Control
from proxy_addons.service.orders import PICTURE_TYPES, Framing, Order
from proxy_addons.service.origin import Origin, OriginError
from proxy_addons.service.rejection import RejectedError, bad_request

REFRESH_TIMEOUT = 2.0
PICTURE_TIMEOUT = 60.0

# Never Cookie or Authorization: every page here is the public one, and the latter is our own.
_HEEDED = frozenset(
    b"accept accept-encoding if-modified-since if-none-match user-agent x-forwarded-for".split()
)
_NOT_ASKED_OF_ORIGIN = frozenset({b"accept-encoding", b"user-agent"})


def request_for(order: Order, site: Site, target: str, headers: Headers, peer: str) -> Request:
    heeded = [header for header in headers if header[0].lower() in _HEEDED]
    if order.user_agent:
        heeded = without(heeded, frozenset({b"user-agent"}))
        heeded.append((b"User-Agent", order.user_agent.encode(errors="replace")))
    heeded.append((b"Host", site.url.authority.encode()))
    sender = Sender(heeded, peer, site.url.scheme == "https")
    return Request("GET", target.encode(), "HTTP/1.1", sender)


class Pages:
    def __init__(self, policy: Policy, origin: Origin, control: Control) -> None:
        self._policy = policy
        self._origin = origin
        self._control = control

    async def answer(self, order: Order, site: Site, request: Request) -> Answer:
        policy, crawler = self._policy, self._crawler_of(order, request)
        if request.target == policy.key_file:
            exchange: Exchange = KeyFile(policy, request, site)
        else:
            exchange = policy.begin_for(crawler, request, site)
        status = CLIENT_GONE
        try:
            if order.refresh and isinstance(exchange, PageExchange):
                await self._refresh(exchange.location.key)
            if step := exchange.look_up():
                await step
            answer = exchange.answer or await self._through_origin(exchange, crawler)
            status = answer.status
        finally:
            exchange.finish(status)
        return answer._replace(headers=[_absolute(it, site, request) for it in answer.headers])

    async def picture(self, order: Order, framing: Framing, site: Site, request: Request) -> Answer:
        location = self._policy.settings.current.served.locate_target(site, request.target.decode())
        if bypass_reason(request, location):
            raise bad_request("that is an asset, or on a route whose mode is pass")
        crawler = self._crawler_of(order, request)
        exchange = Bypass(self._policy, request, site, "screenshot", crawler)
        shot = Shot(url=location.key, device=crawler.device, **framing._asdict())
        picture = await self._control.call("TakeScreenshot", shot, PICTURE_TIMEOUT)
        if not picture.image:
            status = picture.status if picture.status in DEAD_STATUSES else 504
            raise RejectedError(status, "rendering-error", picture.failure)
        exchange.finish(200)
        return Answer(200, [(b"Content-Type", PICTURE_TYPES[framing.format])], picture.image)

    def _crawler_of(self, order: Order, request: Request) -> Crawler:
        """The sender has judged that it is one, and may not have passed on which."""
        crawler = self._policy.crawler_of(request)
        if crawler is None:
            agent = request.fields.get(b"user-agent", b"")[:MAX_USER_AGENT]
            crawler = Crawler("service", "search", device_of(agent.decode("latin-1").lower()))
        return crawler._replace(device=order.device) if order.device else crawler

    async def _refresh(self, key: str) -> None:
        """If this fails or takes too long, the page that is stored is still the best answer."""
        with suppress(RejectedError):
            asked = RecacheRequest(urls=[key], only_rendered=True)
            if (await self._control.call("Recache", asked, REFRESH_TIMEOUT)).queued:
                wait = self._policy.settings.current.serve.miss_wait
                await self._policy.edge.await_render(key, wait)

    async def _through_origin(self, exchange: Exchange, crawler: Crawler) -> Answer:
        forwarded = without(exchange.headers_for_origin(), _NOT_ASKED_OF_ORIGIN)
        headers = {name.decode(): value.decode() for name, value in forwarded if value.isascii()}
        # Not the crawler's own, which is all that Rendertron's middleware looks at.
        headers["User-Agent"] = user_agent_for(crawler.device)
        url = exchange.site.url.text + exchange.request.target.decode().partition("#")[0]
        timeout = self._policy.settings.current.proxy.timeouts.first_byte
        try:
            reply = await self._origin.get(url, headers, timeout)
        except OriginError as error:
            if (head := error.head) and head.status in DEAD_STATUSES:
                exchange.origin_answered(head.status, head.headers)  # it waits for nothing
            exchange.origin_failed(str(error))
            assert exchange.answer is not None
            return exchange.answer
        if step := exchange.origin_answered(reply.status, reply.headers):
            await step
        if exchange.wants_body and (step := exchange.origin_finished(reply.body)):
            await step
        return exchange.answer or reply._replace(headers=exchange.relayed_headers)


def _absolute(header: tuple[bytes, bytes], site: Site, request: Request) -> tuple[bytes, bytes]:
    """A client that follows redirects would take a relative Location for a path of ours."""
    name, value = header
    if name.lower() == b"location":
        with suppress(ValueError):
            page = site.url.text + request.target.decode()
            return name, ada_url.join_url(page, value.decode()).encode()
    return header
