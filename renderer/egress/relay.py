"""Passes one of the browser's requests on, and its answer back."""

import asyncio
from dataclasses import dataclass, field
from typing import Protocol
from zlib import crc32

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from prerender_core.egress import Dial, Upstreams
from prerender_core.inputs.answers import MAX_ANSWER_BYTES
from prerender_core.links import REDIRECT_STATUSES, resolve
from renderer.egress.blocking import is_media
from renderer.egress.headers import (
    is_for_data,
    is_script_or_style,
    request_headers,
    response_headers,
)
from renderer.egress.scripts import ScriptHistory

MAX_RESPONSE_BYTES = 64 << 20

type _Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@dataclass(eq=False)
class RelayedRequest:
    """A request that left the browser, and as much of its answer as has come."""

    method: str
    url: URL
    request_headers: CIMultiDict[str]
    request_body: bytes
    status: int = 0
    headers: MultiMapping[str] = field(default_factory=CIMultiDict)
    body: bytearray = field(default_factory=bytearray)
    """The start of the decoded answer, unless that is a script or a stylesheet."""
    size: int = 0
    error: str = ""
    ended: bool = False
    is_complete: bool = False
    """The whole answer has come."""
    checksum: int = 0
    """The CRC-32 of the answer."""
    is_data: bool = False
    """The answer is data, even if it is labelled a script."""
    is_websocket: bool = False
    stand_in: "RelayedRequest | None" = None
    """A recorded exchange whose answer is to be given, so that the request is not sent."""

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def is_html(self) -> bool:
        return self.content_type in ("text/html", "application/xhtml+xml")

    @property
    def redirect(self) -> str | None:
        """The absolute URL that the answer redirects to."""
        location = self.headers.get("Location") if self.status in REDIRECT_STATUSES else None
        return resolve(str(self.url), location) if location else None

    @property
    def is_whole(self) -> bool:
        return self.ended and not self.error and self.size == len(self.body)


class Watcher(Protocol):
    """The visit on whose behalf requests are relayed."""

    scripts: ScriptHistory
    """Set by the gateway."""

    def may_send(self, exchange: RelayedRequest) -> bool: ...

    def may_deliver(self, exchange: RelayedRequest) -> bool:
        """Asked once the answer's status and headers are known."""

    def exchange_ended(self, exchange: RelayedRequest) -> None: ...


async def relay(
    request: web.BaseRequest, upstreams: Upstreams, watcher: Watcher
) -> web.StreamResponse:
    target = request.raw_path
    if target.startswith("/"):  # inside a tunnel
        target = f"{request.scheme}://{request.host}{target}"
    url = URL(target, encoded=True)
    body = await request.content.read()
    exchange = RelayedRequest(request.method, url, request_headers(request.headers), body)
    exchange.is_data = is_for_data(url, exchange.request_headers)
    exchange.is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
    if is_media(request.headers) or not watcher.may_send(exchange):
        return refusal(403)
    try:
        if exchange.stand_in:
            return _replay(exchange, exchange.stand_in, watcher)
        dial = upstreams.dial(url, exchange.request_headers)
        if exchange.is_websocket:
            return await _relay_websocket(request, dial, exchange)
        return await _relay_http(request, dial, exchange, watcher)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        exchange.error = _describe(error)
        if request.writer.output_size and request.transport:
            request.transport.abort()  # or half an answer would pass for a whole one
        return refusal(502)
    finally:
        exchange.ended = True
        watcher.exchange_ended(exchange)


def refusal(status: int) -> web.Response:
    return web.Response(status=status, headers={"Cache-Control": "no-store"})


def _replay(exchange: RelayedRequest, recorded: RelayedRequest, watcher: Watcher) -> web.Response:
    if recorded.error:
        raise ConnectionError(recorded.error)
    exchange.status, exchange.headers = recorded.status, recorded.headers
    if not watcher.may_deliver(exchange):
        return refusal(204)
    exchange.body, exchange.size, exchange.is_complete = recorded.body, len(recorded.body), True
    headers = response_headers(recorded.status, recorded.headers, as_data=True)
    return web.Response(status=recorded.status, headers=headers, body=bytes(recorded.body))


async def _relay_http(
    request: web.BaseRequest, dial: Dial, exchange: RelayedRequest, watcher: Watcher
) -> web.StreamResponse:
    async with dial.session.request(
        exchange.method,
        dial.url,
        data=exchange.request_body or None,
        allow_redirects=False,
        **dial.options,
    ) as answer:
        exchange.status, exchange.headers = answer.status, answer.headers
        if not watcher.may_deliver(exchange):
            return refusal(204)
        if answer.status == 407:  # the browser would take it for ours, and forget the password
            return refusal(502)
        headers = response_headers(answer.status, answer.headers, as_data=exchange.is_data)
        response = web.StreamResponse(status=answer.status, headers=headers)
        await response.prepare(request)
        keep = exchange.is_data or not is_script_or_style(exchange.content_type)
        async for chunk in answer.content.iter_any():
            exchange.size += len(chunk)
            if exchange.size > MAX_RESPONSE_BYTES:
                raise ValueError(f"the answer is larger than {MAX_RESPONSE_BYTES >> 20} MB")
            exchange.checksum = crc32(chunk, exchange.checksum)
            if keep and exchange.size <= MAX_ANSWER_BYTES:
                exchange.body += chunk
            await response.write(chunk)
        exchange.is_complete = True
        if answer.status == 200 and exchange.content_type.endswith("script"):
            watcher.scripts.note(str(exchange.url), exchange.checksum)
        return response


async def _relay_websocket(
    request: web.BaseRequest, dial: Dial, exchange: RelayedRequest
) -> web.StreamResponse:
    offered = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
    async with dial.session.ws_connect(dial.url, protocols=offered, **dial.options) as server:
        chosen = [server.protocol] if server.protocol else []
        browser = web.WebSocketResponse(protocols=chosen, compress=False)
        await browser.prepare(request)
        exchange.status = 101
        await asyncio.gather(_pump(server, browser, exchange.body), _pump(browser, server))
        return browser


async def _pump(source: _Socket, sink: _Socket, kept: bytearray | None = None) -> None:
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            if kept is not None and len(kept) < MAX_ANSWER_BYTES:
                kept += message.data.encode() + b"\n"
            await sink.send_str(message.data)
        elif message.type is aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close()


def _describe(error: Exception) -> str:
    """Never the error's repr, which can quote the request's secret headers."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return error.os_error.strerror or str(error.os_error)
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not valid HTTP"
    return str(error) or type(error).__name__
