"""A store of negative entries, made safe for requests to use."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

from prerender_core.clock import Clock
from prerender_core.negative import expiry
from prerender_core.negative.locating import open_negative_store
from prerender_core.negative.store import (
    EVERY_DEVICE,
    EntryWrite,
    FoundEntry,
    NegativeStore,
    StoreLimits,
)
from prerender_core.settings.live import LiveSettings
from prerender_core.tasks import Tasks
from prerender_core.urls import InvalidUrlError
from proxy_addons.negative import admission
from proxy_addons.negative.admission import NotStored, OriginReply, PageQuery, entry_from
from proxy_addons.negative.breaker import FAILURES_TO_OPEN, Breaker

MAX_OWED = 50_000
_BATCH = 256
BACKGROUND_SECONDS = 1.0
"""How long work that no request waits for may take."""

_DROP_EVERY_SECONDS = 0.02
_PROBE_KEY = "probe"


@dataclass(eq=False)
class PendingDeletes:
    """The URLs that were seen alive, and whose entries this worker has yet to delete.

    Up to MAX_OWED of them outlast an outage of the store.
    """

    _settings: LiveSettings
    _store: NegativeStore
    _count: Callable[[str], None]

    def __post_init__(self) -> None:
        self._targets: set[tuple[str, str]] = set()
        self._keys: set[str] = set()
        self._dropping: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._targets or self._keys)

    def has_backlog(self) -> bool:
        return len(self._keys) >= _BATCH

    def add_target(self, host: str, target: str) -> None:
        """Note a live URL. Its key is worked out later, and so only once for a popular URL."""
        self._targets.add((host, target))
        if len(self._targets) >= _BATCH:
            self._locate_targets()

    def add_key(self, key: str) -> None:
        if len(self._keys) < MAX_OWED:
            self._keys.add(key)
        elif key not in self._keys:
            self._count("drops_shed")

    def owes(self, key: str) -> bool:
        self._locate_targets()
        return key in self._keys or key in self._dropping

    def next_batch(self) -> set[str]:
        self._locate_targets()
        return set(islice(self._keys, _BATCH))

    async def drop(self, keys: set[str]) -> None:
        # Taken out first, so that a sight during the drop is owed again.
        self._keys -= keys
        self._dropping |= keys
        try:
            await self._store.drop(keys)
        except Exception:
            self._keys |= keys
            raise
        finally:
            self._dropping -= keys

    def _locate_targets(self) -> None:
        sites = self._settings.current.served
        while self._targets:
            host, target = self._targets.pop()
            if site := sites.for_host(host):
                with suppress(InvalidUrlError):
                    location = sites.locate_target(site, target)
                    if location.is_page and location.route.negative:
                        self.add_key(location.key)


class GuardedStore:
    """A store behind a circuit breaker, which never finds an entry that is waiting to be deleted.

    No method raises. A future's result is None when the store did not do the work in time.
    """

    def __init__(self, settings: LiveSettings, clock: Clock, count: Callable[[str], None]) -> None:
        self._settings = settings
        self._count = count
        self._store = open_negative_store(settings.current, clock)
        self._breaker = Breaker(self._probe, lambda: settings.current.negative.timeout, count)
        self._deletes = PendingDeletes(settings, self._store, count)
        self._tasks = Tasks()
        self._is_dropping = False

    async def warm_up(self) -> None:
        """Connect before any request has to, or else open the breaker and log why."""
        for _ in range(FAILURES_TO_OPEN):
            if await self._breaker.attempt(self._probe, BACKGROUND_SECONDS):
                return

    def find_now(self, key: str, device: str) -> FoundEntry | None:
        return None if self._deletes.owes(key) else self._store.find_now(key, device)

    def find(self, key: str, device: str, timeout: float) -> asyncio.Future[FoundEntry | None]:
        async def find() -> FoundEntry:
            if self._deletes.owes(key):
                await self._drop({key})
            return await self._store.find(key, device)

        return self._breaker.attempt(find, timeout)

    def keep(
        self, query: PageQuery, reply: OriginReply, lease: str, started_at: float, timeout: float
    ) -> asyncio.Future[bool | None]:
        """Store a reply that admission has passed, if its body and its lease hold up."""
        key, policy = query.location.key, self._settings.current.negative

        async def keep() -> bool:
            answer = await entry_from(reply, started_at)
            if isinstance(answer, NotStored):
                self._count(f"refused_{answer}")
                return False
            audience = admission.audience(reply, query.device)
            reclaim_at = expiry.reclaim_at(key, started_at, policy)
            stored = not self._deletes.owes(key) and await self._store.put(
                EntryWrite(key, lease, audience, answer, reclaim_at),
                StoreLimits(policy.max_entries, int(policy.max_bytes)),
            )
            self._count("stores" if stored else f"refused_{NotStored.LATE}")
            return stored

        return self._breaker.attempt(keep, timeout)

    def claim_recheck(self, key: str, seconds: float) -> asyncio.Future[bool | None]:
        return self._breaker.attempt(
            lambda: self._store.claim_recheck(key, seconds), BACKGROUND_SECONDS
        )

    def drop(self, key: str, timeout: float) -> asyncio.Future[None]:
        """Delete a URL's entries at once, or failing that when the store is back."""
        self._deletes.add_key(key)
        dropped = self._breaker.attempt(partial(self._drop, {key}), timeout)
        self._start_dropping()
        return dropped

    def drop_soon(self, host: str, target: str) -> None:
        self._deletes.add_target(host, target)
        self._start_dropping()

    async def close(self) -> None:
        if not self._breaker.is_open:
            await self._tasks.wait(BACKGROUND_SECONDS)
        self._is_dropping = True  # so that a late caller starts nothing
        await self._tasks.cancel()
        await self._breaker.close()
        await self._store.close()

    async def _drop(self, keys: set[str]) -> None:
        try:
            await self._deletes.drop(keys)
        except Exception:
            self._start_dropping()
            raise

    def _start_dropping(self) -> None:
        if not self._is_dropping and self._deletes:
            self._is_dropping = True
            self._tasks.start(self._keep_dropping())

    async def _keep_dropping(self) -> None:
        """Delete the first URL after a quiet spell at once, and those that follow in batches."""
        while self._deletes:
            if batch := self._deletes.next_batch():
                await self._breaker.attempt(partial(self._drop, batch), BACKGROUND_SECONDS)
            hurry = self._deletes.has_backlog() and not self._breaker.is_open
            await asyncio.sleep(0 if hurry else _DROP_EVERY_SECONDS)
        self._is_dropping = False

    async def _probe(self) -> bool:
        await self._store.find(_PROBE_KEY, EVERY_DEVICE)
        await self._store.drop([_PROBE_KEY])
        return True
