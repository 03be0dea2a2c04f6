from typing import NamedTuple

import aiohttp
from yarl import URL

from control.indexnow import outbox
from control.ledger import counters
from control.pacing import Alarm, repeat
from control.store import Store, Transaction
from prerender_core.settings.indexnow import IndexNowSettings

TIMEOUT = aiohttp.ClientTimeout(total=30)
LOOK_EVERY = 5.0

_MEANINGS = {
    403: "the key file could not be verified; let /KEY.txt reach the proxy",
    422: "the URLs do not belong to the key's host",
    429: "too many announcements; raise indexnow.interval",
}


class Refusal(NamedTuple):
    reason: str
    retry_after: float = 0.0


class Announcer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._alarm = Alarm(store.clock)
        store.settings.on_change(lambda _: self._alarm.ring())

    async def run(self) -> None:
        await repeat("indexnow", self._alarm, self._round)

    async def _round(self) -> float:
        store, began = self._store, self._store.clock.now()
        settings = store.settings.current.indexnow
        if settings.key and (batch := await store.write(outbox.take)):
            refusal = await _send(batch, settings.key.get_secret_value(), settings)
            await store.write(_settle, batch, refusal)
            return began
        return began + min(settings.interval, LOOK_EVERY)


async def _send(batch: outbox.Batch, key: str, settings: IndexNowSettings) -> Refusal | None:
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
        return Refusal(f"the endpoint did not answer: {type(error).__name__}")
    if status in (200, 202):
        return None
    reason = f"{status}: {_MEANINGS.get(status, 'check indexnow.endpoint')}"
    return Refusal(reason, float(asked) if asked.isdecimal() else 0.0)


def _settle(tx: Transaction, batch: outbox.Batch, refusal: Refusal | None) -> None:
    if refusal:
        outbox.refused(tx, batch, *refusal)
        counters.add(tx, {"indexnow_refusals": 1})
    else:
        outbox.accepted(tx, batch)
        counters.add(tx, {"indexnow_announced": len(batch.changes)})
