"""Tells polling, which never ends, from a chain of requests, which does."""

import re
from dataclasses import dataclass

# Requests that start this far apart are separate rounds, and so many rounds are polling.
ROUND_SECONDS = 0.05
POLLING_ROUNDS = 4
# A number that changes may be a cursor, or the next page of a list. A list gets this long.
COUNTING_SECONDS = 4.0

# What defeats caches: a parameter named for it, a timestamp, or a random fraction.
_NONCE = re.compile(r"(?<=[?&])(?:_\w*|t|ts|time\w*|cb|rand\w*|no_?cache)=[^&]*|\d{10,}|0\.\d+")
_NUMBERED = re.compile(r"\b(?=[^\W\d]*\d)\w+")


@dataclass
class _Rounds:
    first: float
    last: float
    count: int = 1


class Polling:
    def __init__(self) -> None:
        self._seen: dict[str, _Rounds] = {}

    def note(self, method: str, url: str, body: bytes, now: float) -> bool:
        """Whether this request is one more turn of a loop."""
        request = _NONCE.sub("", f"{method} {url} {body.decode(errors='replace')}")
        same, similar = self._round(request, now), self._round(_NUMBERED.sub("", request), now)
        keeps_counting = similar.count >= POLLING_ROUNDS and now - similar.first >= COUNTING_SECONDS
        return same.count >= POLLING_ROUNDS or keeps_counting

    def _round(self, shape: str, now: float) -> _Rounds:
        rounds = self._seen.setdefault(shape, _Rounds(now, now))
        if now - rounds.last > ROUND_SECONDS:
            rounds.last, rounds.count = now, rounds.count + 1
        return rounds
