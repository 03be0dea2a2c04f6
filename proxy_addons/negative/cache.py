"""The negative cache as the proxy sees it. No method raises, or waits past `negative.timeout`."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from prerender_core import serving
from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.negative.expiry import Age
from prerender_core.negative.store import ALIVE_STATUSES, FoundEntry, NegativeEntry
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded, user_agent_for
from prerender_core.serving import DEAD_STATUSES
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.schema import Settings
from prerender_core.tasks import Tasks
from proxy_addons.negative import admission
from proxy_addons.negative.admission import MAX_BODY_BYTES, OriginReply, PageQuery
from proxy_addons.negative.guarded_store import BACKGROUND_SECONDS, GuardedStore


class NegativeLookup(NamedTuple):
    """The entry to answer with, if any, and what `learn` needs to know about the request."""

    query: PageQuery
    started_at: float
    answer: NegativeEntry | None = None
    age: Age | None = None
    """The age of the entry that applied to this request, even if it was not used."""
    lease: str | None = None
    waited: float = 0.0


class NegativeCache:
    def __init__(
        self, settings: LiveSettings, *, count: Callable[[str], None], clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._count: Callable[[str], None] = lambda name: count(f"negative_{name}")
        self._origin = OriginClient(settings)
        self._rechecks = Rechecks(self._origin, clock, self._count)
        self._switches = Tasks()
        self._store: GuardedStore | None = None
        self._place: object = None
        self._is_running = False

    async def __aenter__(self) -> Self:
        await self._origin.__aenter__()
        self._is_running = True
        self._follow(self._settings.current)
        self._settings.on_change(self._follow)
        await self._switches.wait()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_running = False
        await self._rechecks.close()
        self._follow(self._settings.current)
        await self._switches.wait()
        await self._origin.__aexit__()

    def lookup_now(self, query: PageQuery) -> NegativeLookup | None:
        """Look a URL up before the origin is asked, or return None if that would have to wait."""
        now, store = self._clock.now(), self._store_for(query)
        if store is None or query.reading.listed:
            return NegativeLookup(query, now)
        found = store.find_now(query.location.key, query.device)
        return found and self._judge(NegativeLookup(query, now), store, found)

    async def lookup(self, query: PageQuery) -> NegativeLookup:
        if lookup := self.lookup_now(query):
            return lookup
        store, timeout = self._store, self._settings.current.negative.timeout
        assert store is not None
        began = time.monotonic()
        found = await store.find(query.location.key, query.device, timeout)
        lookup = NegativeLookup(query, self._clock.now(), waited=time.monotonic() - began)
        if found is None:
            self._count("unavailable")
            return lookup
        return self._judge(lookup, store, found)

    def learn(self, lookup: NegativeLookup, reply: OriginReply) -> asyncio.Future[Any] | None:
        """Record the origin's answer. Once any future returned is done, every worker knows it."""
        store = self._store_for(lookup.query)
        if store is None:
            return None
        timeout = self._settings.current.negative.timeout - lookup.waited
        pending = None
        if reply.status in ALIVE_STATUSES:
            pending = self._learn_alive(store, lookup, timeout)
        elif reply.status in DEAD_STATUSES:
            pending = self._learn_dead(store, lookup, reply, timeout)
        return None if pending is None or pending.done() else pending

    def saw(self, host: str, target: str, status: int) -> None:
        """Record the status of any GET or HEAD that the origin answered without a lookup."""
        if status in ALIVE_STATUSES and self._store is not None:
            self._store.drop_soon(host, target)

    def _judge(
        self, lookup: NegativeLookup, store: GuardedStore, found: FoundEntry
    ) -> NegativeLookup:
        query, policy = lookup.query, self._settings.current.negative
        lookup = lookup._replace(lease=found.lease)
        answer = found.answer
        if answer is None:
            return lookup
        now = lookup.started_at
        age = serving.remembered_age(answer.confirmed_at, query.reading, query.crawler, policy, now)
        if not serving.answers_from_memory(age, policy):
            return lookup._replace(age=age)
        if age is Age.DUE:
            self._rechecks.start(query, store, found.lease, policy)
        self._count("answers")
        return lookup._replace(age=age, answer=answer)

    def _learn_alive(
        self, store: GuardedStore, lookup: NegativeLookup, timeout: float
    ) -> asyncio.Future[Any]:
        if lookup.age is not None:
            self._count("expired_live" if lookup.age is Age.ENDED else "dry_run_wrong")
        return store.drop(lookup.query.location.key, timeout)

    def _learn_dead(
        self, store: GuardedStore, lookup: NegativeLookup, reply: OriginReply, timeout: float
    ) -> asyncio.Future[Any] | None:
        query = lookup.query
        if lookup.age is Age.FRESH:
            # Only a dry run asks about a fresh entry. Renewing it would flatter the figures.
            self._count("dry_run_saved")
        elif query.method == "GET":
            if reason := admission.why_not_stored(query, reply):
                self._count(f"refused_{reason}")
            elif lookup.lease is not None:
                return store.keep(query, reply, lookup.lease, lookup.started_at, timeout)
        return None

    def _store_for(self, query: PageQuery) -> GuardedStore | None:
        return self._store if query.location.route.negative else None

    def _follow(self, settings: Settings) -> None:
        """Switch to the store that the settings name. No entries are carried over."""
        place: object = None
        if self._is_running and settings.negative.enabled:
            place = settings.redis if settings.negative.replicate else settings.data
        if place == self._place:
            return
        if self._store is not None:
            self._switches.start(self._store.close())
        self._place = place
        self._store = (
            None if place is None else GuardedStore(self._settings, self._clock, self._count)
        )
        if self._store is not None:
            self._switches.start(self._store.warm_up())


