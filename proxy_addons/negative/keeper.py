"""One store, as requests may use it: behind a breaker, and never ahead of the drops it is owed."""

import asyncio
from collections.abc import Callable
from functools import partial

from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from proxy_addons.negative import admission, expiry
from proxy_addons.negative.admission import Refusal
from proxy_addons.negative.bodies import answer_from
from proxy_addons.negative.breaker import FAILURES_TO_OPEN, Breaker
from proxy_addons.negative.exchange import Question, Reply
from proxy_addons.negative.node_store import NodeStore
from proxy_addons.negative.sightings import Sightings
from proxy_addons.negative.store import Bounds, Deposit, Found, NegativeStore
from proxy_addons.negative.tasks import Tasks

BACKGROUND_SECONDS = 1.0
"""How long work that no request waits for may take."""

_DROP_EVERY_SECONDS = 0.02
_PROBE_KEY = "probe"


class Keeper:
    """No method raises. A future's result is None when the store did not do the work in time."""

    def __init__(self, settings: LiveSettings, clock: Clock, count: Callable[[str], None]) -> None:
        self._settings = settings
        self._count = count
        self._store = _open_store(settings.current, clock)
        self._breaker = Breaker(self._probe, lambda: settings.current.negative.timeout, count)
        self._sightings = Sightings(settings, self._store, count)
        self._tasks = Tasks()
        self._is_dropping = False

    async def warm_up(self) -> None:
        """Connect before any request has to, or else open the breaker and log why."""
        for _ in range(FAILURES_TO_OPEN):
            if await self._breaker.attempt(self._probe, BACKGROUND_SECONDS):
                return

    def find_now(self, key: str, device: str) -> Found | None:
        return None if self._sightings.owes(key) else self._store.find_now(key, device)

    def find(self, key: str, device: str, timeout: float) -> asyncio.Future[Found | None]:
        async def find() -> Found:
            if self._sightings.owes(key):
                await self._drop({key})
            return await self._store.find(key, device)

        return self._breaker.attempt(find, timeout)

    def keep(
        self, question: Question, reply: Reply, lease: str, started_at: float, timeout: float
    ) -> asyncio.Future[bool | None]:
        """Store a reply that admission has passed, if its body and its lease hold up."""
        key, policy = question.location.key, self._settings.current.negative

        async def keep() -> bool:
            answer = await answer_from(reply, started_at)
            if isinstance(answer, Refusal):
                self._count(f"refused_{answer}")
                return False
            audience = admission.audience(reply, question.device)
            reclaim_at = expiry.reclaim_at(key, started_at, policy)
            stored = not self._sightings.owes(key) and await self._store.put(
                Deposit(key, lease, audience, answer, reclaim_at),
                Bounds(policy.max_entries, int(policy.max_bytes)),
            )
            self._count("stores" if stored else f"refused_{Refusal.LATE}")
            return stored

        return self._breaker.attempt(keep, timeout)

    def claim_recheck(self, key: str, seconds: float) -> asyncio.Future[bool | None]:
        return self._breaker.attempt(
            lambda: self._store.claim_recheck(key, seconds), BACKGROUND_SECONDS
        )

    def drop(self, key: str, timeout: float) -> asyncio.Future[None]:
        """Drop at once, or failing that when the store is back."""
        self._sightings.add_key(key)
        dropped = self._breaker.attempt(partial(self._drop, {key}), timeout)
        self._start_dropping()
        return dropped

    def drop_soon(self, host: str, target: str) -> None:
        self._sightings.add_target(host, target)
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
            await self._sightings.drop(keys)
        except Exception:
            self._start_dropping()
            raise

    def _start_dropping(self) -> None:
        if self._sightings and not self._is_dropping:
            self._is_dropping = True
            self._tasks.start(self._keep_dropping())

    async def _keep_dropping(self) -> None:
        """The first sight after a lull is dropped at once. Those that follow go in batches."""
        while self._sightings:
            if batch := self._sightings.next_batch():
                await self._breaker.attempt(partial(self._drop, batch), BACKGROUND_SECONDS)
            hurry = self._sightings.has_backlog() and not self._breaker.is_open
            await asyncio.sleep(0 if hurry else _DROP_EVERY_SECONDS)
        self._is_dropping = False

    async def _probe(self) -> bool:
        await self._store.find(_PROBE_KEY, admission.EVERY_DEVICE)
        await self._store.drop([_PROBE_KEY])
        return True


def _open_store(settings: Settings, clock: Clock) -> NegativeStore:
    if not settings.negative.replicate:
        return NodeStore(settings.data / "negative.sqlite", clock)
    # Imported late, so that one machine does not pay for the driver in every worker.
    from proxy_addons.negative.redis_store import RedisStore

    return RedisStore(settings.redis, clock)
