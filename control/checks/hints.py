"""Finds the pages that use a URL which people's traffic shows to have moved."""

from collections.abc import Iterable, Sequence

from control.db import baselines
from control.db.store import Store
from control.db.transaction import Transaction
from control.probe.comparison import expected
from prerender_core.clock import Clock
from prerender_core.freshness import is_within
from prerender_core.inputs.requests import ids_of_url
from prerender_core.settings.values import HOUR
from prerender_core.urls import etag_checksum
from protos.edge_pb2 import Hint

# A request that more pages share is left to the next pass, or to the crawlers that ask for them.
MOST_PAGES = 100
MAX_REMEMBERED = 50_000
FIRST_PAUSE = 1.0
PAUSE_GROWTH = 4


class HintedPages:
    """Pauses a URL for longer after each hint that finds no change, as a cart's never will."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._pauses: dict[int, tuple[float, float]] = {}
        """By URL, when its last hint was followed, and how long until another is."""

    async def find(self, hints: Iterable[Hint]) -> dict[str, int]:
        """Return the keys of the pages to check, each with the URL that suggests it."""
        now = self._clock.now()
        heeded = [hint for hint in hints if not self._is_paused(hint.url, now)]
        found = await self._store.read(_pages_behind, heeded)
        if len(self._pauses) >= MAX_REMEMBERED:
            self._pauses.clear()
        for url in set(found.values()):
            _, pause = self._pauses.get(url, (now, 0.0))
            self._pauses[url] = now, min(pause * PAUSE_GROWTH or FIRST_PAUSE, HOUR)
        return found

    def borne_out(self, url: int) -> None:
        self._pauses.pop(url, None)

    def _is_paused(self, url: int, now: float) -> bool:
        at, pause = self._pauses.get(url, (now, 0.0))
        return is_within(pause, at, now)


def _pages_behind(tx: Transaction, hints: Sequence[Hint]) -> dict[str, int]:
    found = {}
    for hint in hints:
        ids = ids_of_url(hint.url)
        for subject in baselines.subjects_making(tx, ids, MOST_PAGES):
            etags = {expected(made).etag for made in subject.baseline.inputs if made.id in ids}
            known = {etag_checksum(etag.encode()) for etag in etags if etag}
            if not hint.etag or (known and hint.etag not in known):
                found[subject.key] = hint.url
    return found
