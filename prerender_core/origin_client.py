"""Requests of our own to a first-party host: sitemaps, probes and rechecks."""

import ssl
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import cache
from pathlib import Path
from typing import Self

import aiohttp
from yarl import URL

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import Site
from prerender_core.sites import ForeignUrlError

# Middleware at the origin looks for this word and this header, and then does not divert to us.
OWN_NAME = "prerender-proxy"
USER_AGENT = f"Mozilla/5.0 (compatible; Prerender; {OWN_NAME})"
LOOP_HEADER = "X-Prerender"

FETCH_ERRORS = (aiohttp.ClientError, TimeoutError, ForeignUrlError)

# The words by which an origin tells devices apart.
_DEVICE_WORDS = {"mobile": " Android Mobile", "tablet": " Android Tablet"}


def user_agent_for(device: str) -> str:
    return USER_AGENT + _DEVICE_WORDS.get(device, "")


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


class OriginClient:
    """Asks for public URLs, but dials each host's upstream, so nothing loops through the proxy."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), headers={"User-Agent": USER_AGENT}
        )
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
        ours = {name: value.get_secret_value() for name, value in host.headers.items()}
        ours["Host"] = host.url.authority
        ours["X-Forwarded-Proto"] = host.url.scheme
        if isinstance(host, Site):
            ours[LOOP_HEADER] = "1"
        taken = {name.lower() for name in ours}
        return self._session.request(
            method,
            URL(host.upstream.text + public.raw_path_qs, encoded=True),
            headers={k: v for k, v in (headers or {}).items() if k.lower() not in taken} | ours,
            data=body,
            allow_redirects=False,
            ssl=tls_context(host.ca_file) if host.upstream.scheme == "https" else True,
            server_hostname=host.upstream.address.host if host.upstream.scheme == "https" else None,
            timeout=aiohttp.ClientTimeout(total=timeout),
        )
