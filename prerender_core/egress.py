"""Which addresses a request may reach, and how it is sent there.

A render and a check use this alike. A first-party host is dialled at its upstream address, with its
secret headers. Any other host gets none of those, and must be public or in `renderer.allow_hosts`.
"""

import errno
import re
import socket
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NamedTuple, Self

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prerender_core.origin_client import first_party_request, open_session
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.rendering import AllowedHost
from prerender_core.settings.sites import Host
from prerender_core.sites import Sites

USER_AGENT_MARK = " Prerender (prerender-proxy)"

# A stranger's script can block the parser, and must give way well before the page's deadline.
_STRANGER_TIMEOUT = aiohttp.ClientTimeout(connect=4, sock_read=8)
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Azure's host agent, which has a public number but answers only from inside a machine.
_HOST_AGENT = ip_address("168.63.129.16")


class Dial(NamedTuple):
    session: aiohttp.ClientSession
    url: URL
    options: dict[str, Any]
    """Keyword arguments that suit both `request` and `ws_connect`."""


def first_party(sites: Sites, url: URL) -> Host | None:
    """Return the host that a URL names, by its public address or by its upstream's."""
    authority = url.host_port_subcomponent or ""
    hosts = (host for site in sites.all for host in (site, *site.hosts))
    return sites.first_party(authority) or next(
        (host for host in hosts if host.upstream.authority == authority), None
    )


class Upstreams:
    """A pool of connections to any host. It keeps no cookies, so requests cannot affect another."""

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
    return open_session(connector=connector, timeout=timeout, skip_auto_headers=("Content-Type",))


def may_dial(address: str, port: int, allowed: Iterable[AllowedHost]) -> bool:
    """Judge a resolved address. Call it as the address is dialled, since DNS may change."""
    ip = _unwrapped(ip_address(address))
    return _is_public(ip) or any(
        entry.port in (None, port) and not isinstance(entry.host, str) and ip in entry.host
        for entry in allowed
    )


def is_listed(host: str, port: int, allowed: Iterable[AllowedHost]) -> bool:
    """Whether the operator has vouched for a URL's host, wherever it resolves to."""
    return any(entry.port in (None, port) and _covers(entry, host) for entry in allowed)


def _covers(entry: AllowedHost, host: str) -> bool:
    if isinstance(entry.host, str):
        return host.endswith(entry.host[1:]) if entry.host[0] == "*" else host == entry.host
    try:
        return ip_address(host) in entry.host
    except ValueError:
        return False


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if it stands for one."""
    if isinstance(ip, IPv4Address):
        return ip
    if ip in _NAT64:
        return IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour or ip


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    if isinstance(ip, IPv6Address):
        return ip.is_global and ip in _GLOBAL_UNICAST
    return ip.is_global and not ip.is_multicast and ip != _HOST_AGENT


def matches(url: str, patterns: tuple[str, ...]) -> bool:
    """Whether the URL contains any of the patterns, in which `*` stands for any characters."""
    return any(_compiled(pattern).match(url) for pattern in patterns)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    # Atomic groups, so that a long URL cannot make the match backtrack.
    return re.compile("".join(f"(?>.*?{re.escape(part)})" for part in pattern.split("*")))
