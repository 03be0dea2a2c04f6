"""Requests of our own to a first-party host: sitemaps, probes and rechecks."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import cache
from pathlib import Path
from typing import Any, Self

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import Host, Site
from prerender_core.sites import ForeignUrlError

# Middleware at the origin looks for this word and this header, and then does not divert to us.
OWN_NAME = "prerender-proxy"
USER_AGENT = f"Mozilla/5.0 (compatible; Prerender; {OWN_NAME})"
LOOP_HEADER = "X-Prerender"

MAX_RESPONSE_HEAD = 256 << 10
# aiohttp has no limit for a head as a whole, so this one keeps the total in bounds.
_MAX_RESPONSE_FIELDS = 2048

FETCH_ERRORS = (aiohttp.ClientError, TimeoutError, ForeignUrlError)

# The words by which an origin tells devices apart.
_DEVICE_WORDS = {"mobile": " Android Mobile", "tablet": " Android Tablet"}


def user_agent_for(device: str) -> str:
    return USER_AGENT + _DEVICE_WORDS.get(device, "")


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        # Python 3.13 demands extensions that private authorities often lack, and curl does not.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def open_session(**options: Any) -> aiohttp.ClientSession:
    """Open a session that keeps no cookies, and reads any response head that the proxy would."""
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(),
        max_line_size=MAX_RESPONSE_HEAD,
        max_field_size=MAX_RESPONSE_HEAD,
        max_headers=_MAX_RESPONSE_FIELDS,
        **options,
    )


def first_party_request(
    host: Host, url: URL, headers: Mapping[str, str]
) -> tuple[URL, dict[str, Any]]:
    """Return the upstream URL for a host's public URL, and aiohttp's options for sending to it.

    The options hold `headers`, with the host's secret headers and our loop mark on top.
    """
    sent = CIMultiDict(headers)
    sent.update({name: value.get_secret_value() for name, value in host.headers.items()})
    sent.update({"Host": host.url.authority, "X-Forwarded-Proto": host.url.scheme})
    if isinstance(host, Site):
        sent[LOOP_HEADER] = "1"
    options: dict[str, Any] = {"headers": sent}
    if host.upstream.scheme == "https":
        options |= {"ssl": tls_context(host.ca_file), "server_hostname": host.server_name}
    return URL(host.upstream.text + url.raw_path_qs, encoded=True), options


async def read_bounded(stream: aiohttp.StreamReader, limit: int) -> bytes:
    """Read a body, but stop one byte past `limit`, so a result longer than that was cut short."""
    try:
        return await stream.readexactly(limit + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial


class OriginClient:
    """Asks for public URLs, but dials each host's upstream, so nothing loops through the proxy."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings

    async def __aenter__(self) -> Self:
        self._session = open_session(headers={"User-Agent": USER_AGENT})
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def request(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 30,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """Send an already escaped URL. A redirect is returned, never followed."""
        public = URL(url, encoded=True)
        host = self._settings.current.served.first_party(public.raw_authority)
        if host is None:
            raise ForeignUrlError(f"{public.raw_authority} is not a first-party host")
        upstream, options = first_party_request(host, public, headers or {})
        return self._session.request(
            method,
            upstream,
            data=body,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=timeout),
            **options,
        )
