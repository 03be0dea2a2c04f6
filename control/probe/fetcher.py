"""Keeps each host's requests to its rate, and slows down for a host that is in trouble."""

import asyncio
import os
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prerender_core.clock import Clock
from prerender_core.egress import Upstreams
from prerender_core.inputs.answers import MAX_ANSWER_BYTES
from prerender_core.inputs.requests import PageRequest
from prerender_core.origin_client import USER_AGENT, read_bounded
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.values import HOUR, MINUTE

# How much unused rate may be saved up: enough to absorb a late timer, and no burst.
RATE_SLACK = 0.05
# A 429 asks us to slow down. A 5xx may have nothing to do with us, so the pass still ends.
SLOWEST_WHEN_THROTTLED = 1 / 32
SLOWEST_WHEN_FAILING = 1 / 4
# Requests in flight fail together, and count as one complaint.
COMPLAINT_GAP = 1.0
RECOVERY_PER_ANSWER = 1.05
LONGEST_RETRY_AFTER = HOUR
# Another company's host must not hold up a pass for longer than this.
LONGEST_FOREIGN_WAIT = MINUTE
# Urgent requests may run this far ahead of the rate, so that one page's can all go at once.
URGENT_BURST_SECONDS = 1.0
# While a pass waits, it gets a turn after this many of them.
URGENT_IN_A_ROW = 4
HOSTS_KEPT = 1024
PASSING_TROUBLE = (408, 429, 502, 503, 504)


class ProbeError(Exception):
    """The origin did not say whether the data has moved."""

    def __init__(self, reason: str, *, status: int = 0, is_passing: bool = False) -> None:
        super().__init__(reason)
        self.status = status
        self.is_passing = is_passing or status in PASSING_TROUBLE
        """The host is down or busy, which says nothing about the request."""


class NotAskedError(ProbeError):
    """An urgent request was not sent, because of its terms."""


class UrgentTerms(NamedTuple):
    """The terms of a check whose requests go ahead of a pass's."""

    max_wait: float = 1.0
    """A request that would have to wait longer than this for its turn is refused at once."""
    first_party_only: bool = True
    shared_for: float = 1.0
    """How old an answer may be that was fetched for another page."""


class ProbeReply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()
    """With names in lower case."""

    def header(self, name: str) -> str:
        return next((v for found, v in self.headers if found == name and v.isascii()), "")


type Send = Callable[[PageRequest, float], Awaitable[ProbeReply]]
"""Makes one request, within so many seconds."""


def host_of(url: str) -> str:
    return url.split("/", 3)[2]


def allowed_rate(settings: ProbeSettings, host: str) -> float:
    rates = settings.host_rates
    return rates.get(host) or rates.get(host.rpartition(":")[0]) or settings.rate_per_second


class _HostPace:
    """When the next request may go to one host."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.share = 1.0
        """Of the host's rate."""
        self.next_at = 0.0
        self.held_until = 0.0
        """By the host's Retry-After."""
        self.kept: deque[float] = deque()
        """The moments of the turns that urgent requests have left for a waiting pass."""
        self.urgent_in_a_row = 0
        self.seen_at = 0.0
        self.slowed_at = 0.0

    def wait_at(self, now: float) -> float:
        """Return how long a pass's request has to wait."""
        if (step := self.seen_at - now) > 0:  # the clock has been set back
            self.next_at, self.held_until = self.next_at - step, self.held_until - step
            self.slowed_at = 0.0
            self.kept.clear()
        self.seen_at = now
        return max(self.kept[0] if self.kept else self.next_at, self.held_until) - now

    def take_turn(self, gap: float) -> None:
        self.urgent_in_a_row = 0
        if self.kept:
            self.kept.popleft()
        else:
            self.next_at = max(self.next_at, self.seen_at - RATE_SLACK) + gap

    def reserve(self, gap: float, now: float, max_wait: float) -> float | None:
        """Take a turn for an urgent request and return its wait, unless that is too long."""
        self.wait_at(now)
        at = max(now, self.next_at - URGENT_BURST_SECONDS, self.held_until)
        if at - now > max_wait:
            return None
        self.next_at = max(self.next_at, now - RATE_SLACK) + gap
        self.urgent_in_a_row += self.turn.locked()
        if self.urgent_in_a_row >= URGENT_IN_A_ROW:
            self.kept.append(at)
            self.next_at, self.urgent_in_a_row = self.next_at + gap, 0
        return at - now

    def heed(self, reply: ProbeReply, now: float) -> None:
        if reply.status != 429 and reply.status < 500:
            self.share = min(1.0, self.share * RECOVERY_PER_ANSWER)
            return
        self.slow_down(SLOWEST_WHEN_THROTTLED if reply.status == 429 else SLOWEST_WHEN_FAILING, now)
        if header := reply.header("retry-after"):
            self.held_until = max(self.held_until, now + retry_after(header, now))
            self.next_at = max(self.next_at, self.held_until)

    def slow_down(self, slowest: float, now: float) -> None:
        if now - self.slowed_at >= COMPLAINT_GAP:
            self.slowed_at, self.share = now, min(self.share, max(slowest, self.share / 2))


