"""A real proxy worker on loopback, and a client that shows exactly what was on the wire."""

import asyncio
import gzip
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from multidict import CIMultiDict

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from proxy_addons.worker import ProxyWorker
from tests.kit.control import TOKEN, merged

PERSON = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
GOOGLEBOT_PHONE = f"Mozilla/5.0 (Linux; Android 6.0.1) Mobile Safari/537.36 {GOOGLEBOT}"
HOST = "shop.example"
PATIENCE = 30


@dataclass
class Reply:
    status: int
    headers: CIMultiDict
    body: bytes = b""
    trailers: CIMultiDict = field(default_factory=CIMultiDict)
    interims: list = field(default_factory=list)

    @property
    def text(self):
        is_gzip = self.headers.get("content-encoding") == "gzip"
        return (gzip.decompress(self.body) if is_gzip else self.body).decode()

    @property
    def cache_status(self):
        return self.headers.get("cache-status", "").removeprefix("prerender; ")


def request(target, method="GET", *, agent=PERSON, body=b"", host=HOST, **headers):
    """Header names are keywords, such as `if_none_match`."""
    fields = {"Host": host, "User-Agent": agent}
    fields |= {name.replace("_", "-").title(): value for name, value in headers.items()}
    if body and "transfer_encoding" not in headers:
        fields.setdefault("Content-Length", len(body))
    lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


async def stalls(sent):
    """How many megabytes went out before the sender was made to stop."""
    while True:
        before = len(sent)
        await asyncio.sleep(0.3)
        if before == len(sent) > 0:
            return before


class Wire:
    """One end of a connection."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, data):
        self.writer.write(data)

    async def ask(self, target, method="GET", **options):
        self.send(request(target, method, **options))
        return await self.reply(method)

    async def head(self):
        """The first line and the headers."""
        first = await self._line()
        return first, await self._fields()

    async def reply(self, method="GET"):
        interims = []
        while True:
            first, headers = await self.head()
            reply = Reply(int(first.split()[1]), headers)
            if reply.status >= 200 or reply.status == 101:
                break
            interims.append(reply)
        reply.interims = interims
        if method != "HEAD" and reply.status not in (101, 204, 304):
            is_framed = "content-length" in headers or "transfer-encoding" in headers
            reply.body, reply.trailers = (
                await self.body(headers) if is_framed else (await self.rest(), CIMultiDict())
            )
        return reply

    async def body(self, headers):
        """The body and its trailers."""
        if "transfer-encoding" not in headers:
            return await self.exactly(int(headers.get("content-length", 0))), CIMultiDict()
        chunks = []
        while size := int(await self._line(), 16):
            chunks.append((await self.exactly(size + 2))[:-2])
        return b"".join(chunks), await self._fields()

    async def exactly(self, size):
        return await asyncio.wait_for(self.reader.readexactly(size), PATIENCE)

    async def until(self, marker):
        return await asyncio.wait_for(self.reader.readuntil(marker), PATIENCE)

    async def rest(self):
        """Everything up to the close."""
        with suppress(ConnectionResetError):
            return await asyncio.wait_for(self.reader.read(), PATIENCE)
        return b""

    def close(self):
        self.writer.transport.abort()

    async def _line(self):
        return (await self.until(b"\r\n"))[:-2].decode("latin-1")

    async def _fields(self):
        fields = CIMultiDict()
        while line := await self._line():
            name, _, value = line.partition(":")
            fields.add(name, value.strip())
        return fields


class Proxy:
    """`tree` is the settings, such as a Control's `tree`."""

    def __init__(self, clock, tree, listener=None, **changes):
        self.tree = merged(merged(tree, {"proxy": {"listen": "127.0.0.1:0"}}), changes)
        self.settings = LiveSettings(check_settings(self.tree))
        self.worker = ProxyWorker(self.settings, token=TOKEN, clock=clock, listener=listener)
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        await self._stack.enter_async_context(self.worker)
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def change_settings(self, **changes):
        self.tree = merged(self.tree, changes)
        self.settings.replace(check_settings(self.tree))

    async def connect(self, **options):
        address = self.worker.address
        wire = Wire(*await asyncio.open_connection(address.host, address.port, **options))
        self._stack.callback(wire.close)
        return wire

    async def ask(self, target, method="GET", **options):
        """As a person, on a connection of its own."""
        wire = await self.connect()
        try:
            return await wire.ask(target, method, **options)
        finally:
            wire.close()

    async def crawl(self, target, method="GET", *, agent=GOOGLEBOT, **options):
        return await self.ask(target, method, agent=agent, **options)


class RawOrigin:
    """An origin for what no real server would do. `script(wire, first_line, headers)` answers each
    request, whose body it must read itself."""

    def __init__(self, script):
        self.script = script
        self.connections = []

    async def __aenter__(self):
        self._tasks = []
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for wire, task in zip(self.connections, self._tasks, strict=True):
            wire.close()
            task.cancel()

    async def _serve(self, reader, writer):
        self.connections.append(wire := Wire(reader, writer))
        self._tasks.append(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            while True:
                await self.script(wire, *await wire.head())
        writer.close()
