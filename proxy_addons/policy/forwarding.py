"""The headers that change between the client and the origin."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, collapse_addresses
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from prerender_core.settings.proxy import Network
from prerender_core.settings.sites import Site
from prerender_core.tokens import sign, token_for
from proxy_addons.policy.messages import Headers, Request, Sender, tokens, without

_HOP_BY_HOP = frozenset(b"connection keep-alive proxy-connection te upgrade".split())
_REWRITTEN = _HOP_BY_HOP | {b"host", b"x-forwarded-for", b"proxy-authorization", b"http2-settings"}
_CLAIMS = frozenset(
    b"""
    forwarded x-real-ip x-forwarded-host x-forwarded-port x-forwarded-prefix x-forwarded-proto
    x-forwarded-protocol x-forwarded-scheme x-forwarded-server x-forwarded-ssl
    """.split()
)
# CGI-style servers read an underscore as a dash.
_UNTRUSTED = _REWRITTEN | _CLAIMS | {n.replace(b"-", b"_") for n in {*_CLAIMS, b"x-forwarded-for"}}
# Naming one of these in Connection must not change where a message ends.
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
# An alternative service would be the origin's own, and would lead clients around us.
_NOT_RELAYED = _HOP_BY_HOP | {b"alt-svc"}
_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class TrustedProxies:
    """Works on packed addresses, since the ipaddress module would take a tenth of a request."""

    def __init__(self, networks: Sequence[Network]) -> None:
        # For each length of address, where the ranges begin and end, in order.
        self._edges: dict[int, list[bytes]] = {4: [], 16: []}
        ipv4 = collapse_addresses(it for it in networks if isinstance(it, IPv4Network))
        ipv6 = collapse_addresses(it for it in networks if isinstance(it, IPv6Network))
        ranges: list[Network] = [*ipv4, *ipv6]
        for network in ranges:
            first, last = network[0].packed, network[-1].packed
            self._edges[len(first)] += first, last + b"\0"  # which sorts just after it
        self.includes = lru_cache(4096)(self._includes)

    def client_of(self, sender: Sender) -> str:
        """Return the nearest address in X-Forwarded-For that is not a trusted proxy."""
        client = sender.peer
        if self.includes(client):
            for hop in reversed(sender.fields.get(b"x-forwarded-for", b"").split(b",")):
                text = hop.strip()[:64].decode("latin-1")
                if not (address := _packed(_without_port(text) if ":" in text else text)):
                    break
                client = inet_ntop(AF_INET if len(address) == 4 else AF_INET6, address)
                if not bisect_right(self._edges[len(address)], address) % 2:
                    break
        return client

    def _includes(self, text: str) -> bool:
        address = _packed(text)
        return bool(address and bisect_right(self._edges[len(address)], address) % 2)


def loop_mark(site: Site, token: str) -> bytes:
    """Name this installation in CDN-Loop (RFC 8586), the same on each of its workers and nodes.

    The origin is part of it, so two installations in a chain differ even if they share a token.
    """
    return b"prerender-" + sign(token_for("proxy", token), site.origin.text)[:16].encode()


def to_origin(request: Request, site: Site) -> Headers:
    """Return the headers to send to the origin in place of the client's."""
    sender, trusted = request.sender, request.sender.is_trusted
    fields, chain = sender.fields, sender.peer.encode()
    host = fields[b"host"] if sender.keeps_host else site.origin.authority.encode()
    dropped = _REWRITTEN if trusted else _UNTRUSTED
    if connection := fields.get(b"connection"):
        dropped = _with_named(dropped, connection)
    headers = [(b"Host", host), *without(sender.headers, dropped)]
    if trusted and fields.get(b"x-forwarded-for"):
        chain = fields[b"x-forwarded-for"] + b", " + chain
    headers += (b"X-Forwarded-For", chain), (b"CDN-Loop", sender.loop_marks[site.url.text])
    if not (trusted and b"x-forwarded-proto" in fields):
        headers.append((b"X-Forwarded-Proto", b"https" if sender.secure else b"http"))
    if not (trusted and b"x-forwarded-host" in fields):
        headers.append((b"X-Forwarded-Host", fields.get(b"host", host)))
    if connection and b"upgrade" in tokens(connection) and _asks_for_websocket(request):
        headers += _WEBSOCKET
    return headers


def trailers_to_origin(trailers: Headers) -> Headers:
    """Drop forwarding and framing trailers, which some servers would merge into the headers."""
    return without(trailers, _UNTRUSTED | _FRAMING)


def to_client(status: int, headers: Headers) -> Headers:
    """Return the headers to send to the client in place of the origin's."""
    kept, dropped = [], _NOT_RELAYED
    for header in headers:
        name = header[0].lower()
        if name not in _NOT_RELAYED:
            kept.append(header)
        elif name == b"connection" and header[1] != b"keep-alive":
            dropped = _with_named(dropped, header[1])
    if dropped is not _NOT_RELAYED:
        kept = without(kept, dropped)
    return kept + _WEBSOCKET if status == 101 else kept


def _packed(text: str) -> bytes:
    """Return an address as 4 or 16 bytes, or no bytes if the text is not an address."""
    try:
        if ":" not in text:
            return inet_pton(AF_INET, text)
        return inet_pton(AF_INET6, text.partition("%")[0]).removeprefix(_IPV4_MAPPED)
    except (OSError, ValueError):
        return b""


def _without_port(hop: str) -> str:
    """Strip the port that some balancers, Azure's among them, write after an address."""
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop


def _asks_for_websocket(request: Request) -> bool:
    return request.method == "GET" and b"websocket" in tokens(request.fields.get(b"upgrade", b""))


def _with_named(dropped: frozenset[bytes], connection: bytes) -> frozenset[bytes]:
    if connection.lower() in (b"keep-alive", b"close"):
        return dropped
    return dropped | (set(tokens(connection)) - _FRAMING)
