"""Takes an order for a page through the exchange that the proxy would have begun for it."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import ada_url

from prerender_core.crawlers.classify import MAX_USER_AGENT, Crawler, device_of
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded, user_agent_for
from prerender_core.serving import DEAD_STATUSES
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import Site
from protos.service_pb2 import RecacheRequest, Shot
from proxy_addons.policy.exchange import CLIENT_GONE, Exchange
from proxy_addons.policy.messages import Answer, Headers, Request, Sender, without
from proxy_addons.policy.page_exchange import PageExchange
from proxy_addons.policy.router import RequestRouter
from proxy_addons.service.management import ManagementClient
from proxy_addons.service.orders import PICTURE_TYPES, PictureOptions, ServiceOrder
from proxy_addons.service.replies import RejectedError, bad_request

MAX_BODY_BYTES = 16 << 20
# A loop that strips our marks shows as requests for one URL that pile up while none of them ends.
MOST_AT_ONCE = 16
STUCK_SECONDS = 2.0

# The client decodes the body, and the listener frames it again.
_FRAMING = frozenset({b"content-encoding", b"content-length", b"transfer-encoding"})
REFRESH_TIMEOUT = 2.0
PICTURE_TIMEOUT = 60.0

# Never Cookie or Authorization: every page here is the public one, and the latter is our own.
_HEEDED = frozenset(
    b"accept accept-encoding if-modified-since if-none-match user-agent x-forwarded-for".split()
)
_NOT_ASKED_OF_ORIGIN = frozenset({b"accept-encoding", b"user-agent"})


class OriginError(Exception):
    """The origin failed. The message is the cause, and `head` is what had arrived by then."""

    def __init__(self, cause: str, head: Answer | None) -> None:
        super().__init__(cause)
        self.head = head


class OriginFetcher:
    """Asks an origin whose own middleware sent the crawler here, and notices if that loops."""

    def __init__(self, client: OriginClient) -> None:
        self._client = client
        self._asking: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)

    async def get(self, url: str, headers: dict[str, str], timeout: float) -> Answer:
        while len(others := self._asking[url]) >= MOST_AT_ONCE:
            ended, _ = await asyncio.wait(
                others, timeout=STUCK_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not ended:
                return Answer(508, [])
        others.add(ours := asyncio.get_running_loop().create_future())
        try:
            return await self._fetch(url, headers, timeout)
        finally:
            ours.set_result(None)
            others.remove(ours)
            if not others:
                del self._asking[url]

    async def _fetch(self, url: str, headers: dict[str, str], timeout: float) -> Answer:
        head = None
        try:
            async with self._client.request(url, headers=headers, timeout=timeout) as response:
                head = Answer(response.status, without([*response.raw_headers], _FRAMING))
                body = await read_bounded(response.content, MAX_BODY_BYTES)
        except TimeoutError:
            raise OriginError("timeout", head) from None
        except FETCH_ERRORS as error:
            raise OriginError(
                "closed" if head else f"connect: {type(error).__name__}", head
            ) from None
        if len(body) > MAX_BODY_BYTES:
            raise OriginError("too_large", head)
        return head._replace(body=body)


def request_for(
    order: ServiceOrder, site: Site, target: str, headers: Headers, peer: str
) -> Request:
    heeded = [header for header in headers if header[0].lower() in _HEEDED]
    if order.user_agent:
        heeded = without(heeded, frozenset({b"user-agent"}))
        heeded.append((b"User-Agent", order.user_agent.encode(errors="replace")))
    heeded.append((b"Host", site.url.authority.encode()))
    sender = Sender(heeded, peer, site.url.scheme == "https")
    return Request("GET", target.encode(), "HTTP/1.1", sender)


@dataclass(eq=False)
class PageService:
    _settings: LiveSettings
    _router: RequestRouter
    _origin: OriginFetcher
    _control: ManagementClient

    async def answer(self, order: ServiceOrder, site: Site, request: Request) -> Answer:
        crawler = self._crawler_of(order, request)
        exchange = self._router.begin_for(crawler, request, site)
        status = CLIENT_GONE
        try:
            if order.refresh and isinstance(exchange, PageExchange):
                await self._refresh(exchange)
            if step := exchange.look_up():
                await step
            answer = exchange.answer or await self._through_origin(exchange, crawler)
            status = answer.status
        finally:
            exchange.finish(status)
        return answer._replace(headers=[_absolute(it, site, request) for it in answer.headers])

    async def picture(
        self, order: ServiceOrder, framing: PictureOptions, site: Site, request: Request
    ) -> Answer:
        location = self._settings.current.served.locate_target(site, request.target.decode())
        if not location.is_page:
            raise bad_request("that is an asset, or on a route whose mode is pass")
        crawler = self._crawler_of(order, request)
        exchange = self._router.begin_bypass(crawler, request, site, "screenshot")
        shot = Shot(url=location.key, device=crawler.device, **framing._asdict())
        picture = await self._control.call("TakeScreenshot", shot, PICTURE_TIMEOUT)
        if not picture.image:
            status = picture.status if picture.status in DEAD_STATUSES else 504
            raise RejectedError(status, "rendering-error", picture.failure)
        exchange.finish(200)
        return Answer(200, [(b"Content-Type", PICTURE_TYPES[framing.format])], picture.image)

    def _crawler_of(self, order: ServiceOrder, request: Request) -> Crawler:
        """Name the crawler. The sender has judged that it is one, but may not have said which."""
        crawler = self._router.crawler_of(request)
        if crawler is None or not crawler.listed:
            agent = request.fields.get(b"user-agent", b"")[:MAX_USER_AGENT]
            crawler = Crawler("service", "search", device_of(agent.decode("latin-1").lower()))
        return crawler._replace(device=order.device) if order.device else crawler

    async def _refresh(self, exchange: PageExchange) -> None:
        """Have the page rendered again. If that fails or is slow, the stored page is served."""
        with suppress(RejectedError):
            asked = RecacheRequest(urls=[exchange.location.key], only_rendered=True)
            if (await self._control.call("Recache", asked, REFRESH_TIMEOUT)).queued:
                await exchange.await_render(self._settings.current.serve.miss_wait)

    async def _through_origin(self, exchange: Exchange, crawler: Crawler) -> Answer:
        forwarded = without(exchange.headers_for_origin(), _NOT_ASKED_OF_ORIGIN)
        headers = {name.decode(): value.decode() for name, value in forwarded if value.isascii()}
        # Not the crawler's own, which is all that Rendertron's middleware looks at.
        headers["User-Agent"] = user_agent_for(crawler.device)
        url = exchange.site.url.text + exchange.request.target.decode().partition("#")[0]
        timeout = self._settings.current.proxy.timeouts.first_byte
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
    """Make a Location absolute, or a client would take it for a path of ours."""
    name, value = header
    if name.lower() == b"location":
        with suppress(ValueError):
            page = site.url.text + request.target.decode()
            return name, ada_url.join_url(page, value.decode()).encode()
    return header
