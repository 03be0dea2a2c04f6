from dataclasses import dataclass

from aiohttp import ClientSession, web
from multidict import CIMultiDictProxy

SHELL = "<!doctype html><title>Shop</title><div id=app></div>"


@dataclass
class Seen:
    method: str
    target: str
    headers: CIMultiDictProxy
    body: bytes


class ScriptedOrigin:
    """Answers by exact target, then by path, then by "*", and otherwise with 404."""

    def __init__(self, tls=None):
        self.requests = []
        self.port = 0
        self._handlers = {}
        self._tls = tls

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    def serve(self, target, body=SHELL, *, status=200, content_type="text/html", headers=None):
        """`body` is text, bytes, or anything else as JSON."""

        async def answer(_):
            if not isinstance(body, str | bytes):
                return web.json_response(body, status=status, headers=headers)
            kind = "text" if isinstance(body, str) else "body"
            return web.Response(
                status=status, content_type=content_type, headers=headers, **{kind: body}
            )

        self.handle(target, answer)

    def handle(self, target, handler):
        """`handler` is an aiohttp handler."""
        self._handlers[target] = handler

    def hits(self, target):
        return sum(seen.target == target for seen in self.requests)

    async def start(self):
        """After `stop`, this takes the same port again."""
        app = web.Application(client_max_size=1 << 28)
        app.router.add_route("*", "/{tail:(?s:.*)}", self._dispatch)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        await self._runner.cleanup()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def _dispatch(self, request):
        target = request.raw_path
        self.requests.append(Seen(request.method, target, request.headers, await request.read()))
        for name in (target, target.partition("?")[0], "*"):
            if name in self._handlers:
                return await self._handlers[name](request)
        return web.Response(status=404, text="<h1>Not found</h1>", content_type="text/html")


async def greeting_through(port, origin):
    """Open a WebSocket to the origin by way of the server on that port, and return what it says."""

    async def greet(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str("hello")
        await socket.receive()
        return socket

    origin.handle("/socket", greet)
    async with (
        ClientSession() as session,
        session.ws_connect(f"ws://127.0.0.1:{port}/socket") as ws,
    ):
        return await ws.receive_str()
