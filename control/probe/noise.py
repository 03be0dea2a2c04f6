"""Which fields differ between back-to-back fetches.

Fetching every changed answer again would nearly double a pass on a busy night. So what a few
rechecks show of an endpoint stands for its other URLs, and spot checks keep that honest. This is
only a cache: after a restart a few rechecks rebuild it, and no baseline is rewritten for noise.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from protos.baseline_pb2 import Watch

VOTES_TO_SETTLE = 3
VOTES_KEPT = 5
SPOT_CHECK_EVERY = 100
MAX_ENDPOINTS = 4096

_SEGMENT_WITH_ID = re.compile(r"/[^/]*[\d-][^/]*|/[^/]+$")


class Endpoint:
    def __init__(self) -> None:
        self._votes: defaultdict[int, list[bool]] = defaultdict(list)
        self._restless: set[int] = set()
        self._steady: set[int] = set()
        self._at_rest: defaultdict[int, int] = defaultdict(int)
        self._uses = 0

    def noise_among(self, moved: set[int], vital: Collection[int]) -> set[int] | None:
        """None if it takes a recheck to say. Other pages' noise never excuses a `vital` field."""
        self._note_fields_at_rest(moved)
        if not moved:
            return set()
        self._uses += 1
        noise = (moved & self._restless).difference(vital)
        is_settled = moved - noise <= self._steady
        return noise if is_settled and self._uses % SPOT_CHECK_EVERY else None

    def note(self, moved: set[int], restless: set[int], weight: int) -> None:
        for number in moved:
            votes = self._votes[number]
            votes[:] = [*votes, *[number in restless] * weight][-VOTES_KEPT:]
            self._restless.discard(number)
            self._steady.discard(number)
            if sum(votes) >= VOTES_TO_SETTLE:
                self._restless.add(number)
            elif len(votes) >= VOTES_TO_SETTLE and not any(votes):
                self._steady.add(number)

    def _note_fields_at_rest(self, moved: set[int]) -> None:
        """A field that keeps matching its baseline was restless on some pages only."""
        for number in list(self._restless):
            self._at_rest[number] = 0 if number in moved else self._at_rest[number] + 1
            if self._at_rest[number] >= VOTES_KEPT:
                self._restless.remove(number)
                del self._votes[number], self._at_rest[number]


class NoiseMemory:
    def __init__(self) -> None:
        self._endpoint = lru_cache(MAX_ENDPOINTS)(lambda _: Endpoint())

    def of(self, route: str, watch: Watch, *, shared: bool) -> Endpoint:
        """URLs that differ only in their ids are one endpoint."""
        if shared:
            return self._endpoint(watch.id)
        return self._endpoint((route, _SEGMENT_WITH_ID.sub("/", watch.url.partition("?")[0])))
