import asyncio
import resource
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Self

import structlog

from prerender_core.listening import BACKLOG
from prerender_core.settings.schema import Settings
from proxy_addons.network import wire
from proxy_addons.network.certificate import Certificate
from proxy_addons.network.client import ClientSocket
from proxy_addons.network.origins import OriginPool
from proxy_addons.network.outbox import Outbox
from proxy_addons.policy.messages import Refusal
from proxy_addons.policy.policy import Policy

# Deadlines are plain numbers that are checked this often. A timer for each would cost more than
# a cached answer does.
TICK = 0.1
_SLICE = 0.001
_CERTIFICATE_EVERY = 1.0
# Closing an idle connection at once would race with its next request. This gives that request
# time to arrive, and its answer tells the client to reconnect.
DRAIN_GRACE = 1.0

log = structlog.get_logger()


class Listener:
    """Leaving it drains: nothing more is accepted, and requests in flight finish."""

    def __init__(
        self, policy: Policy, port: socket.socket, protocol: Callable[["Listener"], ClientSocket]
    ) -> None:
        self.settings = policy.settings
        self.origins = OriginPool(policy.settings)
        self.outbox = Outbox()
        self.is_draining = False
        self._follow(policy.settings.current)
        policy.settings.on_change(self._follow)
        self._policy = policy
        self._port = port
        self._protocol = protocol
        self._clients: set[ClientSocket] = set()
        self._by_peer: Counter[str] = Counter()
        has_tls = policy.settings.current.proxy.tls.certificate is not None
        self._certificate = Certificate(policy.settings) if has_tls else None

    async def __aenter__(self) -> Self:
        _allow_open_files()
        handshake = self.settings.current.proxy.timeouts.request_head
        self._server = await asyncio.get_running_loop().create_server(
            lambda: self._protocol(self),
            sock=self._port,
            backlog=BACKLOG,
            ssl=self._certificate.context if self._certificate else None,
            ssl_handshake_timeout=handshake if self._certificate else None,
        )
        self._ticking = asyncio.create_task(self._keep_time())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.is_draining = True
        for client in list(self._clients):
            client.proceed()
        gives_up_at = monotonic() + self.settings.current.proxy.timeouts.drain
        # A connection that was accepted is not ours to count until its handshake is done.
        await asyncio.sleep(DRAIN_GRACE if self._certificate else 0.01)
        while self._clients and monotonic() < gives_up_at:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if self._clients:
            log.warning("drain_timed_out", connections=len(self._clients))
        for client in list(self._clients):
            client.transport.abort()
        self._ticking.cancel()
        self.origins.close()
        await asyncio.sleep(0)

    def admit(self, client: ClientSocket) -> bool:
        limits = self.settings.current.proxy.limits
        self._clients.add(client)
        self._by_peer[client.peer] += 1
        if len(self._clients) > limits.connections:
            reason = "connections"
        elif self._by_peer[client.peer] > (limits.connections_per_client or limits.connections):
            if self._policy.proxies.includes(client.peer):
                return True
            reason = "connections_per_client"
        else:
            return True
        client.write(wire.whole_answer(self._policy.refuse(client.peer, Refusal(503, reason))))
        client.close()
        return False

    def forget(self, client: ClientSocket) -> None:
        if client in self._clients:
            self._clients.remove(client)
            self._by_peer[client.peer] -= 1
            if not self._by_peer[client.peer]:
                del self._by_peer[client.peer]

    def _follow(self, settings: Settings) -> None:
        self.keep_alive = settings.proxy.timeouts.keep_alive  # read after every request

    async def _keep_time(self) -> None:
        refreshed_at = monotonic()
        while True:
            await asyncio.sleep(TICK)
            now = monotonic()
            self.origins.tick(now)
            if self._certificate and now - refreshed_at >= _CERTIFICATE_EVERY:
                self._certificate.refresh()
                refreshed_at = now
            for client in list(self._clients):
                self._tick(client, now)
                if monotonic() - now > _SLICE:
                    await asyncio.sleep(0)
                    now = monotonic()

    def _tick(self, client: ClientSocket, now: float) -> None:
        try:
            for call in list(client.calls):
                call.tick(now)
            client.tick(now)
        except Exception:  # every other connection's deadlines depend on this loop
            log.exception("connection_crashed")
            client.transport.abort()


def _allow_open_files() -> None:
    """The usual soft limit, 1,024, is far below the limit on connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
