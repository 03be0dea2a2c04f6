"""Which fields differ between back-to-back fetches.

Fetching every changed answer again would nearly double a pass on a busy night. So what a few
rechecks show of an endpoint stands for its other URLs, and spot checks keep that honest. This is
only a cache: after a restart a few rechecks rebuild it, and no baseline is rewritten for noise.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from control.db.baselines import Subject
from prerender_core.settings.values import MINUTE
from protos.baseline_pb2 import Watch

VOTES_TO_SETTLE = 3
VOTES_KEPT = 5
# A recheck waits a second and holds the cursor back, so a fast pass must not make many.
SPOT_CHECK_EVERY = 100
SPOT_CHECK_GAP = MINUTE
MAX_ENDPOINTS = 4096

# The segments and query values that hold no digit.
_WORDS = re.compile(r"[/?&=]([^/?&=\d]++)(?!\d)")


class Endpoint:
    def __init__(self) -> None:
        self._votes: defaultdict[int, list[bool]] = defaultdict(list)
        self._restless: set[int] = set()
        self._steady: set[int] = set()
        self._at_rest: dict[int, int] = {}
        self._unchecked = 0
        self._checked_at = 0.0

    def noise_among(self, moved: set[int], vital: Collection[int], now: float) -> set[int] | None:
        """None if it takes a recheck to say. Other pages' noise never excuses a `vital` field."""
        self._note_fields_at_rest(moved)
        if not moved:
            return set()
        self._unchecked += 1
        is_due = self._unchecked > SPOT_CHECK_EVERY and now >= self._checked_at + SPOT_CHECK_GAP
        noise = (moved & self._restless).difference(vital)
        if moved - noise <= self._steady and not is_due:
            return noise
        self._unchecked, self._checked_at = 0, now
        return None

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
        if not self._at_rest and self._restless <= moved:
            return
        for number in list(self._restless):
            times = self._at_rest.pop(number, 0) + 1
            if number not in moved and times < VOTES_KEPT:
                self._at_rest[number] = times
            elif number not in moved:
                self._restless.remove(number)
                del self._votes[number]


class NoiseMemory:
    def __init__(self) -> None:
        self._endpoint = lru_cache(MAX_ENDPOINTS)(lambda _: Endpoint())

    def of(self, subject: Subject, watch: Watch, *, shared: bool) -> Endpoint:
        """URLs that differ only in ids, or in words of their pages' URLs, are one endpoint."""
        if shared:
            return self._endpoint(watch.id)
        words = [word for word in _WORDS.findall(watch.url) if word not in subject.key]
        return self._endpoint((subject.route, *words))
