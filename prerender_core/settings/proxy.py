"""The proxy's listener."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Self

from pydantic import FilePath, PlainSerializer, PlainValidator, PositiveInt, model_validator

from prerender_core.settings.values import (
    Address,
    AddressSetting,
    Duration,
    Many,
    Period,
    Section,
    Size,
    seconds,
)

type Network = IPv4Network | IPv6Network


def parse_network(value: object) -> Network:
    try:
        return ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise ValueError(f"{value!r} is not an address or a range like 10.0.0.0/8") from None


NetworkSetting = Annotated[Network, PlainValidator(parse_network), PlainSerializer(str)]


class TlsSettings(Section):
    certificate: FilePath | None = None
    """A PEM certificate and its chain. With one, the listener speaks only TLS."""
    key: FilePath | None = None
    """Its private key, unless the certificate's file holds that too."""
    http2: bool = False
    """Offer HTTP/2 to clients."""

    @model_validator(mode="after")
    def _needs_a_certificate(self) -> Self:
        if (self.key or self.http2) and not self.certificate:
            raise ValueError("key and http2 need a certificate; set proxy.tls.certificate")
        return self


class LimitSettings(Section):
    head: Size = Size(64 << 10)
    """The largest request line and headers, together. A larger one gets 431."""
    url: Size = Size(16 << 10)
    """The longest request target. A longer one gets 414."""
    connections: PositiveInt = 10_000
    """The most client connections for each worker. One more gets 503."""
    connections_per_client: PositiveInt | None = None
    """The same, for one address that is not a trusted proxy."""


class TimeoutSettings(Section):
    request_head: Period = seconds("10s")
    """How long a client has to send a request's line and headers. Then it gets 408."""
    request_body: Period = seconds("60s")
    """How long an upload may stall, or crawl below 100 bytes a second. Then it gets 408."""
    keep_alive: Period = seconds("75s")
    """How long an idle client connection is kept. Make it longer than any balancer's."""
    send: Period = seconds("60s")
    """How long a client may read nothing of its answer."""
    connect: Period = seconds("5s")
    """How long the origin has to accept a connection. Then the client gets 504."""
    first_byte: Period = seconds("60s")
    """How long the origin has to start its answer. Then the client gets 504."""
    stream_idle: Period = seconds("10m")
    """How long a download, event stream or WebSocket may be silent."""
    drain: Duration = seconds("20s")
    """How long a stopping worker lets requests finish."""


class ProxySettings(Section):
    listen: AddressSetting = Address("127.0.0.1", 8080)
    """Where people and crawlers connect."""
    workers: PositiveInt = 1
    """How many processes share that port."""
    trusted_proxies: Many[NetworkSetting] = ()
    """The balancers and CDN ranges whose forwarding headers are believed."""
    addons: Many[FilePath] = ()
    """Your own mitmproxy addons. One with HTTP hooks turns the express lane off."""
    express_lane: bool = True
    """Whether plain GET and HEAD requests skip mitmproxy's HTTP layer."""
    tls: TlsSettings = TlsSettings()
    limits: LimitSettings = LimitSettings()
    timeouts: TimeoutSettings = TimeoutSettings()
