"""The exchanges that the old rendering service answers, while a site is moving away from it.

Whenever it gives no answer, each goes on as it would without one.
"""

from prerender_core import serving
from prerender_core.crawlers.classify import Crawler
from prerender_core.freshness import Reading
from prerender_core.old_service import OldServiceError, url_to_ask_for
from prerender_core.sites import Location
from protos.edge_pb2 import AwaitRenderResponse
from proxy_addons.edge.client import EdgeClient
from proxy_addons.policy import answers
from proxy_addons.policy.exchange import CrawlerExchange, ExchangeParts, Step
from proxy_addons.policy.messages import Request
from proxy_addons.policy.page_exchange import PageExchange, ShadowExchange

_BYPASS = b"prerender; fwd=bypass; detail=old_service"
_MISS = b"prerender; fwd=miss; detail=old_service"


class OldServiceExchange(CrawlerExchange):
    """A crawler's request that the old service may answer."""

    location: Location
    _edge: EdgeClient
    _reading = Reading()

    async def _ask_old_service(self, cache_status: bytes) -> int | None:
        """Answer with the old service's reply and return its status, or return None."""
        request = self.request
        if not (url := url_to_ask_for(self.location, request.target.decode(), self._reading)):
            return None
        agent = request.fields.get(b"user-agent", b"").decode("ascii", "ignore")
        try:
            reply = await self._old_service.fetch(
                url, agent, self.crawler.device, keep_gzip=request.sender.accepts_gzip
            )
        except OldServiceError as error:
            self._remarks["old_service"] = str(error)
            self._log.warn("old_service_failed", error)
            self._edge.visits.count("old_service_failures")
            return None
        self._remarks["old_service"] = "answered"
        self._edge.visits.count("old_service_answers")
        self._cache_status = cache_status
        self._answer_with(answers.from_old_service(reply, self._clock.now()))
        return reply.status


class OffWithOldService(OldServiceExchange):
    """In the mode `off`, the old service answers and the store is not read."""

    def __init__(
        self,
        parts: ExchangeParts,
        request: Request,
        location: Location,
        crawler: Crawler,
        edge: EdgeClient,
    ) -> None:
        super().__init__(parts, request, location.site, serving.BypassReason.OFF, crawler)
        self.location = location
        self._edge = edge

    def look_up(self) -> Step:
        return self._ask_old_service(_BYPASS)


class ShadowWithOldService(ShadowExchange, OldServiceExchange):
    """In the mode `shadow`, the old service answers, and each of its pages is rendered here too."""

    def look_up(self) -> Step:
        return self._decide_and_ask(super().look_up())

    async def _decide_and_ask(self, deciding: Step) -> None:
        if deciding:
            await deciding
        if await self._ask_old_service(_BYPASS) == 200:
            await self._replace_shell(None)


class MissesToOldService(PageExchange, OldServiceExchange):
    """In the mode `on`, the old service answers for a page that we could not render in time."""

    async def _answer_miss(self, wait: AwaitRenderResponse) -> None:
        may_ask = serving.old_service_takes_miss(self._decided, self._reading)
        if not (may_ask and await self._ask_old_service(_MISS)):
            await super()._answer_miss(wait)
