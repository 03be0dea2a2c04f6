"""Binds the console, and sets the security headers on everything that it serves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import structlog
from aiohttp import web

from control.console.gateway import AdminGateway, refusing_in_words
from control.console.sessions import Sessions
from control.rpc.audit import Audited
from prerender_core.errors import OperatorError
from prerender_core.listening import listen_on
from prerender_core.settings.services import ConsoleSettings, server_context
from prerender_core.settings.values import Address

STATIC = Path(__file__).parent / "static"
DEFAULT_LISTEN = ConsoleSettings().listen

SECURITY_HEADERS = {
    # With Trusted Types on and no policy, the browser refuses to parse any string as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = structlog.get_logger()


def console_app(admin: Audited, sessions: Sessions) -> web.Application:
    app = web.Application(middlewares=[refusing_in_words])
    app.add_routes(sessions.routes())
    app.router.add_post("/api/{method}", AdminGateway(admin, sessions).call)
    app.router.add_get("/", _index)
    app.router.add_static("/static", STATIC)
    app.on_response_prepare.append(_secure)
    return app


@asynccontextmanager
async def serving_console(
    app: web.Application, console: ConsoleSettings
) -> AsyncIterator[Address | None]:
    """Serve the console, if there is one, and yield the address that was bound."""
    if console.listen is None:
        yield None
        return
    try:
        listener = listen_on(console.listen, "console.listen")
    except OperatorError as error:
        # Nobody asked for the default port, so another system may have it.
        if console.listen != DEFAULT_LISTEN:
            raise
        listener = listen_on(Address(console.listen.host, 0), "console.listen")
        log.warning("console_moved", reason=str(error), port=listener.getsockname()[1])
    tls = server_context(console.cert_file, console.key_file) if console.cert_file else None
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    with listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener, ssl_context=tls).start()
            yield Address(console.listen.host, listener.getsockname()[1])
        finally:
            await runner.cleanup()


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")


async def _secure(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)
