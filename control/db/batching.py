"""Group commit: whatever arrives during one transaction shares the next."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context

from control.db.store import Store
from control.db.transaction import Transaction

type Waiting[Item, Value] = tuple[Item, asyncio.Future[Value]]


class Batcher[Item, Value]:
    """Commits items in batches. `work` takes a batch, and returns an outcome for each in order.

    Callers bound what waits here, by awaiting their outcomes or by holding a slot for each.
    """

    def __init__(
        self,
        store: Store,
        work: Callable[[Transaction, list[Item]], Sequence[Value]],
        most: int,
        *,
        only_reads: bool = False,
    ) -> None:
        self._run = store.read if only_reads else store.write
        self._work = work
        self._most = most
        self._waiting: list[Waiting[Item, Value]] = []
        self._committing: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Value]:
        outcome: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        if self._committing is None or self._committing.done():
            # A batch is shared, so it must not inherit the fence of whoever came first.
            self._committing = asyncio.create_task(self._commit_all(), context=Context())
        return outcome

    async def drain(self) -> None:
        if self._committing:
            await asyncio.wait([self._committing])

    async def _commit_all(self) -> None:
        while self._waiting:
            await self._let_it_fill()
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            await self._commit(batch)

    async def _let_it_fill(self) -> None:
        """Wait while each turn of the loop brings more.

        A writer that works beside a busy loop trades the interpreter with it at every row, which
        costs both of them more than taking turns does.
        """
        seen = 0
        while seen < len(self._waiting) < self._most:
            seen = len(self._waiting)
            await asyncio.sleep(0)

    async def _commit(self, batch: list[Waiting[Item, Value]]) -> None:
        try:
            outcomes = await self._run(self._work, [item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1:  # one bad item must not take its neighbours with it
                for single in batch:
                    await self._commit([single])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if not future.done():
                future.set_result(outcome)
