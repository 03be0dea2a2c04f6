"""The addon that puts the express lane ahead of mitmproxy's HTTP layer."""

from collections.abc import Set

from mitmproxy.proxy.layer import NextLayer

from prerender_core.settings.live import LiveSettings
from proxy_addons.mitm.front import install_front
from proxy_addons.policy.router import RequestRouter
from proxy_addons.server.parsing import RequestReader

HTTP_HOOKS = frozenset({"requestheaders", "request", "responseheaders", "response", "error"})


class ExpressLane:
    """Installs our layer ahead of mitmproxy's HTTP layer, on each new connection.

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

    def next_layer(self, choice: NextLayer) -> None:
        install_front(choice, self._router, self._reader if self.is_open else None)
