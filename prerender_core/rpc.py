"""How every client reaches the control plane, and the limits that both ends agree on."""

from pathlib import Path
from typing import cast

import grpc

from prerender_core.errors import OperatorError
from prerender_core.failover import Failover
from prerender_core.settings.services import TlsSettings
from prerender_core.settings.values import Address, Addresses

MAX_MESSAGE_BYTES = 64 << 20
# A frozen peer is dropped after the sum of these two.
KEEPALIVE_MS = 2000
PING_TIMEOUT_MS = 4000
# How a client describes itself in the record of changes. Only its token is proven.
CLIENT_HEADER = "prerender-client"

SHARED_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", PING_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
)
CLIENT_OPTIONS = (
    *SHARED_OPTIONS,
    ("grpc.enable_http_proxy", 0),
    # By default the wait grows to two minutes, long after a restarted control plane is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name, this is how long one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", PING_TIMEOUT_MS),
    # By default a name is looked up at most every 30 s, which hides a replaced control plane.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
)

type Metadata = tuple[tuple[str, str], ...]


def open_channel(target: Address | Addresses, tls: TlsSettings | None = None) -> grpc.aio.Channel:
    addresses = [target] if isinstance(target, Address) else target
    channels = [_open_one(address, tls) for address in addresses]
    return channels[0] if len(channels) == 1 else cast(grpc.aio.Channel, Failover(channels))


def _open_one(address: Address, tls: TlsSettings | None) -> grpc.aio.Channel:
    if tls is None:
        return grpc.aio.insecure_channel(str(address), options=CLIENT_OPTIONS)
    return grpc.aio.secure_channel(str(address), client_credentials(tls), client_options(tls))


def client_options(tls: TlsSettings | None) -> tuple[tuple[str, int | str], ...]:
    if tls and tls.server_name:
        return (*CLIENT_OPTIONS, ("grpc.ssl_target_name_override", tls.server_name))
    return CLIENT_OPTIONS


def client_credentials(tls: TlsSettings) -> grpc.ChannelCredentials:
    key_file = tls.client_key_file or tls.client_cert_file
    return grpc.ssl_channel_credentials(
        _read(tls.ca_file), _read(key_file), _read(tls.client_cert_file)
    )


def server_credentials(tls: TlsSettings) -> grpc.ServerCredentials:
    chain, key = _read(tls.cert_file), _read(tls.key_file or tls.cert_file)
    if chain is None or key is None:
        raise OperatorError("control.tls: the control plane needs a certificate; set cert_file")
    clients = _read(tls.client_ca_file)
    return grpc.ssl_server_credentials([(key, chain)], clients, clients is not None)


def _read(file: Path | None) -> bytes | None:
    try:
        return file.read_bytes() if file else None
    except OSError as error:
        raise OperatorError(f"cannot read {file}: {error.strerror}; check control.tls") from None


def bearer(token: str) -> Metadata:
    """The metadata that every call carries."""
    return (("authorization", f"Bearer {token}"),)