class Rechecks:
    """Asks the origin, in the background, whether a URL with an ageing entry is still dead."""

    def __init__(self, origin: OriginClient, clock: Clock, count: Callable[[str], None]) -> None:
        self._origin = origin
        self._clock = clock
        self._count = count
        self._keys: set[str] = set()
        self._tasks = Tasks()

    def start(
        self, query: PageQuery, store: GuardedStore, lease: str, policy: NegativeSettings
    ) -> None:
        key = query.location.key
        if key in self._keys:
            return
        if len(self._keys) >= policy.max_rechecks:
            # The entry stays due, so the next request for it tries again.
            self._count("recheck_deferred")
            return
        # Our request is for the key itself, whatever the crawler added to it.
        location = query.location._replace(dropped_parameters=False)
        ours = query._replace(location=location, credentials=False)
        self._keys.add(key)
        self._tasks.start(self._recheck(ours, store, lease, policy.recheck_timeout))

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _recheck(
        self, query: PageQuery, store: GuardedStore, lease: str, timeout: float
    ) -> None:
        key = query.location.key
        try:
            if not await store.claim_recheck(key, timeout):
                return
            self._count("rechecks")
            started_at = self._clock.now()
            reply = await self._ask(query, timeout)
            if reply and reply.status in ALIVE_STATUSES:
                await store.drop(key, BACKGROUND_SECONDS)
                self._count("recheck_live")
            elif not reply or reply.status not in DEAD_STATUSES:
                self._count("recheck_errors")
            elif reason := admission.why_not_stored(query, reply):
                self._count(f"refused_{reason}")
            else:
                await store.keep(query, reply, lease, started_at, BACKGROUND_SECONDS)
        finally:
            self._keys.discard(key)

    async def _ask(self, query: PageQuery, timeout: float) -> OriginReply | None:
        headers = {
            "User-Agent": user_agent_for(query.device),
            "Accept": "text/html,*/*;q=0.8",
        }
        try:
            url = query.location.key
            async with self._origin.request(url, headers=headers, timeout=timeout) as response:
                is_dead = response.status in DEAD_STATUSES
                body = await read_bounded(response.content, MAX_BODY_BYTES) if is_dead else b""
        except FETCH_ERRORS:
            return None
        # The client has already decoded the body.
        kept = [(k, v) for k, v in response.headers.items() if k.lower() != "content-encoding"]
        return OriginReply(response.status, kept, body)
