"""Crawlers and operators who want a render now."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from control.ledger import counters
from control.ledger.disk import Disk
from control.results import pages
from control.results.decision import Outcome
from control.schedule import actions, filing, targets, visits
from control.schedule.discovery import Discovery
from control.schedule.dispatcher import Dispatcher
from control.schedule.target import NOT_A_PAGE, Target
from control.schedule.visits import Sighting
from control.schedule.waiters import Ending
from control.sitemaps import catalogue
from control.store import BATCH_ROWS, Store, Transaction
from prerender_core.errors import OperatorError
from prerender_core.settings.values import HOUR
from prerender_core.sites import Location
from protos.edge_pb2 import Visit

OPERATOR_PATIENCE = HOUR
# Word of a job that ended on another control plane may be lost, so the store is asked too.
ASK_THE_STORE_EVERY = 2.0


class Answer(NamedTuple):
    finished: bool
    reason: str


class Demand:
    def __init__(
        self, store: Store, dispatcher: Dispatcher, discovery: Discovery, disk: Disk
    ) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._discovery = discovery
        self._disk = disk

    async def report(self, sightings: Sequence[Sighting], counts: Mapping[str, int]) -> None:
        for batch in batched(sightings, BATCH_ROWS):
            missed = (location for location, kind in batch if kind == Visit.KIND_MISSED)
            await self._store.write(self._record, batch, await self._discovery.screen(missed))
        if counts:
            await self._store.write(counters.add, counts)

    async def await_render(self, location: Location, seconds: float) -> Answer:
        """Record a crawler's miss, and wait for the render if it can plausibly be done in time."""
        deadline = asyncio.get_running_loop().time() + seconds
        fleet = self._dispatcher.fleet
        with self._dispatcher.waiters.watching(location.key) as endings:
            # Shielded: the miss is recorded even if the crawler has hung up.
            if answer := await asyncio.shield(self._file_miss(location, seconds)):
                return answer
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while ended := await endings.get():
                        if ended.outcome is Outcome.LOST and not fleet.everywhere().slots:
                            return Answer(False, "no_renderer")
                        if ended.outcome.is_decided and not ended.one_off:
                            return Answer(True, ended.outcome)
        return Answer(False, "timeout")

    async def render_now(self, location: Location, device: str) -> Ending:
        """Wait for a render that starts after this call. Another device's is a one-off."""
        store, key, asked_at = self._store, location.key, self._store.clock.now()
        one_off = None if device in store.settings.current.devices.default else device
        with self._dispatcher.waiters.watching(key) as endings:
            last_token = await store.write(_file_for_operator, location, one_off)
            if await store.read(actions.is_paused):
                raise OperatorError("rendering is paused, so the URL waits; run prerender resume")
            while True:
                try:
                    ended = await asyncio.wait_for(endings.get(), ASK_THE_STORE_EVERY)
                except TimeoutError:
                    unheard = await store.read(_unheard_ending, key, one_off, asked_at)
                    if unheard and endings.empty():
                        return unheard
                    continue
                if ended.one_off == one_off and ended.token > last_token:
                    if ended.outcome.is_decided:
                        return ended
                    if one_off is not None or await store.read(_was_given_up, key):
                        return ended._replace(outcome=Outcome.FAILED)

    async def _file_miss(self, location: Location, seconds: float) -> Answer | None:
        """Returns an answer if there is nothing to wait for."""
        screened = await self._discovery.screen([location])
        fleet, now = self._dispatcher.fleet.everywhere(), self._store.clock.now()
        queued = self._dispatcher.waiting_ahead_of(location.key)
        rate = self._store.settings.current.render.max_per_second
        # By whether the URL turns out to be unlisted; the fleet is only read on the event loop.
        in_time = {
            unlisted: fleet.expected_wait(queued, rate, unlisted=unlisted, now=now) <= seconds
            for unlisted in ((False, True) if fleet.slots else ())
        }
        return await self._store.write(self._want, location, screened, seconds, in_time)

    def _want(
        self,
        tx: Transaction,
        location: Location,
        screened: Mapping[str, str | None],
        seconds: float,
        in_time: Mapping[bool, bool],
    ) -> Answer | None:
        rows = self._record(tx, [Sighting(location, Visit.KIND_MISSED)], screened)
        if (target := rows.get(location.key)) is None:
            return Answer(False, screened.get(location.key) or "retired")
        if reason := visits.reason_not_to_wait(tx, target):
            return Answer(reason == "rendered" or reason in NOT_A_PAGE, reason)
        if not in_time:
            return Answer(False, "no_renderer")
        unlisted = not target.listed and catalogue.has_sitemap(tx, location.site)
        if target.lease_token is None:
            if actions.is_paused(tx):
                return Answer(False, "paused")
            if not in_time[unlisted]:
                return Answer(False, "busy")
        wanted = filing.want(target, tx.now + seconds, unlisted=unlisted, now=tx.now)
        targets.save(tx, [(target, wanted)])
        return None

    def _record(
        self, tx: Transaction, sightings: Sequence[Sighting], screened: Mapping[str, str | None]
    ) -> dict[str, Target]:
        counters.add(tx, Counter(f"refused_{why}" for why in screened.values() if why))
        discovered = {key for key, refusal in screened.items() if refusal is None}
        return visits.record(tx, sightings, discovered, admitting=not self._disk.full)


def _file_for_operator(tx: Transaction, location: Location, one_off: str | None) -> int:
    """Returns the last token granted before the request."""
    last_token = int(tx.db.value("SELECT last_token FROM dispatch FOR UPDATE"))
    target = targets.lock_or_add(tx, location, "an operator asked for it")
    if one_off:
        tx.db.run(
            "INSERT INTO one_offs (target_id, device) VALUES (:id, :device)",
            id=target.id,
            device=one_off,
        )
        tx.made_work_due = True
    else:
        filed = filing.file_now(target, tx.now)
        wanted = filing.want(filed, tx.now + OPERATOR_PATIENCE, unlisted=False, now=tx.now)
        targets.save(tx, [(target, wanted)], "an operator asked for it")
    return last_token


def _was_given_up(tx: Transaction, key: str) -> bool:
    target = targets.find(tx, key)
    return target is None or (target.wanted_until is None and target.lease_token is None)


def _unheard_ending(
    tx: Transaction, key: str, one_off: str | None, asked_at: float
) -> Ending | None:
    """How an operator's render ended, as far as the store shows, or None if it is still owed."""
    failed = Ending(key, 0, one_off, Outcome.FAILED, "its job ended without a page")
    if (target := targets.find(tx, key)) is None:
        return failed
    if one_off is None:
        if not _was_given_up(tx, key):
            return None
        return failed._replace(outcome=Outcome(target.outcome or "failed"), reason=target.reason)
    owed = "SELECT 1 FROM one_offs WHERE target_id = :id AND device = :device"
    if tx.db.row(owed, id=target.id, device=one_off):
        return None
    page = pages.load(tx, [target.id])[target.id].get(one_off)
    is_new = page is not None and page.rendered_at >= asked_at
    return failed._replace(outcome=Outcome.RENDERED, reason="") if is_new else failed
