"""Screenshots that wait for a renderer. Each has a caller waiting, so none is stored."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from control.schedule.claims import RATE_SLACK
from control.store import Store, Transaction
from prerender_core.errors import OperatorError
from protos.service_pb2 import Picture, Shot

MOST_WAITING = 32

# The caller may leave, or the rate be raised, during a long wait.
_LOOK_EVERY = 1.0


class Darkroom:
    def __init__(self, store: Store) -> None:
        self.cameras = 0
        self._store = store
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
                picture = Picture(failure="the renderer went away")
                try:
                    await self._await_turn(wanted)
                    if not wanted.done():  # or else its caller has gone
                        yield shot
                        picture = await anext(pictures)
                except StopAsyncIteration:
                    return
                finally:
                    if not wanted.done():
                        wanted.set_result(picture)
        finally:
            self.cameras -= 1

    async def _await_turn(self, wanted: asyncio.Future[Picture]) -> None:
        while not wanted.done() and (wait := await self._store.write(_take_turn)):
            await self._store.clock.sleep(min(wait, _LOOK_EVERY))


def _take_turn(tx: Transaction) -> float:
    """Use up one render of `render.max_per_second`, or return how long to wait for that."""
    turn_at: float = tx.db.value("SELECT next_grant_at FROM dispatch FOR UPDATE")
    # A little ahead of the schedule, whose backlog would otherwise take every turn.
    if (wait := turn_at - RATE_SLACK - tx.now) > 0:
        return wait
    next_at = max(turn_at, tx.now) + 1 / tx.settings.render.max_per_second
    tx.db.run("UPDATE dispatch SET next_grant_at = :at", at=next_at)
    return 0.0
