"""Where a page's request really goes, and what is added to it."""

import errno
import socket
from typing import Any, NamedTuple, Self

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prerender_core.origin_client import first_party_request
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.sites import Host
from prerender_core.sites import Sites
from renderer.egress.headers import USER_AGENT_MARK
from renderer.egress.policy import is_listed, may_dial

# A stranger's script can block the parser, and must give way well before the page's deadline.
_STRANGER_TIMEOUT = aiohttp.ClientTimeout(connect=4, sock_read=8)
_MAX_HEADER_BYTES = 64 << 10


class Dial(NamedTuple):
    session: aiohttp.ClientSession
    url: URL
    options: dict[str, Any]
    """Keyword arguments that suit both `request` and `ws_connect`."""


def first_party(sites: Sites, url: URL) -> Host | None:
    """The host that a URL names, by its public address or by its upstream's."""
    authority = url.host_port_subcomponent or ""
    hosts = (host for site in sites.all for host in (site, *site.hosts))
    return sites.first_party(authority) or next(
        (host for host in hosts if host.upstream.authority == authority), None
    )


class Upstreams:
    """Connections shared by every tab. They carry no state: cookies live in the browser."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings

    async def __aenter__(self) -> Self:
        self._trusted = _session(aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout())
        checking = aiohttp.TCPConnector(limit=0, socket_factory=self._checked_socket)
        self._checked = _session(checking, _STRANGER_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._trusted.close()
        await self._checked.close()

    def dial(self, url: URL, headers: CIMultiDict[str]) -> Dial:
        settings = self._settings.current
        host = first_party(settings.served, url)
        if host:
            return Dial(self._trusted, *first_party_request(host, url, headers))
        headers = headers.copy()
        if agent := headers.get("User-Agent"):
            headers["User-Agent"] = agent.removesuffix(USER_AGENT_MARK)
        listed = is_listed(url.raw_host or "", url.port or 0, settings.renderer.allow_hosts)
        return Dial(self._trusted if listed else self._checked, url, {"headers": headers})

    def _checked_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (address, port, *_) = info
        if not may_dial(address, port, self._settings.current.renderer.allow_hosts):
            raise PermissionError(
                errno.EACCES, f"{address} is a private address; add it to renderer.allow_hosts"
            )
        return socket.socket(family, kind, protocol)


def _session(
    connector: aiohttp.TCPConnector, timeout: aiohttp.ClientTimeout
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=timeout,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Content-Type",),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )
