"""Screenshots that wait for a renderer. Each has a caller waiting, so none is kept."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress

from control.db import cluster, dispatch
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.jobs import RATE_SLACK
from control.schedule.fleet import Fleet
from prerender_core.clock import Clock
from prerender_core.errors import OperatorError
from prerender_core.settings.values import MINUTE
from prerender_core.tasks import Tasks
from protos.service_pb2 import Picture, Shot

MOST_WAITING = 32
# How long a shot that was passed to another control plane is waited for.
RELAY_PATIENCE = 2 * MINUTE

# The caller may leave, or the rate be raised, during a long wait.
_LOOK_EVERY = 1.0
_POLL_EVERY = 0.2


class ScreenshotQueue:
    def __init__(self, store: Store, clock: Clock, fleet: Fleet) -> None:
        self.cameras = 0
        self._store = store
        self._clock = clock
        self._fleet = fleet
        self._waiting: asyncio.Queue[tuple[Shot, asyncio.Future[Picture]]] = asyncio.Queue()
        self._callers = 0

    async def take(self, shot: Shot) -> Picture:
        """Have a renderer take a picture: one of this control plane's, or else another's."""
        if not (self.cameras or any(other.renderers for other in self._fleet.elsewhere)):
            raise OperatorError("no renderer is connected; start one")
        if self._callers >= MOST_WAITING:
            raise OperatorError(f"{MOST_WAITING} screenshots are waiting already; try again later")
        self._callers += 1
        try:
            return await (self._take_here(shot) if self.cameras else self._take_elsewhere(shot))
        finally:
            self._callers -= 1

    async def serve_other_planes(self) -> None:
        """Take the shots of control planes that have no renderer, as cameras here come free."""
        async with Tasks() as taking:
            while True:
                is_free = len(taking) < self.cameras
                if is_free and (asked := await self._store.write(cluster.take_screenshot_request)):
                    taking.start(self._answer(*asked))
                else:
                    await asyncio.sleep(_POLL_EVERY)

    async def shots_for(self, pictures: AsyncIterator[Picture]) -> AsyncGenerator[Shot]:
        """Yield one renderer's shots for as long as it stays, taking a picture for each."""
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

    async def _take_here(self, shot: Shot) -> Picture:
        self._waiting.put_nowait((shot, picture := asyncio.Future[Picture]()))
        return await picture

    async def _take_elsewhere(self, shot: Shot) -> Picture:
        number = await self._store.write(cluster.ask_for_screenshot, shot, RELAY_PATIENCE)
        try:
            async with asyncio.timeout(RELAY_PATIENCE):
                while True:
                    await asyncio.sleep(_POLL_EVERY)
                    if picture := await self._store.read(cluster.screenshot_answer, number):
                        return picture
        except TimeoutError:
            return Picture(failure="no renderer of another control plane took it in time")
        finally:
            await asyncio.shield(self._store.write(cluster.forget_screenshot, number))

    async def _answer(self, number: int, shot: Shot) -> None:
        with suppress(TimeoutError):  # its caller has given up too
            picture = await asyncio.wait_for(self._take_here(shot), RELAY_PATIENCE)
            await self._store.write(cluster.answer_screenshot, number, picture)

    async def _await_turn(self, wanted: asyncio.Future[Picture]) -> None:
        while not wanted.done() and (wait := await self._store.write(_take_turn)):
            await self._clock.sleep(min(wait, _LOOK_EVERY))


def _take_turn(tx: Transaction) -> float:
    """Use up one render of `render.max_per_second`, or return how long to wait for that."""
    _, turn_at, last_token = dispatch.lock(tx)
    # A little ahead of the schedule, whose backlog would otherwise take every turn.
    if (wait := turn_at - RATE_SLACK - tx.now) > 0:
        return wait
    dispatch.advance(tx, max(turn_at, tx.now) + 1 / tx.settings.render.max_per_second, last_token)
    return 0.0
