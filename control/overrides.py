"""Settings changed through the admin API. They are stored, and lie over every process's own."""

import asyncio
from collections.abc import AsyncIterator

from control.db import dispatch, notes
from control.db.store import Store
from control.db.transaction import Transaction
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.errors import BadRequestError, NotFoundError, OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.overrides import apply_overrides, check_overrides, refuse_unclear_list
from prerender_core.wording import one_line
from protos.operations_pb2 import UpdateSettingsRequest

MOST_OVERRIDES = 200
# Another control plane may have stored a change.
POLL_SECONDS = 1.0


class StoredOverrides:
    def __init__(self, store: Store, settings: LiveSettings, clock: Clock) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._changed = asyncio.Event()
        self._refreshing = asyncio.Lock()

    async def run(self) -> None:
        await repeat("overrides", Alarm(self._clock), self.refresh)

    async def refresh(self) -> float:
        settings = self._settings
        async with self._refreshing:  # or an older reading could be applied last
            if (values := await self._store.read(notes.overrides)) != settings.overrides:
                settings.override(values)
                self._changed.set()
                self._changed = asyncio.Event()
        return self._clock.now() + POLL_SECONDS

    async def update(self, change: UpdateSettingsRequest, by: str) -> dict[str, str]:
        """Store a change, and put it in force here before returning."""
        values = await self._store.write(_update, change, by)
        await self.refresh()
        return values

    async def watch(self) -> AsyncIterator[dict[str, str]]:
        while True:
            changed = self._changed
            yield self._settings.overrides
            await changed.wait()


def _update(tx: Transaction, change: UpdateSettingsRequest, by: str) -> dict[str, str]:
    if not change.dry_run:
        dispatch.lock(tx)  # or two control planes could both find what they expect
    before = notes.overrides(tx)
    for key, expected in change.expected_overrides.items():
        if (found := before.get(key, "")) != expected:
            now = f"overridden with {one_line(found, 200)}" if found else "no longer overridden"
            raise OperatorError(f"{key} has been changed meanwhile, and is {now}")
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
    settings = check_overrides(tx.settings.source, in_force)
    for key, text in change.set.items():
        refuse_unclear_list(settings, key, text)

    if not change.dry_run:
        notes.change_overrides(tx, change.set, change.clear, by)
    return after
