"""The service listener's HTTP server, with its parts put together."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
from aiohttp import web

from prerender_core.listening import BACKLOG
from prerender_core.origin_client import OriginClient
from prerender_core.rpc import open_channel
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import Address
from proxy_addons.policy.access_log import AccessLog
from proxy_addons.policy.router import RequestRouter
from proxy_addons.service.calls import ServiceHandler, TokenCheck
from proxy_addons.service.management import ManagementClient
from proxy_addons.service.orders import in_ascii
from proxy_addons.service.pages import OriginFetcher, PageService

# No JSON body can look like this: it would have a line break within a string.
_REQUEST_LINE = re.compile(rb"(?:GET|HEAD) (/[^\x00- ]*+) HTTP/1\.[01]\r\n")
# aiohttp would log a malformed request in full, token and all.
_UNLOGGED = logging.Logger(__name__, logging.CRITICAL)

log = structlog.get_logger()


@asynccontextmanager
async def serving_service(
    live: LiveSettings,
    router: RequestRouter,
    access_log: AccessLog,
    port: socket.socket,
    token: str,
) -> AsyncIterator[Address]:
    """Serve on `port`, which is already listening, and drain on leaving."""
    settings = live.current
    async with AsyncExitStack() as stack:
        stack.enter_context(port)
        channel = open_channel(settings.control.target, settings.control.tls)
        control = ManagementClient(await stack.enter_async_context(channel), token)
        origin = OriginFetcher(await stack.enter_async_context(OriginClient(live)))
        pages = PageService(live, router, origin, control)
        calls = ServiceHandler(live, router, access_log, TokenCheck(live, token), pages, control)
        server = _ServiceServer(calls.handle, live)
        runner = web.ServerRunner(server, shutdown_timeout=settings.proxy.timeouts.drain)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, port, backlog=BACKLOG).start()
        if not (settings.service.is_open or settings.service.token):
            log.warning("service_has_no_token", effect="only the admin token is accepted")
        yield Address(*port.getsockname()[:2])


class _ServiceConnection(web.RequestHandler):
    """Also takes a URL with raw UTF-8 in it, as nginx passes one on."""

    def data_received(self, data: bytes) -> None:
        if not data.isascii() and (line := _REQUEST_LINE.match(data)):
            data = data[: line.start(1)] + in_ascii(line[1]).encode() + data[line.end(1) :]
        super().data_received(data)


class _ServiceServer(web.Server):
    def __init__(
        self, handler: Callable[[web.BaseRequest], Awaitable[web.Response]], settings: LiveSettings
    ) -> None:
        super().__init__(handler, handler_cancellation=True)
        self._settings = settings

    def __call__(self) -> web.RequestHandler:
        proxy = self._settings.current.proxy
        return _ServiceConnection(
            self,
            loop=asyncio.get_running_loop(),
            access_log=_UNLOGGED,
            logger=_UNLOGGED,
            keepalive_timeout=proxy.timeouts.keep_alive,
            max_line_size=proxy.limits.url,
            max_field_size=proxy.limits.head,
        )
