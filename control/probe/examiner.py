"""Probes one URL. It writes nothing: `acting` does that."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from control.db import baselines
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.probe.answers import (
    STATUS,
    ProbeError,
    Reply,
    Request,
    Seen,
    moved_since,
    read_by_rule,
    read_learned,
    require_comparable,
)
from control.probe.comparison import Finding, Look, Outcome, judge_by_rule, judge_learned
from control.probe.fetcher import Fetcher
from control.probe.fields import moved, with_aspects
from control.probe.learning import request_of, worth_asking
from control.probe.noise import VOTES_TO_SETTLE, NoiseMemory
from control.probe.rules import Rulebook, Ruled
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import MINUTE
from prerender_core.tasks import log_fault
from protos.baseline_pb2 import Answer, Watch

SHARED_ANSWERS_KEPT = 1024
SHARED_RETRY = MINUTE
# More than one, because a field with few values, such as a server's name, often repeats itself.
MOST_RECHECKS = 3
READ_ON_THE_LOOP_BYTES = 8 << 10


@dataclass
class _SharedAnswer:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    look: Look | None = None
    sifted: set[int] = field(default_factory=set)
    noise: set[int] = field(default_factory=set)


class Examiner:
    """One for each pass or sample, because it remembers the answers to shared requests."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        fetcher: Fetcher,
        noise: NoiseMemory,
    ) -> None:
        self.requests = 0
        self._store = store
        self._settings = settings
        self._clock = clock
        self._fetcher = fetcher
        self._noise = noise
        self._book = Rulebook(settings.current)
        self._shared: set[int] = set()
        self._shared_answer = lru_cache(SHARED_ANSWERS_KEPT)(lambda _: _SharedAnswer())

    async def load(self, select: Callable[[Transaction], list[Subject]]) -> list[Subject]:
        """Read some URLs, and find out which of their requests are shared."""

        def read(tx: Transaction) -> tuple[list[Subject], list[int]]:
            found = select(tx)
            return found, baselines.shared_requests(tx, found, self._shared)

        found, shared = await self._store.read(read)
        self._shared.update(shared)
        return found

    async def examine(self, subject: Subject) -> Finding:
        try:
            return await self._examine(subject)
        except ProbeError as error:
            return Finding(Outcome.FAILED, str(error))
        except Exception as error:  # one URL must not end a pass or a sample
            log_fault("examination_failed", error, key=subject.key)
            return Finding(Outcome.FAILED, "it could not be examined; see the log")

    async def _examine(self, subject: Subject) -> Finding:
        if self._book.settings is not self._settings.current:
            self._book = Rulebook(self._settings.current)
            self._shared_answer.cache_clear()
        book, baseline = self._book, subject.baseline
        if ruled := book.find(subject.key):
            return judge_by_rule(subject, ruled, await self._look_by_rule(subject, ruled))
        if baseline.rule or not (baseline.watches and book.settings.probe.learn):
            return Finding(Outcome.NOTHING_TO_ASK)
        looks = await self._look_at_each(subject)
        if self._book is not book:  # some were read under other settings
            return await self._examine(subject)
        return judge_learned(subject, book.learned_recipe, looks)

    async def _look_by_rule(self, subject: Subject, ruled: Ruled) -> Look:
        baseline = subject.baseline
        is_current = baseline.recipe == ruled.recipe and baseline.watches
        old = baseline.watches[0].answer if is_current else None
        read = partial(read_by_rule, rule=ruled.rule)
        look = await self._fetch(subject, ruled.request, read, old)
        if old and look.seen and not look.seen.fields:
            raise ProbeError("the answer has none of the rule's fields")
        return look._replace(differing=moved_since(old, look.seen)) if old and look.seen else look

    async def _look_at_each(self, subject: Subject) -> dict[int, Look]:
        looks = {}
        for watch in worth_asking(subject.baseline, self._shared):
            look_at = self._look_at_shared if watch.id in self._shared else self._look_at_own
            try:
                looks[watch.id] = await look_at(subject, watch)
            except ProbeError as error:
                looks[watch.id] = Look(None, 0.0, failure=f"{watch.url[:200]}: {error}")
        return looks

    async def _look_at_own(self, subject: Subject, watch: Watch) -> Look:
        old, is_current = watch.answer, subject.baseline.recipe == self._book.learned_recipe
        look = await self._repeat(subject, watch, old if is_current else None)
        if look.seen is None:
            return look
        differing = _compare(old, look.seen)
        noise = await self._sift(subject, watch, look, differing.difference(watch.noise[:]))
        return Look(look.seen, look.asked_at, differing, noise)

    async def _look_at_shared(self, subject: Subject, watch: Watch) -> Look:
        shared, now = self._shared_answer(watch.id), self._clock.now()
        async with shared.turn:
            look = shared.look
            if look is None or (look.failure and now >= look.asked_at + SHARED_RETRY):
                try:
                    look = (await self._repeat(subject, watch, None))._replace(shared=True)
                except ProbeError as error:
                    look = Look(None, now, failure=str(error))
                shared.look = look
            if look.seen is None:
                raise ProbeError(look.failure)
            if subject.baseline.rendered_at > look.asked_at:  # the page has the later news
                return look._replace(seen=None)
            differing = _compare(watch.answer, look.seen)
            if suspects := differing.difference(watch.noise, shared.sifted, shared.noise):
                shared.noise |= await self._sift(subject, watch, look, suspects)
                shared.sifted |= suspects
            return look._replace(differing=differing, noise=shared.noise)

    async def _sift(
        self, subject: Subject, watch: Watch, look: Look, suspects: set[int]
    ) -> set[int]:
        """Find the noise among the fields that moved."""
        endpoint = self._noise.of(subject, watch, shared=look.shared)
        noise = endpoint.noise_among(suspects, watch.price_fields[:], look.asked_at)
        if noise is None:
            assert look.seen is not None
            noise = await self._recheck(subject, watch, look.seen, suspects)
            endpoint.note(suspects, noise, VOTES_TO_SETTLE if look.shared else 1)
        return noise

    async def _recheck(
        self, subject: Subject, watch: Watch, seen: Seen, suspects: set[int]
    ) -> set[int]:
        """The fields that differ between back-to-back fetches."""
        await self._clock.sleep(self._book.settings.probe.recheck_after)
        prices = set(watch.price_fields)
        noise: set[int] = set()
        for _ in range(MOST_RECHECKS):
            earlier, again = seen, (await self._repeat(subject, watch, None)).seen
            if again is None or (STATUS in again.fields) != (STATUS in earlier.fields):
                raise ProbeError("its status differs from one fetch to the next")
            require_comparable(watch.answer, seen := again)
            # A real change can fall between two fetches, so a price that then rests is no noise.
            noise = (noise - prices) | with_aspects(moved(earlier.sums, seen.sums))
            if suspects <= noise - prices:
                break
        return noise

    async def _repeat(self, subject: Subject, watch: Watch, unless: Answer | None) -> Look:
        settings = self._book.settings.probe
        read = partial(read_learned, settings=settings, is_document=watch.is_document)
        return await self._fetch(subject, request_of(watch), read, unless)

    async def _fetch(
        self,
        subject: Subject,
        request: Request,
        read: Callable[[Reply], Seen],
        unless: Answer | None,
    ) -> Look:
        self.requests += 1
        request = self._book.with_cookies(request, subject.key, subject.route)
        reply, asked_at = await self._fetcher.fetch(request, unless)
        if reply.status == 304 and unless:
            return Look(None, asked_at)
        is_small = len(reply.body) <= READ_ON_THE_LOOP_BYTES
        return Look(read(reply) if is_small else await asyncio.to_thread(read, reply), asked_at)


def _compare(old: Answer, seen: Seen) -> set[int]:
    require_comparable(old, seen)
    return moved_since(old, seen)
