"""Asks the origin, in the background, whether a URL that is still being answered is still dead."""

from collections.abc import Callable

import aiohttp

from prerender_core.clock import Clock
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, user_agent_for
from prerender_core.settings.negative import NegativeSettings
from proxy_addons.negative import admission
from proxy_addons.negative.exchange import (
    ALIVE_STATUSES,
    DEAD_STATUSES,
    MAX_BODY_BYTES,
    Question,
    Reply,
)
from proxy_addons.negative.keeper import BACKGROUND_SECONDS, Keeper
from proxy_addons.negative.tasks import Tasks


class Rechecks:
    def __init__(self, origin: OriginClient, clock: Clock, count: Callable[[str], None]) -> None:
        self._origin = origin
        self._clock = clock
        self._count = count
        self._keys: set[str] = set()
        self._tasks = Tasks()

    def start(
        self, question: Question, keeper: Keeper, lease: str, policy: NegativeSettings
    ) -> None:
        key = question.location.key
        if key in self._keys:
            return
        if len(self._keys) >= policy.max_rechecks:
            # The entry stays due, so the next request for it tries again.
            self._count("recheck_deferred")
            return
        # Our request is for the key itself, whatever the crawler added to it.
        location = question.location._replace(dropped_parameters=False)
        ours = question._replace(location=location, credentials=False)
        self._keys.add(key)
        self._tasks.start(self._recheck(ours, keeper, lease, policy.recheck_timeout))

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _recheck(
        self, question: Question, keeper: Keeper, lease: str, timeout: float
    ) -> None:
        key = question.location.key
        try:
            if not await keeper.claim_recheck(key, timeout):
                return
            self._count("rechecks")
            started_at = self._clock.now()
            reply = await self._ask(question, timeout)
            if reply and reply.status in ALIVE_STATUSES:
                await keeper.drop(key, BACKGROUND_SECONDS)
                self._count("recheck_live")
            elif not reply or reply.status not in DEAD_STATUSES:
                self._count("recheck_errors")
            elif refusal := admission.refusal(question, reply):
                self._count(f"refused_{refusal}")
            else:
                await keeper.keep(question, reply, lease, started_at, BACKGROUND_SECONDS)
        finally:
            self._keys.discard(key)

    async def _ask(self, question: Question, timeout: float) -> Reply | None:
        headers = {
            "User-Agent": user_agent_for(question.device),
            "Accept": "text/html,*/*;q=0.8",
        }
        try:
            url = question.location.key
            async with self._origin.request(url, headers=headers, timeout=timeout) as response:
                return await _read(response)
        except FETCH_ERRORS:
            return None


async def _read(response: aiohttp.ClientResponse) -> Reply:
    if response.status not in DEAD_STATUSES:
        return Reply(response.status)
    body = bytearray()
    while len(body) <= MAX_BODY_BYTES and (chunk := await response.content.readany()):
        body += chunk
    # The client has already decoded the body.
    headers = [(k, v) for k, v in response.headers.items() if k.lower() != "content-encoding"]
    return Reply(response.status, headers, bytes(body))
