"""Several gRPC channels that act as one.

gRPC can do this itself only for the addresses behind one name, or for a list of IP addresses.
"""

import itertools
import random
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, Self

import grpc
from grpc import ChannelConnectivity

# Processes start at different places, which spreads them. Within one, each new channel starts at
# the next address, so that a client that reconnects does not try a dead one twice.
_turns = itertools.count(random.randrange(1 << 16))

_PREFERENCE = {
    ChannelConnectivity.READY: 0,
    ChannelConnectivity.IDLE: 1,
    ChannelConnectivity.CONNECTING: 1,
    ChannelConnectivity.TRANSIENT_FAILURE: 2,
    ChannelConnectivity.SHUTDOWN: 2,
}


class Failover:
    """Each call goes to the first channel that is connected. One that fails is not repeated."""

    def __init__(self, channels: Sequence[grpc.aio.Channel]) -> None:
        first = next(_turns) % len(channels)
        self._channels = [*channels[first:], *channels[:first]]
        self._best()  # starts connecting them all

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    def _best(self) -> grpc.aio.Channel:
        return min(self._channels, key=lambda it: _PREFERENCE[it.get_state(try_to_connect=True)])

    def _method(self, shape: str, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        on = {channel: getattr(channel, shape)(*args, **kwargs) for channel in self._channels}
        return lambda *args, **kwargs: on[self._best()](*args, **kwargs)

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_stream = partialmethod(_method, "stream_stream")
