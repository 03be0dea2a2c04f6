"""Notices a change of most of a template's pages, long before a pass would have found them all."""

import asyncio
from collections import defaultdict
from functools import partial
from itertools import batched

from control.db import baselines, dispatch, invalidations, pages, passes, samples, targets
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.page import StoredPage, summarised
from control.model.passes import template_scope
from control.model.target import Target
from control.model.timestamps import timestamp
from control.probe import confirming
from control.probe.acting import Action, Actor
from control.probe.checker import Checker
from control.probe.comparison import expected
from control.probe.passes import FETCHERS
from control.probe.verdicts import CheckOutcome, CheckVerdict, copy_of
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.probe import CanarySettings
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Baseline
from protos.probe_pb2 import CanaryReading

_NOT_COMPARED = (CheckOutcome.FAILED, CheckOutcome.NOTHING_TO_ASK, CheckOutcome.SEEDED)


def trips(compared: int, changed: int, settings: CanarySettings) -> bool:
    return compared >= settings.min_compared and changed > settings.threshold * compared


def mark_tripped(readings: list[CanaryReading], settings: CanarySettings) -> None:
    """Judge one route's templates. Those too small to trip alone are judged together."""
    suspect = [r for r in readings if r.moved > settings.threshold * r.compared]
    if trips(sum(r.compared for r in suspect), sum(r.moved for r in suspect), settings):
        for reading in suspect:
            reading.tripped = True


def as_last_sampled(subject: Subject, sample: Baseline | None) -> tuple[Subject, bool]:
    """Give a URL the canary's own last answers, since passes and renders replace its baseline.

    Also return whether it had any that can be compared.
    """
    baseline = copy_of(subject.baseline)
    baseline.awaits_render = True  # the page's claims are a pass's business
    if sample is None or sample.recipe != baseline.recipe:
        return subject._replace(baseline=baseline), False
    watched = {watch.id: watch.answer for watch in sample.watches}
    for watch in baseline.watches:
        if watch.id in watched:
            watch.answer.CopyFrom(watched[watch.id])
    is_comparable = any(watch.id in watched for watch in baseline.watches)
    if sample.template == baseline.template and not baseline.rule:
        for was, made in zip(sample.inputs, baseline.inputs, strict=False):
            if was.id == made.id:
                made.latest.CopyFrom(expected(was))
                is_comparable = True
    return subject._replace(baseline=baseline), is_comparable