class Fetcher:
    def __init__(self, send: Send, settings: LiveSettings, clock: Clock) -> None:
        self._send = send
        self._settings = settings
        self._clock = clock
        self._pace_of = lru_cache(HOSTS_KEPT)(lambda _: _HostPace())
        self.sent: Counter[str] = Counter()
        """By host, since `take_counts`."""

    @property
    def rate(self) -> float:
        """The rate that the slowest of the sites is being asked at."""
        settings = self._settings.current
        rates = (self.rate_of(site.url.authority) for site in settings.served.all)
        return min(rates, default=settings.probe.rate_per_second)

    def rate_of(self, host: str) -> float:
        return allowed_rate(self._settings.current.probe, host) * self._pace_of(host).share

    def take_counts(self) -> Counter[str]:
        """Return how many requests each host has been sent since the last call."""
        sent, self.sent = self.sent, Counter()
        return sent

    async def fetch(self, request: PageRequest, urgent: UrgentTerms | None = None) -> ProbeReply:
        """Make a request in its turn. A pass's that the host puts off is made once more."""
        reply = await self._fetch(request, urgent)
        is_put_off = reply.status == 429 or (reply.status == 503 and reply.header("retry-after"))
        return await self._fetch(request, None) if is_put_off and not urgent else reply

    async def _fetch(self, request: PageRequest, urgent: UrgentTerms | None) -> ProbeReply:
        host, clock = host_of(request.url), self._clock
        pace = self._pace_of(host)
        if urgent:
            await self._go_ahead(host, pace, urgent)
        else:
            if pace.turn.locked() or pace.wait_at(clock.now()) > 0:
                await self._wait_for_turn(host, pace)
            pace.take_turn(1 / self.rate_of(host))
        self.sent[host] += 1
        try:
            reply = await self._send(request, self._settings.current.probe.timeout)
        except TimeoutError:
            pace.slow_down(SLOWEST_WHEN_FAILING, clock.now())
            raise ProbeError("the origin did not answer in time", is_passing=True) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ProbeError(f"the request failed: {_in_words(error)}", is_passing=True) from None
        pace.heed(reply, clock.now())
        return reply

    async def _go_ahead(self, host: str, pace: _HostPace, urgent: UrgentTerms) -> None:
        if urgent.first_party_only and not self._settings.current.served.first_party(host):
            raise NotAskedError(f"{host} is not first-party, so only passes ask it")
        wait = pace.reserve(1 / self.rate_of(host), self._clock.now(), urgent.max_wait)
        if wait is None:
            raise NotAskedError(f"the rate of requests to {host} is spent")
        if wait:
            await self._clock.sleep(wait)

    async def _wait_for_turn(self, host: str, pace: _HostPace) -> None:
        is_ours = self._settings.current.served.first_party(host)
        async with pace.turn:
            while (wait := pace.wait_at(self._clock.now())) > 0:
                if wait > LONGEST_FOREIGN_WAIT + 1 / self.rate_of(host) and not is_ours:
                    raise ProbeError(f"{host} has asked us to wait", is_passing=True)
                await self._clock.sleep(wait)


def _in_words(error: Exception) -> str:
    """Name an error without its message, which may quote the request's secret headers."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "the origin's TLS handshake or certificate was refused"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the origin's name does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError) and "allow_hosts" in str(error.os_error):
        return "its address is private; add it to renderer.allow_hosts"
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


def sending_through(upstreams: Upstreams) -> Send:
    """Send requests as a render does, so that other hosts get none of our secrets."""

    async def send(request: PageRequest, timeout: float) -> ProbeReply:
        headers = CIMultiDict({"user-agent": USER_AGENT} | request.headers)
        dial = upstreams.dial(URL(request.url, encoded=True), headers)
        options: dict[str, Any] = dial.options | {
            "allow_redirects": False,
            "data": request.body or None,
        }
        async with (
            asyncio.timeout(timeout),
            dial.session.request(request.method, dial.url, **options) as response,
        ):
            body = await read_bounded(response.content, MAX_ANSWER_BYTES)
            if len(body) > MAX_ANSWER_BYTES:
                raise ProbeError(f"the answer is over {MAX_ANSWER_BYTES >> 20} MiB")
            names = tuple((name.lower(), value) for name, value in response.headers.items())
            return ProbeReply(response.status, body, names)

    return send
