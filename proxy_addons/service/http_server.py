"""aiohttp's server, made to take a URL with raw UTF-8 in it, as nginx passes one on."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable

from aiohttp import web

from prerender_core.settings.live import LiveSettings
from proxy_addons.service.escaping import in_ascii

# No JSON body can look like this: it would have a line break within a string.
_REQUEST_LINE = re.compile(rb"(?:GET|HEAD) (/[^\x00- ]*+) HTTP/1\.[01]\r\n")
# aiohttp would log a malformed request in full, token and all.
_UNLOGGED = logging.Logger(__name__, logging.CRITICAL)


class _Connection(web.RequestHandler):
    def data_received(self, data: bytes) -> None:
        if not data.isascii() and (line := _REQUEST_LINE.match(data)):
            data = data[: line.start(1)] + in_ascii(line[1]).encode() + data[line.end(1) :]
        super().data_received(data)


class HttpServer(web.Server):
    def __init__(
        self, handler: Callable[[web.BaseRequest], Awaitable[web.Response]], settings: LiveSettings
    ) -> None:
        super().__init__(handler, handler_cancellation=True)
        self._settings = settings

    def __call__(self) -> web.RequestHandler:
        proxy = self._settings.current.proxy
        return _Connection(
            self,
            loop=asyncio.get_running_loop(),
            access_log=_UNLOGGED,
            logger=_UNLOGGED,
            keepalive_timeout=proxy.timeouts.keep_alive,
            max_line_size=proxy.limits.url,
            max_field_size=proxy.limits.head,
        )
