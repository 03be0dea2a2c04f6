"""Purges by pattern. Each is a row until it is done, so a restart only interrupts it."""

from contextlib import suppress
from functools import partial

from control.pacing import Alarm, repeat
from control.schedule import actions, bulk_purges, targets
from control.schedule.bulk_purges import MATCHES_PATTERN, like_pattern
from control.schedule.target import NOT_ADMITTED, Target
from control.store import Store, Transaction
from prerender_core.urls import InvalidUrlError

# Another control plane may have been the one that was asked.
LOOK_EVERY = 2.0


class Clearer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._alarm = Alarm(store.clock)

    async def run(self) -> None:
        await repeat("clearing", self._alarm, self._clear_next)

    async def ask(self, pattern: str) -> None:
        if "%" not in pattern:
            with suppress(InvalidUrlError):
                location = self._store.settings.current.served.locate_claimed(pattern)
                if location.is_page:  # one URL needs no walk
                    await self._store.write(actions.purge_url, location)
                return
        await self._store.write(_add, like_pattern(pattern.split("%")))
        self._alarm.ring()

    async def is_running(self) -> bool:
        return await self._store.read(_first) is not None

    async def _clear_next(self) -> float:
        store, began = self._store, self._store.clock.now()
        if (clearing := await store.read(_first)) is None:
            return began + LOOK_EVERY
        number, pattern, after_id = clearing
        urls = await targets.walk(
            store,
            f"id > :resumed AND {MATCHES_PATTERN} AND NOT standing IN :set_aside",
            partial(_purge, number),
            resumed=after_id,
            pattern=pattern,
            set_aside=[str(standing) for standing in NOT_ADMITTED],
        )
        await store.write(_finish, number, urls)
        return began


def _add(tx: Transaction, pattern: str) -> None:
    bulk_purges.record(tx, pattern)
    tx.db.run("INSERT INTO clearings (pattern, after_id) VALUES (:pattern, 0)", pattern=pattern)


def _first(tx: Transaction) -> tuple[int, str, int] | None:
    return tx.db.row("SELECT id, pattern, after_id FROM clearings ORDER BY id LIMIT 1")


def _purge(number: int, tx: Transaction, rows: list[Target]) -> int:
    if rows:
        actions.purge(tx, rows)
        tx.db.run("UPDATE clearings SET after_id = :last WHERE id = :n", last=rows[-1].id, n=number)
    return len(rows)


def _finish(tx: Transaction, number: int, urls: int) -> None:
    tx.db.run("DELETE FROM clearings WHERE id = :n", n=number)
    tx.log("cache_cleared", urls=urls)
