import asyncio
from collections.abc import AsyncIterator

from control.results.findings import one_line
from control.rpc.guard import Context
from control.schedule.dispatcher import Dispatcher
from control.schedule.fleet import Renderer
from prerender_core.errors import BadRequestError
from prerender_core.settings.live import LiveSettings
from protos import render_pb2_grpc
from protos.render_pb2 import ControlMessage, Job, Jobs, RendererMessage, Welcome


class RenderServicer(render_pb2_grpc.RenderServicer):
    def __init__(self, dispatcher: Dispatcher, settings: LiveSettings) -> None:
        self._dispatcher = dispatcher
        self._settings = settings

    async def Work(
        self, request_iterator: AsyncIterator[RendererMessage], context: Context
    ) -> AsyncIterator[ControlMessage]:
        messages = aiter(request_iterator)
        first = await anext(messages, None)
        if first is None or not first.HasField("hello"):
            raise BadRequestError("the stream must open with a Hello")
        renderer = self._dispatcher.connect(one_line(first.hello.name, 100) or context.peer())
        listening = asyncio.create_task(self._listen(renderer, messages))
        try:
            yield ControlMessage(welcome=Welcome())
            while grants := await renderer.outbox.get():
                lease = self._settings.current.render.lease
                jobs = (
                    Job(token=it.token, url=it.key, devices=it.devices, lease_seconds=lease)
                    for it in grants
                )
                yield ControlMessage(jobs=Jobs(jobs=jobs))
        finally:
            listening.cancel()
            await asyncio.shield(self._dispatcher.disconnect(renderer))

    async def _listen(self, renderer: Renderer, messages: AsyncIterator[RendererMessage]) -> None:
        try:
            async for message in messages:
                receiving = self._dispatcher.receive(renderer, message)
                # Released jobs must get back to the schedule even if the stream ends meanwhile.
                await (asyncio.shield(receiving) if message.HasField("release") else receiving)
        finally:
            renderer.offered = 0
            renderer.outbox.put_nowait(None)
