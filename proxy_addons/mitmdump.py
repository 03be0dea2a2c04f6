"""Our addons as a script for a stock mitmdump or mitmweb:

    mitmdump --mode reverse:ORIGIN -s proxy_addons/mitmdump.py --set prerender_config=FILE

mitmproxy then owns the sockets, so there is no express lane, origin pool, or limit on time.
"""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from mitmproxy import addonmanager, ctx, exceptions
from mitmproxy.connection import Client
from mitmproxy.proxy.mode_specs import ProxyMode, ReverseMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.telemetry.meters import Meters
from prerender_core.tokens import ensure_token
from proxy_addons.addons.chain import chain
from proxy_addons.mitm.master import hooks_of, install_patches
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.router import open_router


class Prerender:
    def __init__(self) -> None:
        self.addons: list[object] = []
        self._stack = AsyncExitStack()
        self._is_ready = asyncio.Event()

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("prerender_config", str, "", "The settings file of prerender-proxy.")
        install_patches()
        ctx.options.update(keep_host_header=True, connection_strategy="lazy")

    def configure(self, updated: set[str]) -> None:
        if "prerender_config" in updated and ctx.options.mode:
            try:
                self._settings = _read_settings()
                self._token = ensure_token(self._settings.data)
            except OperatorError as error:
                raise exceptions.OptionsError(str(error)) from None

    async def running(self) -> None:
        settings = LiveSettings(self._settings)
        opening = open_router(settings, self._token, SYSTEM_CLOCK, AccessLog(settings, Meters()))
        router = await self._stack.enter_async_context(opening)
        scripts = ctx.master.addons.get("scriptloader")
        self.addons = chain(router, (), hooks_of([scripts]) | {"websocket_message"})
        self._is_ready.set()

    async def client_connected(self, _: Client) -> None:
        await self._is_ready.wait()  # mitmproxy listens before it calls `running`

    def server_connect(self, data: ServerConnectionHookData) -> None:
        # With the Host header kept, mitmproxy would verify the name that the client asked for.
        if data.server.tls and data.server.address:
            data.server.sni = data.server.address[0]

    async def done(self) -> None:
        await self._stack.aclose()


def _read_settings() -> Settings:
    mode = ProxyMode.parse(ctx.options.mode[0])
    if not isinstance(mode, ReverseMode):
        raise OperatorError("prerender-proxy is a reverse proxy; pass --mode reverse:ORIGIN")
    file = Path(ctx.options.prerender_config) if ctx.options.prerender_config else None
    settings = load_settings(file)
    if settings.folders:
        raise OperatorError("mitmdump cannot serve a folder as the origin; use `prerender proxy`")
    return settings if settings.served.all else load_settings(file, {"origin": mode.data})


addons = [Prerender()]
