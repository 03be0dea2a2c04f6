import asyncio
import time
from collections.abc import Callable

_STEP_SECONDS = 0.005


class Patience:
    """A timer that stands still while this process is too busy to notice an answer.

    A burst of requests can hold the event loop for longer than a store is given. By the clock, all
    of them would then give up on answers that are already there, and go to the origin.
    """

    def __init__(self, seconds: float, on_end: Callable[[], None]) -> None:
        self._left = seconds
        self._on_end = on_end
        self._step()

    def cancel(self) -> None:
        self._timer.cancel()

    def _step(self) -> None:
        step, loop = min(self._left, _STEP_SECONDS), asyncio.get_running_loop()
        self._timer = loop.call_later(step, self._stepped, time.monotonic())

    def _stepped(self, began: float) -> None:
        took = time.monotonic() - began
        self._left -= took if took < 2 * _STEP_SECONDS else _STEP_SECONDS
        if self._left > 0:
            self._step()
        else:
            self._on_end()
