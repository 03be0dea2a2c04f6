from protos.edge_pb2 import Visit
from proxy_addons.policy.decision import Source
from proxy_addons.policy.exchange import Exchange, Step
from proxy_addons.policy.messages import Headers
from proxy_addons.policy.page_exchange import PageExchange


class Shadow(PageExchange):
    """Decides, reports and logs as if serving. The origin gets the request, and gives the answer,
    as it would without us."""

    decision = "shadow"
    _cache_status = b"prerender; fwd=bypass; detail=shadow"

    def headers_for_origin(self) -> Headers:
        return Exchange.headers_for_origin(self)

    def _carry_out(self, now: float, *, waited: bool) -> bool:
        self.reason = self._decided.reason
        return self._decided.source is not Source.ORIGIN

    async def _replace_shell(self, learning: Step) -> None:
        if self._decided.source is not Source.PAGE:
            self._report(Visit.KIND_MISSED)

    def _fall_back(self) -> bool:
        return False

    def _label_miss(self, reason: str) -> None:
        self.reason = reason
