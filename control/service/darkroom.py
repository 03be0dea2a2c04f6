"""Screenshots that wait for a renderer. Each has a caller waiting, so none is stored."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from prerender_core.errors import OperatorError
from protos.service_pb2 import Picture, Shot

MOST_WAITING = 32


class Darkroom:
    def __init__(self) -> None:
        self.cameras = 0
        self._waiting: asyncio.Queue[tuple[Shot, asyncio.Future[Picture]]] = asyncio.Queue()
        self._callers = 0

    async def take(self, shot: Shot) -> Picture:
        if not self.cameras:
            raise OperatorError("no renderer is connected; start one")
        if self._callers >= MOST_WAITING:
            raise OperatorError(f"{MOST_WAITING} screenshots are waiting already; try again later")
        picture = asyncio.Future[Picture]()
        self._waiting.put_nowait((shot, picture))
        self._callers += 1
        try:
            return await picture
        finally:
            self._callers -= 1

    async def shots_for(self, pictures: AsyncIterator[Picture]) -> AsyncGenerator[Shot]:
        """One renderer's work, for as long as it stays."""
        self.cameras += 1
        try:
            while True:
                shot, wanted = await self._waiting.get()
                if wanted.done():  # its caller has gone
                    continue
                picture = Picture(failure="the renderer went away")
                try:
                    yield shot
                    picture = await anext(pictures)
                except StopAsyncIteration:
                    return
                finally:
                    if not wanted.done():
                        wanted.set_result(picture)
        finally:
            self.cameras -= 1
