"""Calls that wait to hear how a URL's jobs end."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, KeysView
from contextlib import contextmanager
from typing import NamedTuple

from control.results.decision import Outcome
from control.schedule.claims import Grant


class Ending(NamedTuple):
    key: str
    token: int
    one_off: str | None
    """The device, if the job was a one-off."""
    outcome: Outcome
    reason: str


class Waiters:
    def __init__(self) -> None:
        self.on_ending: list[Callable[[Ending], None]] = []
        """Told of each job that ends on this control plane."""
        self._queues: defaultdict[str, list[asyncio.Queue[Ending]]] = defaultdict(list)

    @property
    def keys(self) -> KeysView[str]:
        return self._queues.keys()

    @contextmanager
    def watching(self, key: str) -> Iterator[asyncio.Queue[Ending]]:
        """How each job of one URL ends, from now on."""
        endings: asyncio.Queue[Ending] = asyncio.Queue()
        self._queues[key].append(endings)
        try:
            yield endings
        finally:
            self._queues[key].remove(endings)
            if not self._queues[key]:
                del self._queues[key]

    def announce(self, grant: Grant, outcome: Outcome, reason: str) -> None:
        one_off = grant.devices[0] if grant.one_off else None
        ending = Ending(grant.key, grant.token, one_off, outcome, reason)
        for listener in (self.hear, *self.on_ending):
            listener(ending)

    def hear(self, ending: Ending) -> None:
        for endings in self._queues.get(ending.key, ()):
            endings.put_nowait(ending)
