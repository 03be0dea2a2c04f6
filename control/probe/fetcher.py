"""Paces the probe's requests, and slows down for an origin in trouble."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import aiohttp

from control.probe.answers import ProbeError, Reply, Request
from prerender_core.clock import Clock
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR
from prerender_core.sites import ForeignUrlError
from protos.baseline_pb2 import Answer

type Send = Callable[[Request, float], Awaitable[Reply]]
"""Makes one request, within so many seconds."""

MAX_BODY_BYTES = 16 << 20
# How much unused rate may be saved up: enough to absorb a late timer, and no burst.
RATE_SLACK = 0.05
# A 429 asks us to slow down. A 5xx may have nothing to do with us, so the pass still ends.
SLOWEST_WHEN_THROTTLED = 1 / 32
SLOWEST_WHEN_FAILING = 1 / 4
# Requests in flight fail together, and count as one complaint.
COMPLAINT_GAP = 1.0
RECOVERY_PER_ANSWER = 1.05
LONGEST_RETRY_AFTER = HOUR


class Fetched(NamedTuple):
    reply: Reply
    asked_at: float


class Fetcher:
    def __init__(self, send: Send, settings: LiveSettings, clock: Clock) -> None:
        self._send = send
        self._settings = settings
        self._clock = clock
        self._turn = asyncio.Lock()
        self._next_at = 0.0
        self._pace = 1.0
        self._slowed_at = 0.0

    @property
    def rate(self) -> float:
        return self._settings.current.probe.rate_per_second * self._pace

    async def fetch(self, request: Request, unless: Answer | None = None) -> Fetched:
        """With `unless`, the origin may answer 304. A request that it put off is made once more."""
        if unless and request.method == "GET" and (unless.etag or unless.last_modified):
            name = "If-None-Match" if unless.etag else "If-Modified-Since"
            condition = {name: unless.etag or unless.last_modified}
            request = request._replace(headers=request.headers | condition)
        fetched = await self._fetch(request)
        reply = fetched.reply
        if reply.status == 429 or (reply.status == 503 and reply.retry_after):
            return await self._fetch(request)
        return fetched

    async def _fetch(self, request: Request) -> Fetched:
        if self._turn.locked() or self._next_at > (now := self._clock.now()):
            async with self._turn:
                while (wait := self._next_at - (now := self._clock.now())) > 0:
                    await self._clock.sleep(wait)
        self._next_at = max(self._next_at, now - RATE_SLACK) + 1 / self.rate
        try:
            reply = await self._send(request, self._settings.current.probe.timeout)
        except TimeoutError:
            self._slow_down(SLOWEST_WHEN_FAILING)
            raise ProbeError("the origin did not answer in time") from None
        except (*FETCH_ERRORS, ValueError) as error:
            raise ProbeError(f"the request failed: {_in_words(error)}") from None
        self._heed(reply)
        return Fetched(reply, now)

    def _heed(self, reply: Reply) -> None:
        if reply.status != 429 and reply.status < 500:
            self._pace = min(1.0, self._pace * RECOVERY_PER_ANSWER)
            return
        self._slow_down(SLOWEST_WHEN_THROTTLED if reply.status == 429 else SLOWEST_WHEN_FAILING)
        if reply.retry_after:
            now = self._clock.now()
            self._next_at = max(self._next_at, now + retry_after(reply.retry_after, now))

    def _slow_down(self, slowest: float) -> None:
        now = self._clock.now()
        if now - self._slowed_at >= COMPLAINT_GAP:
            self._slowed_at = now
            self._pace = min(self._pace, max(slowest, self._pace / 2))


def _in_words(error: Exception) -> str:
    """Most errors are only named, because their messages may quote the request's secret headers."""
    if isinstance(error, ForeignUrlError):
        return str(error)
    if isinstance(error, aiohttp.ClientSSLError):
        return "the origin's TLS handshake or certificate was refused"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the origin's name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return type(error).__name__


def retry_after(header: str, now: float) -> float:
    if header.isdecimal():
        return min(float(header), LONGEST_RETRY_AFTER)
    try:
        return min(parsedate_to_datetime(header).timestamp() - now, LONGEST_RETRY_AFTER)
    except (ValueError, OverflowError):
        return 0.0


def sending_through(client: OriginClient) -> Send:
    async def send(request: Request, timeout: float) -> Reply:
        async with client.request(
            request.url,
            method=request.method,
            headers=request.headers,
            body=request.body or None,
            timeout=timeout,
        ) as response:
            body = await read_bounded(response.content, MAX_BODY_BYTES)
            if len(body) > MAX_BODY_BYTES:
                raise ProbeError(f"the answer is over {MAX_BODY_BYTES >> 20} MiB")
            names = ("Content-Type", "ETag", "Last-Modified", "Retry-After")
            values = (response.headers.get(name, "") for name in names)
            return Reply(response.status, body, *(v if v.isascii() else "" for v in values))

    return send
