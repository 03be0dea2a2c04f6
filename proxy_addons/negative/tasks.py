import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks:
    """Background work with an owner. It starts at once, so what need not wait costs no turn."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.Task(work, loop=asyncio.get_running_loop(), eager_start=True)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def wait(self, timeout: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()
