"""How every client reaches the control plane, and the limits that both ends agree on."""

import grpc

from prerender_core.settings.values import Address

MAX_MESSAGE_BYTES = 64 << 20
KEEPALIVE_MS = 10_000

SHARED_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
)
CLIENT_OPTIONS = (
    *SHARED_OPTIONS,
    ("grpc.enable_http_proxy", 0),
    # By default the wait grows to two minutes, long after a restarted control plane is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)

type Metadata = tuple[tuple[str, str], ...]


def open_channel(address: Address) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(str(address), options=CLIENT_OPTIONS)


def bearer(token: str) -> Metadata:
    """The metadata that every call carries."""
    return (("authorization", f"Bearer {token}"),)
