import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
from aiohttp import web

from prerender_core.listening import BACKLOG
from prerender_core.origin_client import OriginClient
from prerender_core.rpc import open_channel
from prerender_core.settings.values import Address
from proxy_addons.policy.policy import Policy
from proxy_addons.service.access import Access
from proxy_addons.service.calls import Calls
from proxy_addons.service.control import Control
from proxy_addons.service.http_server import HttpServer
from proxy_addons.service.origin import Origin
from proxy_addons.service.pages import Pages

log = structlog.get_logger()


@asynccontextmanager
async def serving_service(
    policy: Policy, port: socket.socket, token: str
) -> AsyncIterator[Address]:
    """Takes over `port`, which is already listening. Leaving drains."""
    settings = policy.settings.current
    async with AsyncExitStack() as stack:
        stack.enter_context(port)
        channel = open_channel(settings.control.target, settings.control.tls)
        control = Control(await stack.enter_async_context(channel), token)
        origin = Origin(await stack.enter_async_context(OriginClient(policy.settings)))
        calls = Calls(
            policy, Access(policy.settings, token), Pages(policy, origin, control), control
        )
        server = HttpServer(calls.handle, policy.settings)
        runner = web.ServerRunner(server, shutdown_timeout=settings.proxy.timeouts.drain)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, port, backlog=BACKLOG).start()
        if not (settings.service.is_open or settings.service.token):
            log.warning("service_has_no_token", effect="only the admin token is accepted")
        yield Address(*port.getsockname()[:2])
