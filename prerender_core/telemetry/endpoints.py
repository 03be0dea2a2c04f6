"""/livez, /readyz and /metrics. They need no token, and tell of no URL."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from prerender_core.settings.values import Address
from prerender_core.telemetry.exposition import CONTENT_TYPE

BIND_RETRY_SECONDS = 0.5

log = structlog.get_logger()


def monitoring_routes(
    unready: Callable[[], Awaitable[str]], metrics: Callable[[], Awaitable[bytes]]
) -> list[web.RouteDef]:
    """`unready` gives the reason, or "" when ready. Liveness is that the event loop answers."""

    async def livez(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = await unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ready'}\n")

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await metrics(), headers={"Content-Type": CONTENT_TYPE})

    return [web.get("/livez", livez), web.get("/readyz", readyz), web.get("/metrics", scrape)]


async def serve_routes(routes: list[web.RouteDef], address: Address) -> None:
    """Until cancelled. It waits for a busy port, which a process being replaced may still hold."""
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        warned = False
        while not runner.addresses:
            site = web.TCPSite(runner, address.host, address.port)
            try:
                await site.start()
            except (OSError, OverflowError) as error:
                await site.stop()
                if not warned:
                    log.warning("monitoring_waits_for_port", listen=str(address), reason=str(error))
                warned = True
                await asyncio.sleep(BIND_RETRY_SECONDS)
        log.info("monitoring_listening", listen=str(Address(address.host, runner.addresses[0][1])))
        await asyncio.Future()
    finally:
        await runner.cleanup()
