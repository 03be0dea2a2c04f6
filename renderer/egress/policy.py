"""Which addresses a page may reach, besides first-party hosts."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from prerender_core.settings.rendering import AllowedHost

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Azure's host agent, which has a public number but answers only from inside a machine.
_HOST_AGENT = ip_address("168.63.129.16")


def may_dial(address: str, port: int, allowed: Iterable[AllowedHost]) -> bool:
    """Asked of each resolved address as it is dialled, so a name cannot change its answer."""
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
