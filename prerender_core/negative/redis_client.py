"""Talk to Redis: one server, a master that sentinels name, or a cluster."""

import asyncio
import ssl
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from prerender_core.settings.negative import RedisSettings
from prerender_core.tasks import Tasks

type Command = tuple[str | bytes | float, ...]

# A request stops waiting much sooner. Its command runs on, so that a connection that was merely
# slow to open is there for the next request.
_SOCKET_SECONDS = 2


class RedisClient:
    """Sends whatever commands are waiting as one pipeline, and connects on first use.

    A burst of requests then costs a round trip or two, not a new connection each.
    """

    def __init__(self, settings: RedisSettings) -> None:
        self._closing = AsyncExitStack()
        self._redis = _connect(settings, self._closing)
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._is_sending = False
        self._tasks = Tasks()

    def send(self, *command: str | bytes | float) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((command, reply))
        if not self._is_sending:
            self._is_sending = True
            self._tasks.start(self._keep_sending())
        return reply

    async def run(self, script: str, keys: list[str], *arguments: str | bytes | float) -> Any:
        return await self.send("EVAL", script, len(keys), *keys, *arguments)

    async def unlink(self, keys: list[str]) -> None:
        if isinstance(self._redis, RedisCluster):
            # The keys of one command must share a slot.
            await asyncio.gather(*(self.send("UNLINK", key) for key in keys))
        else:
            await self.send("UNLINK", *keys)

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._closing.aclose()

    async def _keep_sending(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            results = await self._execute([command for command, _ in batch])
            for (_, reply), result in zip(batch, results, strict=True):
                if not reply.cancelled():
                    settle = (
                        reply.set_exception if isinstance(result, Exception) else reply.set_result
                    )
                    settle(result)
        self._is_sending = False

    async def _execute(self, commands: list[Command]) -> list[Any]:
        try:
            pipeline = self._redis.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            results = await pipeline.execute(raise_on_error=False)
            if isinstance(self._redis, Redis) and any(map(_says_read_only, results)):
                # After a managed Redis fails over, its name leads to another server than ours.
                await self._redis.connection_pool.disconnect()
            return results
        except Exception as error:  # the driver's errors have no common base
            return [error] * len(commands)


def _says_read_only(result: object) -> bool:
    # Before Redis 7, a script's error has no class of its own.
    return isinstance(result, Exception) and "read only replica" in str(result)


def _connect(settings: RedisSettings, closing: AsyncExitStack) -> Redis | RedisCluster:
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
        if settings.ca_file:  # for the reason given in origin_client.tls_context
            options["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]
    return options


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
