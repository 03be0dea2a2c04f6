"""Dial Redis: one server, a master that sentinels name, or a cluster."""

from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from prerender_core.settings.negative import RedisSettings

# A request stops waiting much sooner. Its command runs on, so that a connection that was merely
# slow to open is there for the next request.
_SOCKET_SECONDS = 2


def connect(settings: RedisSettings, closing: AsyncExitStack) -> Redis | RedisCluster:
    """A client that connects on first use, and that `closing` closes."""
    assert settings.url is not None
    url = urlsplit(settings.url.get_secret_value())
    host, port, database = url.hostname or "", url.port or 6379, int(url.path.strip("/") or 0)
    transport = _transport(settings, tls=url.scheme == "rediss")
    options: dict[str, Any] = transport | {
        "username": unquote(url.username or "") or None,
        "password": _reveal(settings.password) or unquote(url.password or "") or None,
    }
    client: Redis | RedisCluster
    if settings.cluster:
        client = RedisCluster(host, port, require_full_coverage=False, **options)
    elif settings.sentinels:
        sentinel = Sentinel(
            [(address.host, address.port) for address in settings.sentinels],
            sentinel_kwargs=transport | {"password": _reveal(settings.sentinel_password)},
        )
        closing.push_async_callback(sentinel.aclose)
        # Unlike a host's name, a master's is case-sensitive.
        master = url.netloc.rpartition("@")[2].partition(":")[0]
        client = sentinel.master_for(master, db=database, **options)
    else:
        client = Redis(host=host, port=port, db=database, **options)
    closing.push_async_callback(client.aclose)
    return client


def _transport(settings: RedisSettings, *, tls: bool) -> dict[str, Any]:
    options: dict[str, Any] = {
        "socket_timeout": _SOCKET_SECONDS,
        "socket_connect_timeout": _SOCKET_SECONDS,
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
    }
    if tls:
        files = {"ssl_ca_certs": settings.ca_file, "ssl_certfile": settings.cert_file}
        options |= {"ssl": True} | {name: str(file) for name, file in files.items() if file}
    return options


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
