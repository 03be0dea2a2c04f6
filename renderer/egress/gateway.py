"""One tab's proxy. Having a port to itself is what ties each request to its render."""

import asyncio
import base64
import re
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiohttp import web

from prerender_core.egress import Upstreams
from renderer.egress.certificate import gateway_identity
from renderer.egress.relay import Watcher, refusal, relay
from renderer.egress.scripts import ScriptHistory

_TLS_HANDSHAKE = b"\x16"
_MAX_LINE_BYTES = 1 << 20
_CHALLENGE = {"Proxy-Authenticate": 'Basic realm="gateway"'}
_CREDENTIALS = re.compile(rb"^proxy-authorization: *([^\r]*)", re.IGNORECASE | re.MULTILINE)
USERNAME = "tab"
SIGN_IN_HOST = "gateway.invalid"


class TabGateway:
    """Relays requests while a visit is watching, and refuses them at any other time.

    Anyone on the machine can reach the port, and it adds secret headers, so it wants a password.
    """

    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._watcher: Watcher | None = None
        self._scripts = ScriptHistory()
        self._relays: set[asyncio.Task[Any]] = set()
        self._greetings: set[asyncio.Task[None]] = set()
        self.password = secrets.token_urlsafe()
        self._credentials = b"Basic " + base64.b64encode(f"{USERNAME}:{self.password}".encode())
        self._direct = _server(self._check_password)
        self._tunnelled = _server(self._handle)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        asyncio.get_running_loop().add_reader(self._listener.fileno(), self._accept)

    @contextmanager
    def open_to(self, watcher: Watcher) -> Iterator[None]:
        self._watcher, watcher.scripts = watcher, self._scripts
        try:
            yield
        finally:
            self._watcher = None
            for task in self._relays:
                task.cancel()

    @property
    def is_open(self) -> bool:
        return self._listener.fileno() != -1

    def close(self) -> None:
        if not self.is_open:
            return
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._listener.close()
        for task in self._greetings:
            task.cancel()
        for connection in (*self._direct.connections, *self._tunnelled.connections):
            connection.force_close()

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            task = asyncio.create_task(self._greet(self._listener.accept()[0]))
            self._greetings.add(task)
            task.add_done_callback(self._greetings.discard)

    async def _greet(self, client: socket.socket) -> None:
        """Unwrap a tunnel, which holds TLS or a plain WebSocket, and leave the rest to aiohttp."""
        loop = asyncio.get_running_loop()
        with client, suppress(OSError):
            client.setblocking(False)
            server, tls = self._direct, None
            if await _peek(client, 8) == b"CONNECT ":
                offered = _CREDENTIALS.search(await _read_head(client))
                if not (offered and secrets.compare_digest(offered[1], self._credentials)):
                    await loop.sock_sendall(client, b"HTTP/1.1 403 Forbidden\r\n\r\n")
                    return
                await loop.sock_sendall(client, b"HTTP/1.1 200 OK\r\n\r\n")
                server = self._tunnelled
                if await _peek(client, 1) == _TLS_HANDSHAKE:
                    tls = gateway_identity().tls
            await loop.connect_accepted_socket(server, client.dup(), ssl=tls)

    async def _check_password(self, request: web.BaseRequest) -> web.StreamResponse:
        offered = request.headers.get("Proxy-Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(offered, self._credentials):
            return web.Response(status=407, headers=_CHALLENGE)
        return await self._handle(request)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        if self._watcher is None or task is None:
            return refusal(204 if request.host == SIGN_IN_HOST else 403)
        self._relays.add(task)
        try:
            return await relay(request, self._upstreams, self._watcher)
        finally:
            self._relays.discard(task)


def _server(handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> web.Server:
    return web.Server(
        handler,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=_MAX_LINE_BYTES,
        max_field_size=_MAX_LINE_BYTES,
    )


async def _read_head(client: socket.socket) -> bytes:
    head = b""
    while not head.endswith(b"\r\n\r\n") and len(head) < _MAX_LINE_BYTES:
        if not (more := await asyncio.get_running_loop().sock_recv(client, 4096)):
            break
        head += more
    return head


async def _peek(client: socket.socket, size: int) -> bytes:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(client.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(client.fileno())
    return client.recv(size, socket.MSG_PEEK)
