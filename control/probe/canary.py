"""Notices a change of most pages at once, long before a pass would have found them all."""

import asyncio
from collections import defaultdict
from functools import partial
from itertools import batched

from control.invalidation import scopes
from control.probe import baselines, passes
from control.probe.acting import Action, Actor
from control.probe.baselines import PROBED, Subject
from control.probe.comparison import Outcome
from control.probe.examiner import Examiner
from control.probe.walk import FETCHERS
from control.store import Store, Transaction
from control.timestamps import timestamp
from prerender_core.settings.probe import CanarySettings
from protos.baseline_pb2 import Baseline
from protos.probe_pb2 import CanaryReading

# Multiplying by this scatters the ids, so the same URLs are chosen each time, from all over.
_SAMPLE = f"""
    SELECT route, rule, id FROM (
        SELECT t.route, b.rule, t.id, row_number() OVER (
            PARTITION BY t.route, b.rule ORDER BY t.id * 2654435761 % 4294967296
        ) AS place
        FROM targets t JOIN baselines b ON b.target_id = t.id
        WHERE {PROBED} AND b.probed_at IS NOT NULL
    ) AS ranked WHERE place <= :size ORDER BY route, rule, id
"""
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

    def __init__(self, store: Store, examiner: Examiner, actor: Actor) -> None:
        self._store = store
        self._examiner = examiner
        self._actor = actor

    async def run(self) -> list[CanaryReading]:
        groups = await self._store.read(_choose)
        await self._store.write(_forget_all_but, groups)
        readings = []
        for (route, rule), ids in groups.items():
            reading = CanaryReading(route=route, rule=rule, sampled=len(ids))
            samples, changed = await self._sample(ids, reading)
            if not self._store.settings.current.probe.enabled:
                break
            is_reseeding = await self._store.write(_record, reading, samples)
            readings.append(reading)
            # After a trip they are the reseed's, which keeps the trip reversible.
            for some in batched([] if is_reseeding else changed, FETCHERS):
                subjects = await self._examiner.load(partial(baselines.subjects, ids=some))
                await asyncio.gather(*map(self._probe, subjects))
        return readings

    async def _sample(
        self, ids: list[int], reading: CanaryReading
    ) -> tuple[dict[int, Baseline], list[int]]:
        previous = await self._store.read(_samples, ids)
        samples, changed = {}, []
        for some in batched(ids, FETCHERS):
            if not self._store.settings.current.probe.enabled:
                break
            subjects = await self._examiner.load(partial(baselines.subjects, ids=some))
            sampled = [as_last_sampled(subject, previous.get(subject.id)) for subject in subjects]
            findings = await asyncio.gather(*(self._examiner.examine(s) for s, _ in sampled))
            for (subject, is_comparable), finding in zip(sampled, findings, strict=True):
                if finding.outcome is Outcome.FAILED:
                    reading.errors += 1
                    continue
                samples[subject.id] = finding.baseline or subject.baseline
                if finding.outcome in (Outcome.CHANGED, Outcome.SOFT):
                    changed.append(subject.id)
                if is_comparable and finding.outcome in _COMPARED:
                    reading.compared += 1
                    reading.changed += finding.outcome is Outcome.CHANGED
        return samples, changed

    async def _probe(self, subject: Subject) -> None:
        """A change that the canary has seen is known, so it does not wait for a pass."""
        finding = await self._examiner.examine(subject)
        if finding.baseline:
            await self._actor.wait_for_slot()
            await self._actor.start(Action(subject, finding))


def readings(tx: Transaction) -> list[CanaryReading]:
    stored = tx.db.column("SELECT reading FROM canary_readings ORDER BY route, rule")
    return [CanaryReading.FromString(reading) for reading in stored]


def _choose(tx: Transaction) -> dict[tuple[str, str], list[int]]:
    groups = defaultdict(list)
    for route, rule, target_id in tx.db.rows(_SAMPLE, size=tx.settings.probe.canary.sample):
        groups[route, rule].append(target_id)
    return groups


def _forget_all_but(tx: Transaction, groups: dict[tuple[str, str], list[int]]) -> None:
    chosen = [target_id for ids in groups.values() for target_id in ids]
    tx.db.run("DELETE FROM canary_samples WHERE NOT target_id IN :ids", ids=[0, *chosen])
    tx.db.run_many(
        "DELETE FROM canary_readings WHERE route = :route AND rule = :rule",
        [
            {"route": r.route, "rule": r.rule}
            for r in readings(tx)
            if (r.route, r.rule) not in groups
        ],
    )


def _samples(tx: Transaction, ids: list[int]) -> dict[int, Baseline]:
    rows = tx.db.rows("SELECT target_id, data FROM canary_samples WHERE target_id IN :ids", ids=ids)
    return {target_id: Baseline.FromString(data) for target_id, data in rows}


def _record(tx: Transaction, reading: CanaryReading, samples: dict[int, Baseline]) -> bool:
    """The sample, the invalidation and the reseed commit together. Returns whether one is on."""
    route = reading.route
    is_reseeding = passes.is_reseeding(tx, route)
    reading.MergeFrom(CanaryReading(at=timestamp(tx.now)))
    reading.tripped = not is_reseeding and trips(reading, tx.settings.probe.canary)
    if reading.tripped:
        reason = f"the canary found {reading.changed} of {reading.compared} pages changed"
        scopes.invalidate(tx, route, reason)
        passes.request(tx, passes.CANARY, route, reseed=True)
    tx.db.run_many(
        "INSERT INTO canary_samples SELECT id, :data FROM targets WHERE id = :id"
        " ON CONFLICT (target_id) DO UPDATE SET data = excluded.data",
        [{"id": i, "data": sample.SerializeToString()} for i, sample in samples.items()],
    )
    tx.db.run(
        "INSERT INTO canary_readings VALUES (:route, :rule, :reading)"
        " ON CONFLICT (route, rule) DO UPDATE SET reading = excluded.reading",
        route=route,
        rule=reading.rule,
        reading=reading.SerializeToString(),
    )
    return is_reseeding or reading.tripped
