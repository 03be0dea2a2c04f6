"""Tells search engines which pages have changed, in batches, and backs off when it is refused."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import aiohttp
from yarl import URL

from control.db import announcements, telemetry
from control.db.announcements import Announcement
from control.db.store import Store
from control.db.transaction import Transaction
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.settings.indexnow import IndexNowSettings
from prerender_core.settings.live import LiveSettings

TIMEOUT = aiohttp.ClientTimeout(total=30)
LOOK_EVERY = 5.0

# The same URLs would get these answers again, however long we waited.
REJECTIONS = (400, 422)

_MEANINGS = {
    400: "the request or one of its URLs is malformed",
    403: "the key file could not be verified; let /KEY.txt reach the proxy",
    422: "the URLs do not belong to the key's host",
    429: "too many announcements; raise indexnow.interval",
}


class EndpointRefusal(NamedTuple):
    reason: str
    retry_after: float = 0.0
    is_final: bool = False


type SentBatch = tuple[Announcement, EndpointRefusal | None]


class Announcer:
    def __init__(self, store: Store, settings: LiveSettings, clock: Clock) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._alarm = Alarm(clock, rung_by=settings)

    async def run(self) -> None:
        await repeat("indexnow", self._alarm, self._round)

    async def _round(self) -> float:
        store, settings, began = self._store, self._settings.current.indexnow, self._clock.now()
        if settings.key and (batch := await store.write(announcements.take)):
            send = partial(_send, key=settings.key.get_secret_value(), settings=settings)
            await store.write(_settle, await _send_what_is_accepted(batch, send))
            return began
        return began + min(settings.interval, LOOK_EVERY)


async def _send_what_is_accepted(
    batch: Announcement, send: Callable[[Announcement], Awaitable[EndpointRefusal | None]]
) -> list[SentBatch]:
    """Send a batch, and halve it while it is rejected, so that a bad URL costs no others.

    If both halves are rejected, the fault is taken to be in all of it.
    """
    settled: list[SentBatch] = []
    latest = [(batch, await send(batch))]
    while True:
        rejected = [part for part, refusal in latest if refusal and refusal.is_final]
        must_wait = any(refusal and not refusal.is_final for _, refusal in latest)
        if len(rejected) != 1 or len(rejected[0].changes) == 1:
            return settled + latest
        settled += [sent for sent in latest if sent[0] is not rejected[0]]
        if must_wait:
            return settled
        latest = [(half, await send(half)) for half in rejected[0].halves()]


async def _send(
    batch: Announcement, key: str, settings: IndexNowSettings
) -> EndpointRefusal | None:
    body = {
        "host": URL(batch.site).raw_authority,
        "key": key,
        "keyLocation": f"{batch.site}/{key}.txt",
        "urlList": list(batch.changes),
    }
    try:
        async with aiohttp.request(
            "POST", str(settings.endpoint), json=body, allow_redirects=False, timeout=TIMEOUT
        ) as response:
            status, asked = response.status, response.headers.get("Retry-After", "")[:9]
    except (aiohttp.ClientError, TimeoutError) as error:
        return EndpointRefusal(f"the endpoint did not answer: {type(error).__name__}")
    if status in (200, 202):
        return None
    reason = f"{status}: {_MEANINGS.get(status, 'check indexnow.endpoint')}"
    return EndpointRefusal(reason, float(asked) if asked.isdecimal() else 0.0, status in REJECTIONS)


def _settle(tx: Transaction, sent: list[SentBatch]) -> None:
    # A back-off is recorded last, so that no accepted part of the batch cancels it.
    for batch, refusal in sorted(sent, key=lambda it: bool(it[1] and not it[1].is_final)):
        if refusal is None:
            announcements.accepted(tx, batch)
            telemetry.count(tx, {"indexnow_announced": len(batch.changes)})
        elif refusal.is_final:
            announcements.rejected(tx, batch, refusal.reason)
            telemetry.count(tx, {"indexnow_rejected": len(batch.changes)})
        else:
            announcements.refused(tx, batch, refusal.reason, refusal.retry_after)
            telemetry.count(tx, {"indexnow_refusals": 1})
