"""Bodies in memory, by the digest of their content, so that none can ever be out of date."""

from collections import OrderedDict
from random import Random

_ENTRY_BYTES = 250
# Crawlers ask for most pages only once. Keeping each of those would cost time and push the popular
# ones out, so a full cache takes only this share of bodies. A popular one soon gets its turn.
_ADMITTED = 1 / 16


class BodyCache:
    """Holds up to `budget` bytes, and lets the oldest body go first."""

    def __init__(self, budget: int) -> None:
        self.size = 0
        self._budget = budget
        self._bodies: OrderedDict[str, bytes] = OrderedDict()
        self._random = Random(0).random
        self.get = self._bodies.get

    def offer(self, digest: str, body: bytes) -> None:
        """Offer a body that `get` has not found."""
        size = _ENTRY_BYTES + len(body)
        is_full = self.size + size > self._budget
        if is_full and (self._random() >= _ADMITTED or size > self._budget):
            return
        self._bodies[digest] = body
        self.size += size
        while self.size > self._budget:
            self.size -= _ENTRY_BYTES + len(self._bodies.popitem(last=False)[1])
