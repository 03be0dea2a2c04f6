"""Crawlers and operators who want a render now."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from control.db import dispatch, holds, invalidations, pages, sitemaps, targets, telemetry
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.maintenance.disk import DiskLimit
from control.model.admission import after_visit, discover, reason_not_to_wait, was_just_rendered
from control.model.decision import Outcome
from control.model.outages import site_of
from control.model.target import NOT_A_PAGE, Cause, Target
from control.model.transitions import file_first, want
from control.schedule.discovery import Discovery
from control.schedule.dispatcher import Dispatcher
from control.schedule.fleet import JobEnd
from prerender_core.clock import Clock
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from protos.edge_pb2 import Visit

# Word of a job that ended on another control plane may be lost, so the store is asked too.
ASK_THE_STORE_EVERY = 2.0


class CrawlerVisit(NamedTuple):
    location: Location
    kind: Visit.Kind.ValueType


class WaitResult(NamedTuple):
    finished: bool
    reason: str


class Demand:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        dispatcher: Dispatcher,
        discovery: Discovery,
        disk: DiskLimit,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._dispatcher = dispatcher
        self._discovery = discovery
        self._disk = disk

    async def report(self, visits: Sequence[CrawlerVisit], counts: Mapping[str, int]) -> None:
        for batch in batched(visits, BATCH_ROWS):
            missed = (location for location, kind in batch if kind == Visit.KIND_MISSED)
            await self._store.write(self._record, batch, await self._discovery.screen(missed))
        if counts:
            await self._store.write(telemetry.count, counts)

    async def await_render(self, location: Location, seconds: float) -> WaitResult:
        """Record a crawler's miss, and wait for the render if it can plausibly be done in time."""
        deadline = asyncio.get_running_loop().time() + seconds
        fleet = self._dispatcher.fleet
        with self._dispatcher.waiters.watching(location.key) as ends:
            # Shielded: the miss is recorded even if the crawler has hung up.
            if answer := await asyncio.shield(self._file_miss(location, seconds)):
                return answer
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while ended := await ends.get():
                        if ended.outcome is Outcome.LOST and not fleet.everywhere().slots:
                            return WaitResult(False, "no_renderer")
                        if ended.outcome.is_decided and not ended.one_off:
                            return WaitResult(True, ended.outcome)
        return WaitResult(False, "timeout")

    async def render_now(self, location: Location, device: str) -> JobEnd:
        """Wait for a render that starts after this call. Another device's is a one-off."""
        store, key, asked_at = self._store, location.key, self._clock.now()
        one_off = None if device in self._settings.current.devices.default else device
        with self._dispatcher.waiters.watching(key) as ends:
            last_token = await store.write(_file_for_operator, location, one_off)
            if await store.read(dispatch.is_paused):
                raise OperatorError("rendering is paused, so the URL waits; run prerender resume")
            while True:
                try:
                    ended = await asyncio.wait_for(ends.get(), ASK_THE_STORE_EVERY)
                except TimeoutError:
                    unheard = await store.read(_unheard_end, key, one_off, asked_at)
                    if unheard and ends.empty():
                        return unheard
                    continue
                if ended.one_off == one_off and ended.token > last_token:
                    if ended.outcome.is_decided:
                        return ended
                    if one_off is not None or await store.read(_was_given_up, key):
                        return ended._replace(outcome=Outcome.FAILED)

    async def _file_miss(self, location: Location, seconds: float) -> WaitResult | None:
        """Record a miss and file its render. Return a result if there is nothing to wait for."""
        screened = await self._discovery.screen([location])
        fleet, now = self._dispatcher.fleet.everywhere(), self._clock.now()
        queued = self._dispatcher.waiting_ahead_of(location.key)
        rate = self._settings.current.render.max_per_second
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
    ) -> WaitResult | None:
        rows = self._record(tx, [CrawlerVisit(location, Visit.KIND_MISSED)], screened)
        if (target := rows.get(location.key)) is None:
            return WaitResult(False, screened.get(location.key) or "retired")
        is_held = not holds.in_force(tx).keys().isdisjoint((target.route, site_of(target.key)))
        if reason := reason_not_to_wait(target, tx.now, held=is_held):
            return WaitResult(reason == "rendered" or reason in NOT_A_PAGE, reason)
        if not in_time:
            return WaitResult(False, "no_renderer")
        unlisted = not target.listed and sitemaps.has_sitemap(tx, location.site)
        if target.lease_token is None:
            if dispatch.is_paused(tx):
                return WaitResult(False, "paused")
            if not in_time[unlisted]:
                return WaitResult(False, "busy")
        wanted = want(target, tx.now + seconds, tx.now, unlisted=unlisted)
        targets.save(tx, [(target, wanted)])
        return None

    def _record(
        self, tx: Transaction, visits: Sequence[CrawlerVisit], screened: Mapping[str, str | None]
    ) -> dict[str, Target]:
        telemetry.count(tx, Counter(f"refused_{why}" for why in screened.values() if why))
        discovered = {key for key, refusal in screened.items() if refusal is None}
        return record_visits(tx, visits, discovered, admitting=not self._disk.full)


