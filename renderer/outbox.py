"""What a renderer has yet to say. Results that wait for the stream together share a message."""

import asyncio

from protos.render_pb2 import RendererMessage, Result

# Far below the limit on a message, and a larger one would save nothing more.
BATCH_BYTES = 1 << 20


class RendererOutbox:
    def __init__(self) -> None:
        self._messages: asyncio.Queue[RendererMessage | None] = asyncio.Queue()
        self._batch: RendererMessage | None = None
        """The last message, while it is one of results and has not been taken."""
        self._batch_bytes = 0

    def put(self, message: RendererMessage | None) -> None:
        """None ends the stream."""
        self._batch = None
        self._messages.put_nowait(message)

    def put_result(self, result: Result) -> None:
        size = result.ByteSize()
        if self._batch is None or self._batch_bytes + size > BATCH_BYTES:
            self._batch, self._batch_bytes = RendererMessage(), 0
            self._messages.put_nowait(self._batch)
        self._batch.results.results.append(result)
        self._batch_bytes += size

    async def get(self) -> RendererMessage | None:
        message = await self._messages.get()
        if message is self._batch:
            self._batch = None
        return message
