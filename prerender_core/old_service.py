"""Asks the rendering service that a site is moving from, as its own middleware would."""

from typing import NamedTuple, Self
from urllib.parse import quote

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from prerender_core.clock import Clock
from prerender_core.freshness import Reading
from prerender_core.origin_client import OWN_NAME, open_session, read_bounded
from prerender_core.private_links import has_credential
from prerender_core.serving import is_private_link
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.old_service import OldServiceSettings
from prerender_core.sites import Location

# Our own service listener refuses a request with this header and our name in it.
SENDER_HEADER = "X-Prerender-Int-Type"

MAX_BODY_BYTES = 16 << 20
MOST_AT_ONCE = 64
FAILURES_BEFORE_PAUSE = 5
PAUSE_SECONDS = 10.0

_ABOUT_THE_PAGE = frozenset({200, 301, 302, 303, 307, 308, 404, 410})


class OldServiceError(Exception):
    """The old service gave no answer for a page. The message never holds its URL or token."""


class OldServiceReply(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes
    is_gzip: bool = False


class OldServiceClient:
    """Stops asking for a while after several requests in a row have had no answer at all."""

    def __init__(self, settings: LiveSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._asking = 0
        self._failures = 0
        self._failed_at = 0.0

    async def __aenter__(self) -> Self:
        self._session = open_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch(
        self, url: str, user_agent: str, device: str, *, keep_gzip: bool = False
    ) -> OldServiceReply:
        """Ask for a page. With `keep_gzip`, a body that comes compressed is left so."""
        is_recent = 0 <= self._clock.now() - self._failed_at < PAUSE_SECONDS
        if self._failures >= FAILURES_BEFORE_PAUSE and is_recent:
            raise OldServiceError("it has stopped answering")
        if self._asking >= MOST_AT_ONCE:
            raise OldServiceError(f"{MOST_AT_ONCE} requests are already waiting for it")
        self._asking += 1
        try:
            reply = await self._get(url, user_agent, device, keep_gzip)
        except (aiohttp.ClientError, TimeoutError) as error:
            self._failures, self._failed_at = self._failures + 1, self._clock.now()
            raise OldServiceError(f"it did not answer ({type(error).__name__})") from None
        finally:
            self._asking -= 1
        self._failures = 0
        if fault := _fault_in(reply):
            raise OldServiceError(fault)
        return reply

    async def _get(self, url: str, agent: str, device: str, keep_gzip: bool) -> OldServiceReply:
        settings = self._settings.current.old_service
        headers = {"User-Agent": agent, "Accept-Encoding": "gzip", SENDER_HEADER: OWN_NAME}
        if settings.token:
            headers["X-Prerender-Token"] = settings.token.get_secret_value()
        async with self._session.get(
            _address_of(url, device, settings),
            headers=headers,
            allow_redirects=False,
            auto_decompress=not keep_gzip,
            timeout=aiohttp.ClientTimeout(total=settings.timeout),
        ) as response:
            body = await read_bounded(response.content, MAX_BODY_BYTES)
            is_gzip = keep_gzip and response.headers.get("Content-Encoding", "").lower() == "gzip"
            return OldServiceReply(response.status, response.headers, body, is_gzip and bool(body))


def url_to_ask_for(location: Location, target: str, reading: Reading) -> str | None:
    """Return the URL of a request, or None for a private link, which it would render and keep."""
    if is_private_link(location, reading):
        return None
    if location.dropped_parameters and has_credential(target):
        return location.key
    return location.site.url.text + target.partition("#")[0]


def _address_of(url: str, device: str, settings: OldServiceSettings) -> URL:
    if settings.url is None:
        raise OldServiceError("old_service.url is no longer set")
    base = settings.url.get_secret_value().rstrip("/")
    if settings.protocol == "prerender":
        return URL(f"{base}/{url}", encoded=True)
    options = "?mobile=true" if device == "mobile" else ""
    base = base.removesuffix("/render")  # its middleware is given the address with this
    return URL(f"{base}/render/{quote(url, safe='')}{options}", encoded=True)


def _fault_in(reply: OldServiceReply) -> str:
    """Say why a reply is about the service rather than the page, and so must reach no crawler."""
    if reply.status in (401, 403):
        return f"it answered {reply.status}; check old_service.token"
    if reply.status not in _ABOUT_THE_PAGE or "X-Prerender-Reject-Reason" in reply.headers:
        return f"it refused the page with {reply.status}"
    if len(reply.body) > MAX_BODY_BYTES:
        return "its page is larger than 16 MB"
    return "its page is empty" if reply.status == 200 and not reply.body else ""