def record_visits(
    tx: Transaction, visits: Sequence[CrawlerVisit], discovered: Collection[str], *, admitting: bool
) -> dict[str, Target]:
    """Apply visits, adding the `discovered` keys, and return the rows as they now stand."""
    added = {
        location.key: discover(location, tx.now, visited=True, admitting=admitting)
        for location, _ in visits
        if location.key in discovered
    }
    targets.add(tx, list(added.values()), "a crawler asked for it")
    before = targets.lock_keys(tx, (visit.location.key for visit in visits))
    after, scopes = dict(before), invalidations.in_force(tx)
    for location, kind in visits:
        if row := after.get(location.key):
            invalidated_at = scopes.covering(row.route)
            after[row.key] = after_visit(
                row,
                kind,
                tx.now,
                served=was_just_rendered(row, invalidated_at, tx.settings.serve.stale_for, tx.now),
                admitting=admitting,
                verdict_in_doubt=_has_invalidated_verdict(tx, row, invalidated_at),
            )
    targets.save(tx, ((before[key], after[key]) for key in before), "a crawler asked for it")
    return after


def _has_invalidated_verdict(tx: Transaction, row: Target, invalidated_at: float) -> bool:
    if row.cause is not Cause.PAGE or not invalidated_at:
        return False
    return any(it.verified_at <= invalidated_at for it in pages.verdicts(tx, row.id).values())


def _file_for_operator(tx: Transaction, location: Location, one_off: str | None) -> int:
    """File a render, and return the last token that was granted before it."""
    last_token = dispatch.lock(tx).last_token
    target = targets.lock_or_add(tx, location, "an operator asked for it")
    if one_off:
        dispatch.add_one_off(tx, target.id, one_off)
    else:
        targets.save(tx, [(target, file_first(target, tx.now))], "an operator asked for it")
    return last_token


def _was_given_up(tx: Transaction, key: str) -> bool:
    target = targets.find(tx, key)
    return target is None or (target.wanted_until is None and target.lease_token is None)


def _unheard_end(tx: Transaction, key: str, one_off: str | None, asked_at: float) -> JobEnd | None:
    """Read from the store how an operator's render ended, or return None if it is still owed."""
    failed = JobEnd(key, 0, one_off, Outcome.FAILED, "its job ended without a page")
    if (target := targets.find(tx, key)) is None:
        return failed
    if one_off is None:
        if not _was_given_up(tx, key):
            return None
        return failed._replace(outcome=Outcome(target.outcome or "failed"), reason=target.reason)
    if dispatch.is_one_off_owed(tx, target.id, one_off):
        return None
    page = pages.load(tx, [target.id])[target.id].get(one_off)
    is_new = page is not None and page.rendered_at >= asked_at
    return failed._replace(outcome=Outcome.RENDERED, reason="") if is_new else failed
