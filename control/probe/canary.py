"""Notices a change of most pages at once, long before a pass would have found them all."""

import asyncio
from functools import partial
from itertools import batched

from control.db import baselines, invalidations, passes, samples
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from control.probe.acting import Action, Actor
from control.probe.comparison import Outcome
from control.probe.examiner import Examiner
from control.probe.walk import FETCHERS
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.probe import CanarySettings
from protos.baseline_pb2 import Baseline
from protos.probe_pb2 import CanaryReading

_COMPARED = (Outcome.UNCHANGED, Outcome.CHANGED, Outcome.SOFT, Outcome.UNWATCHED)


def trips(reading: CanaryReading, settings: CanarySettings) -> bool:
    is_enough = reading.compared >= settings.min_compared
    return is_enough and reading.changed > settings.threshold * reading.compared


def as_last_sampled(subject: Subject, sample: Baseline | None) -> tuple[Subject, bool]:
    """The URL with the canary's own last answers, since passes and renders replace the baseline.

    Also returns whether it had any that can be compared.
    """
    baseline = Baseline()
    baseline.CopyFrom(subject.baseline)
    baseline.awaits_render = True  # the page's claims are a pass's business
    watches = sample.watches if sample and sample.recipe == baseline.recipe else ()
    answers = {watch.id: watch.answer for watch in watches}
    for watch in baseline.watches:
        if watch.id in answers:
            watch.answer.CopyFrom(answers[watch.id])
    is_comparable = any(watch.id in answers for watch in baseline.watches)
    return subject._replace(baseline=baseline), is_comparable


class Canary:
    """One round of samples."""

    def __init__(
        self, store: Store, settings: LiveSettings, examiner: Examiner, actor: Actor
    ) -> None:
        self._store = store
        self._settings = settings
        self._examiner = examiner
        self._actor = actor

    async def run(self) -> list[CanaryReading]:
        groups = await self._store.read(samples.choose_canary)
        await self._store.write(samples.forget_canary_but, groups)
        readings = []
        for (route, rule), ids in groups.items():
            reading = CanaryReading(route=route, rule=rule, sampled=len(ids))
            answers, changed = await self._sample(ids, reading)
            if not self._settings.current.probe.enabled:
                break
            is_reseeding = await self._store.write(_record, reading, answers)
            readings.append(reading)
            # After a trip they are the reseed's, which keeps the trip reversible.
            for some in batched([] if is_reseeding else changed, FETCHERS):
                subjects = await self._examiner.load(partial(baselines.subjects, ids=some))
                await asyncio.gather(*map(self._probe, subjects))
        return readings

    async def _sample(
        self, ids: list[int], reading: CanaryReading
    ) -> tuple[dict[int, Baseline], list[int]]:
        previous = await self._store.read(samples.canary_samples, ids)
        answers, changed = {}, []
        for some in batched(ids, FETCHERS):
            if not self._settings.current.probe.enabled:
                break
            subjects = await self._examiner.load(partial(baselines.subjects, ids=some))
            sampled = [as_last_sampled(subject, previous.get(subject.id)) for subject in subjects]
            findings = await asyncio.gather(*(self._examiner.examine(s) for s, _ in sampled))
            for (subject, is_comparable), finding in zip(sampled, findings, strict=True):
                if finding.outcome is Outcome.FAILED:
                    reading.errors += 1
                    continue
                answers[subject.id] = finding.baseline or subject.baseline
                if finding.outcome in (Outcome.CHANGED, Outcome.SOFT):
                    changed.append(subject.id)
                if is_comparable and finding.outcome in _COMPARED:
                    reading.compared += 1
                    reading.changed += finding.outcome is Outcome.CHANGED
        return answers, changed

    async def _probe(self, subject: Subject) -> None:
        """A change that the canary has seen is known, so it does not wait for a pass."""
        finding = await self._examiner.examine(subject)
        if finding.baseline:
            await self._actor.wait_for_slot()
            await self._actor.start(Action(subject, finding))


def _record(tx: Transaction, reading: CanaryReading, answers: dict[int, Baseline]) -> bool:
    """The sample, the invalidation and the reseed commit together. Returns whether one is on."""
    route = reading.route
    is_reseeding = passes.is_reseeding(tx, route)
    reading.MergeFrom(CanaryReading(at=timestamp(tx.now)))
    reading.tripped = not is_reseeding and trips(reading, tx.settings.probe.canary)
    if reading.tripped:
        reason = f"the canary found {reading.changed} of {reading.compared} pages changed"
        invalidations.invalidate(tx, route, reason)
        passes.request(tx, passes.CANARY, route, reseed=True)
    samples.put_canary(tx, reading, answers)
    return is_reseeding or reading.tripped
