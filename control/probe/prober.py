"""Decides what the probe does next, and runs it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial

from control.db import notes, passes, templates
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.passes import next_start
from control.pacing import Alarm, repeat
from control.probe.acting import Actor
from control.probe.canary import Canary
from control.probe.checker import Checker, ExplainLoss
from control.probe.deploys import Deploys
from control.probe.experiments import revive_lost
from control.probe.fetcher import Fetcher, Send
from control.probe.passes import PassRunner
from control.probe.render_checks import file_render_checks
from control.probe.single import SingleChecker
from control.singletons import Singletons
from prerender_core.clock import Clock
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import DAY, MINUTE
from prerender_core.telemetry.catalogue import CANARY_TRIPS
from prerender_core.telemetry.meters import Meters
from protos.probe_pb2 import CanaryReading, ProbePass, RunProbeRequest

# Another control plane may put a pass in line, and samples are rendered, without ringing an alarm.
TICK = 5.0
FOLLOW_UP_EVERY = 2.0
DEPLOY_SHOWN_FOR = 7 * DAY
FOLLOW_SECONDS = 0.05
FOLLOW_SECONDS_LATER = 1.0

_CANARY_NOTE = "canary_sampled_at"


class Prober:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        send: Send,
        meters: Meters,
        singletons: Singletons,
        explain_loss: ExplainLoss,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._meters = meters
        self._fetcher = Fetcher(send, settings, clock)
        self._checker = partial(Checker, store, settings, clock, self._fetcher, explain_loss)
        self._actor = Actor(store, settings)
        self.single = SingleChecker(
            store, settings, clock, self._fetcher, self._actor, explain_loss
        )
        self._deploys = Deploys(store, settings, self._fetcher)
        self._singletons = singletons
        self._runner: PassRunner | None = None
        self._pass_due = Alarm(clock, rung_by=settings)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(repeat("probe", self._pass_due, self._next_pass))
            jobs.create_task(repeat("canary", Alarm(self._clock), self._between_passes))
            jobs.create_task(repeat("deploys", Alarm(self._clock), self._follow_up))
            jobs.create_task(repeat("templates", Alarm(self._clock), self._tend_templates))

    async def request_pass(self, asked: RunProbeRequest) -> AsyncIterator[ProbePass]:
        """Ask for a pass, and report on it for as long as it waits or runs."""
        self._require_enabled()
        store, pause = self._store, FOLLOW_SECONDS
        pass_id = await store.write(_put_in_line, asked)
        self._pass_due.ring()
        while found := await store.read(passes.read, pass_id):
            yield found[0]
            if found[0].state not in ("waiting", "running"):
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, FOLLOW_SECONDS_LATER)

    async def cancel(self, pass_id: int) -> ProbePass:
        """Cancel a pass. If another control plane runs it, it stops at its next heartbeat."""
        report = await self._store.write(passes.cancel, pass_id)
        if self._runner:
            self._runner.beat_now()
        return report

    async def sample(self) -> list[CanaryReading]:
        self._require_enabled()
        async with self._singletons.alone("canary"):
            await self._store.write(_note_sampled)
            readings = await Canary(self._store, self._settings, self._checker(), self._actor).run()
        for reading in readings:
            if reading.tripped:
                self._meters.values(CANARY_TRIPS)[(reading.route,)] += 1
                self._pass_due.ring()
        return readings

    @property
    def rate(self) -> float:
        return self._fetcher.rate

    @property
    def uncounted_requests(self) -> Counter[str]:
        """By host, those that the store has not been told of yet."""
        return self._fetcher.sent.copy()

    @property
    def actions_in_flight(self) -> int:
        return self._actor.in_flight

    async def _next_pass(self) -> float:
        store, settings = self._store, self._settings.current.probe
        now = self._clock.now()
        if not settings.enabled:
            return now + TICK
        if (pass_id := await store.read(passes.first_in_line)) is None:
            last = await store.read(passes.last_start) or await store.write(passes.start_counting)
            if (due_at := next_start(settings, last)) > now:
                return min(due_at, now + TICK)
            pass_id = await store.write(passes.request, passes.SCHEDULE)
        report = await store.write(passes.begin, pass_id)
        checker = self._checker()
        self._runner = PassRunner(
            store, self._settings, self._clock, checker, self._actor, self._meters, report
        )
        looks_for_deploys = not (report.cursor or report.dry_run or report.reseed)
        try:
            await self._runner.run(self._deploys.look(checker) if looks_for_deploys else None)
        finally:
            self._runner = None
        return now

    async def _follow_up(self) -> float:
        """Act on what passes and renders have left to be done."""
        await self.single.store_counts()
        if self._settings.current.probe.enabled:
            await self._deploys.conclude()
            await self._store.write(file_render_checks)
        return self._clock.now() + FOLLOW_UP_EVERY

    async def _tend_templates(self) -> float:
        await self._store.write(_tend_templates)
        return self._clock.now() + MINUTE

    async def _between_passes(self) -> float:
        store, settings = self._store, self._settings.current.probe
        if settings.enabled and settings.canary.enabled and settings.mode != "manual":
            last = await store.read(_sampled_at) or await store.write(_note_sampled)
            if self._clock.now() >= last + settings.canary.interval:
                await self.sample()
                await self._deploys.look(self._checker())
        return self._clock.now() + min(TICK, settings.canary.interval)

    def _require_enabled(self) -> None:
        if not self._settings.current.probe.enabled:
            raise OperatorError("the probe is disabled; set probe.enabled to true")


def _tend_templates(tx: Transaction) -> None:
    if tx.settings.probe.enabled:
        revive_lost(tx)
    templates.delete_unused(tx, tx.now - DEPLOY_SHOWN_FOR)


def _put_in_line(tx: Transaction, asked: RunProbeRequest) -> int:
    if asked.expect_no_other:
        passes.refuse_a_second(tx)
    return passes.request(tx, passes.OPERATOR, dry_run=asked.dry_run, reseed=asked.reseed)


def _sampled_at(tx: Transaction) -> float | None:
    moment = float(notes.get(tx, _CANARY_NOTE) or "inf")
    return moment if moment <= tx.now else None


def _note_sampled(tx: Transaction) -> float:
    notes.put(tx, _CANARY_NOTE, repr(tx.now))
    return tx.now
