"""Tells search engines which pages have changed, in batches, and backs off when it is refused."""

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

_MEANINGS = {
    403: "the key file could not be verified; let /KEY.txt reach the proxy",
    422: "the URLs do not belong to the key's host",
    429: "too many announcements; raise indexnow.interval",
}


class EndpointRefusal(NamedTuple):
    reason: str
    retry_after: float = 0.0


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
            refusal = await _send(batch, settings.key.get_secret_value(), settings)
            await store.write(_settle, batch, refusal)
            return began
        return began + min(settings.interval, LOOK_EVERY)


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
    return EndpointRefusal(reason, float(asked) if asked.isdecimal() else 0.0)


def _settle(tx: Transaction, batch: Announcement, refusal: EndpointRefusal | None) -> None:
    if refusal:
        announcements.refused(tx, batch, *refusal)
        telemetry.count(tx, {"indexnow_refusals": 1})
    else:
        announcements.accepted(tx, batch)
        telemetry.count(tx, {"indexnow_announced": len(batch.changes)})
