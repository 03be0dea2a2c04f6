"""Asks the origin, in the background, whether a URL that is still being answered is still dead."""

from collections.abc import Callable

import aiohttp

from prerender_core.clock import Clock
from prerender_core.negative.store import ALIVE_STATUSES
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded, user_agent_for
from prerender_core.serving import DEAD_STATUSES
from prerender_core.settings.negative import NegativeSettings
from prerender_core.tasks import Tasks
from proxy_addons.negative import admission
from proxy_addons.negative.admission import MAX_BODY_BYTES, OriginReply, PageQuery
from proxy_addons.negative.guarded_store import BACKGROUND_SECONDS, GuardedStore


class Rechecks:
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
                return await _read(response)
        except FETCH_ERRORS:
            return None


async def _read(response: aiohttp.ClientResponse) -> OriginReply:
    if response.status not in DEAD_STATUSES:
        return OriginReply(response.status)
    body = await read_bounded(response.content, MAX_BODY_BYTES)
    # The client has already decoded the body.
    headers = [(k, v) for k, v in response.headers.items() if k.lower() != "content-encoding"]
    return OriginReply(response.status, headers, body)
