"""The contract that the node file and Redis both keep as stores of negative entries.

Finding a URL leaves a lease on it, writing needs that lease, and dropping the URL deletes it. So
a 404 that was in flight when any node saw the URL alive cannot be stored, with no tombstones and
no comparing of clocks.
"""

import hashlib
import secrets
from collections.abc import Collection
from typing import NamedTuple, Protocol

ALIVE_STATUSES = range(200, 400)
"""An answer with one of these ends a URL's entries."""
EVERY_DEVICE = "*"
LEASE_SECONDS = 300
"""How long a lease outlives a lookup that stores nothing."""


class NegativeEntry(NamedTuple):
    """A remembered 404 or 410. The fields mean what a `Page`'s do."""

    status: int
    headers: str
    gzip: bytes
    size: int
    confirmed_at: float
    """When the request that last found the URL dead started."""


class FoundEntry(NamedTuple):
    """The result of looking a URL up."""

    lease: str
    answer: NegativeEntry | None
    """The newest entry that applies to the device, whatever its age."""


class EntryWrite(NamedTuple):
    """An entry to store. `audience` is the device that it applies to, or EVERY_DEVICE."""

    key: str
    lease: str
    audience: str
    answer: NegativeEntry
    reclaim_at: float


class StoreLimits(NamedTuple):
    entries: int
    body_bytes: int


class NegativeStore(Protocol):
    """A store of entries. An entry whose body was evicted reads as no entry."""

    def find_now(self, key: str, device: str) -> FoundEntry | None:
        """Do a `find` if that needs no waiting, or else return None. It never raises."""

    async def find(self, key: str, device: str) -> FoundEntry: ...

    async def put(self, write: EntryWrite, limits: StoreLimits) -> bool:
        """Store an entry, unless its lease is gone or a later confirmation is already there."""

    async def claim_recheck(self, key: str, seconds: float) -> bool:
        """Return True to one caller only, until that time has passed or the entry is renewed."""

    async def drop(self, keys: Collection[str]) -> None: ...

    async def close(self) -> None: ...


def new_lease() -> str:
    return secrets.token_hex(8)


def fingerprint(content: bytes) -> str:
    """Name a key or a body. The fixed length lets a count of entries bound their size."""
    return hashlib.sha256(content).hexdigest()[:32]