class Canary:
    """One round of samples."""

    def __init__(
        self, store: Store, settings: LiveSettings, checker: Checker, actor: Actor
    ) -> None:
        self._store = store
        self._settings = settings
        self._checker = checker
        self._actor = actor

    async def run(self) -> list[CanaryReading]:
        groups = await self._store.read(samples.choose_canary)
        await self._store.write(samples.forget_canary_but, groups)
        by_route = defaultdict(list)
        for (route, rule, template), ids in groups.items():
            reading = CanaryReading(route=route, rule=rule, template=template, sampled=len(ids))
            by_route[route].append((reading, ids))
        readings = []
        for route, sampled in by_route.items():
            taken = [(reading, *await self._sample(ids, reading)) for reading, ids in sampled]
            if not self._settings.current.probe.enabled:
                break
            readings += await self._judge(route, taken)
        return readings

    async def _sample(
        self, ids: list[int], reading: CanaryReading
    ) -> tuple[dict[int, Baseline], list[int]]:
        """Count a template's changes. Return its answers, and the URLs that have changed."""
        previous = await self._store.read(samples.canary_samples, ids)
        answers, changed = {}, []
        for some in batched(ids, FETCHERS):
            if not self._settings.current.probe.enabled:
                break
            subjects = await self._checker.load(partial(baselines.subjects, ids=some))
            sampled = [as_last_sampled(subject, previous.get(subject.id)) for subject in subjects]
            checks = await asyncio.gather(*(self._checker.check(s) for s, _ in sampled))
            for (subject, is_comparable), check in zip(sampled, checks, strict=True):
                if check.outcome is CheckOutcome.FAILED:
                    reading.errors += 1
                    continue
                answers[subject.id] = check.baseline or subject.baseline
                if check.verdict is CheckVerdict.CHANGED:
                    changed.append(subject.id)
                    reading.changed += 1
                if is_comparable and check.outcome not in _NOT_COMPARED:
                    reading.compared += 1
                    reading.moved += check.outcome is CheckOutcome.CHANGED
        return answers, changed

    async def _judge(
        self, route: str, taken: list[tuple[CanaryReading, dict[int, Baseline], list[int]]]
    ) -> list[CanaryReading]:
        store, readings = self._store, [reading for reading, _, _ in taken]
        reseeded = set(await store.read(passes.being_reseeded))
        open_to_trips = [
            reading
            for reading in readings
            if reseeded.isdisjoint((ALL_ROUTES, route, template_scope(reading.template)))
        ]
        mark_tripped(open_to_trips, self._settings.current.probe.canary)
        tripped = [reading for reading in readings if reading.tripped]
        stamp = None
        if tripped and len(tripped) < len(readings):
            # An invalidation covers a route, so the other templates' pages are first verified.
            stamp, spared = await store.write(_reserve_stamps)
            others = targets.on_route(route) & baselines.outside([r.template for r in tripped])
            await store.walk(others, partial(_spare, stamp, spared))
        answers = {i: answer for _, some, _ in taken for i, answer in some.items()}
        await store.write(_record, readings, answers, stamp)
        # After a trip the changes are the reseed's, which keeps the trip reversible.
        changed = [i for r, _, ids in taken if r in open_to_trips and not r.tripped for i in ids]
        for some in batched(changed, FETCHERS):
            subjects = await self._checker.load(partial(baselines.subjects, ids=some))
            await asyncio.gather(*map(self._act_on, subjects))
        return readings

    async def _act_on(self, subject: Subject) -> None:
        """Act on a change that the canary has seen, since it is known and need not wait."""
        check = await self._checker.check(subject)
        if check.baseline:
            await self._actor.wait_for_slot()
            await self._actor.start(Action(subject, check))


def _reserve_stamps(tx: Transaction) -> tuple[float, float]:
    return dispatch.next_stamp(tx), dispatch.next_stamp(tx)


def _spare(coming: float, stamp: float, tx: Transaction, rows: list[Target]) -> int:
    """Keep pages clear of the `coming` invalidation, unless an earlier one covers them."""
    scopes, stored = invalidations.in_force(tx), pages.load(tx, [row.id for row in rows])
    rewritten: list[StoredPage] = []
    edits = []
    for row in rows:
        covering = scopes.covering(row.route)
        served = {d: page for d, page in stored[row.id].items() if page.verified_at > covering}
        if served or not covering:
            confirming.heal(tx, row, served, coming, stamp)
        rewritten += served.values()
        devices = tx.settings.devices.default
        edits.append((row, summarised(row, stored[row.id] | served, devices, tx.now)))
    pages.put(tx, rewritten)
    return targets.save(tx, edits)


def _record(
    tx: Transaction,
    readings: list[CanaryReading],
    answers: dict[int, Baseline],
    stamp: float | None,
) -> None:
    """Commit a route's sample, its invalidation and its reseeds together."""
    for reading in readings:
        reading.MergeFrom(CanaryReading(at=timestamp(tx.now)))
    samples.put_canary(tx, readings, answers)
    if not (tripped := [reading for reading in readings if reading.tripped]):
        return
    route, names = tripped[0].route, sorted({reading.template for reading in tripped})
    changed, compared = sum(r.moved for r in tripped), sum(r.compared for r in tripped)
    reason = f"the canary found {changed} of {compared} pages changed"
    if stamp is not None:
        reason += f", and it covers only their template ({', '.join(names)[:200]})"
    invalidations.invalidate(tx, route, reason, stamp, by_canary=True)
    is_partial = stamp is not None and all(names)
    for scope in map(template_scope, names) if is_partial else [route]:
        passes.request(tx, passes.CANARY, scope, reseed=True)
