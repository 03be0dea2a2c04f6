import asyncio
from collections.abc import AsyncIterator

from control.pacing import Alarm, repeat
from control.store import Store, Transaction
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.settings.overrides import apply_overrides, check_overrides
from protos.operations_pb2 import UpdateSettingsRequest

MOST_OVERRIDES = 200
# Another control plane may have stored a change.
POLL_SECONDS = 1.0


class OverrideKeeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = asyncio.Event()
        self._refreshing = asyncio.Lock()

    async def run(self) -> None:
        await repeat("overrides", Alarm(self._store.clock), self.refresh)

    async def refresh(self) -> float:
        settings = self._store.settings
        async with self._refreshing:  # or an older reading could be applied last
            if (values := await self._store.read(stored)) != settings.overrides:
                settings.override(values)
                self._changed.set()
                self._changed = asyncio.Event()
        return self._store.clock.now() + POLL_SECONDS

    async def update(self, change: UpdateSettingsRequest, by: str) -> dict[str, str]:
        """The change is in force here by the time this returns."""
        values = await self._store.write(_update, change, by)
        await self.refresh()
        return values

    async def watch(self) -> AsyncIterator[dict[str, str]]:
        while True:
            changed = self._changed
            yield self._store.settings.overrides
            await changed.wait()


def stored(tx: Transaction) -> dict[str, str]:
    return dict(tx.db.rows("SELECT key, value FROM overrides"))


def _update(tx: Transaction, change: UpdateSettingsRequest, by: str) -> dict[str, str]:
    before = stored(tx)
    for key in change.clear:
        if key not in before:
            raise NotFoundError(f"{key} has no override; the stored ones are {sorted(before)}")
    after = {key: text for key, text in before.items() if key not in change.clear}
    after.update(change.set)
    if len(after) > MOST_OVERRIDES:
        raise BadRequestError(f"at most {MOST_OVERRIDES} overrides are kept; use the settings file")

    # One that is already ignored must not stand in the way of other changes.
    ignored = apply_overrides(tx.settings.source, before).ignored.keys() - change.set.keys()
    in_force = {key: text for key, text in after.items() if key not in ignored}
    check_overrides(tx.settings.source, in_force)

    if not change.dry_run:
        tx.db.run("DELETE FROM overrides WHERE key IN :keys", keys=[*change.clear, *change.set])
        tx.db.run_many(
            "INSERT INTO overrides VALUES (:key, :value, :by, :now)",
            [
                {"key": key, "value": text, "by": by, "now": tx.now}
                for key, text in change.set.items()
            ],
        )
    return after
