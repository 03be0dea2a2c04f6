"""What a store of negative entries promises.

Finding a URL leaves a lease on it, writing needs that lease, and dropping the URL deletes it. So
a 404 that was in flight when any node saw the URL alive cannot be stored, with no tombstones and
no comparing of clocks.
"""

import hashlib
import secrets
from collections.abc import Collection
from typing import NamedTuple, Protocol

from proxy_addons.negative.exchange import Answer

LEASE_SECONDS = 300
"""How long a lease outlives a lookup that stores nothing."""


class Found(NamedTuple):
    lease: str
    answer: Answer | None
    """The newest that is good for the device, whatever its age."""


class Deposit(NamedTuple):
    key: str
    lease: str
    audience: str
    answer: Answer
    reclaim_at: float


class Bounds(NamedTuple):
    entries: int
    body_bytes: int


class NegativeStore(Protocol):
    """A body that was evicted before its entry may read as no entry."""

    def find_now(self, key: str, device: str) -> Found | None:
        """`find`, if it can be done without waiting. This alone never raises."""

    async def find(self, key: str, device: str) -> Found: ...

    async def put(self, deposit: Deposit, bounds: Bounds) -> bool:
        """False if the lease is gone, or a later confirmation is already there."""

    async def claim_recheck(self, key: str, seconds: float) -> bool:
        """True for one caller, until that time has passed or the entry is renewed."""

    async def drop(self, keys: Collection[str]) -> None: ...

    async def close(self) -> None: ...


def new_lease() -> str:
    return secrets.token_hex(8)


def fingerprint(content: bytes) -> str:
    """The name of a key or a body. Its fixed length lets a count of entries bound their size."""
    return hashlib.sha256(content).hexdigest()[:32]
