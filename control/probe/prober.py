"""Decides what the probe does next, and runs it."""

import asyncio
from collections.abc import AsyncIterator

from control.db import notes, passes
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.passes import next_start
from control.pacing import Alarm, repeat
from control.probe.acting import Actor
from control.probe.canary import Canary
from control.probe.deploys import Deploys
from control.probe.examiner import Examiner
from control.probe.fetcher import Fetcher, Send
from control.probe.noise import NoiseMemory
from control.probe.walk import Walk
from control.singletons import Singletons
from prerender_core.clock import Clock
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.telemetry.catalogue import CANARY_TRIPS
from prerender_core.telemetry.meters import Meters
from protos.probe_pb2 import CanaryReading, ProbePass

# Another control plane may put a pass in line, and samples are rendered, without ringing an alarm.
TICK = 5.0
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
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._meters = meters
        self._fetcher = Fetcher(send, settings, clock)
        self._noise = NoiseMemory()
        self._actor = Actor(store, settings)
        self._deploys = Deploys(store, settings, self._fetcher)
        self._singletons = singletons
        self._pass_due = Alarm(clock, rung_by=settings)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(repeat("probe", self._pass_due, self._next_pass))
            jobs.create_task(repeat("canary", Alarm(self._clock), self._between_passes))

    async def request_pass(self, *, dry_run: bool, reseed: bool) -> AsyncIterator[ProbePass]:
        """Reports on the pass for as long as it waits or runs."""
        self._require_enabled()
        store, pause = self._store, FOLLOW_SECONDS
        pass_id = await store.write(passes.request, passes.OPERATOR, dry_run=dry_run, reseed=reseed)
        self._pass_due.ring()
        while found := await store.read(passes.read, pass_id):
            yield found[0]
            if found[0].state not in ("waiting", "running"):
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, FOLLOW_SECONDS_LATER)

    async def sample(self) -> list[CanaryReading]:
        self._require_enabled()
        async with self._singletons.alone("canary"):
            await self._store.write(_note_sampled)
            readings = await Canary(
                self._store, self._settings, self._examiner(), self._actor
            ).run()
        for reading in readings:
            if reading.tripped:
                self._meters.values(CANARY_TRIPS)[(reading.route,)] += 1
                self._pass_due.ring()
        return readings

    @property
    def rate(self) -> float:
        return self._fetcher.rate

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
        if not (report.cursor or report.dry_run or report.reseed):
            await self._deploys.check()
        await Walk(
            store, self._settings, self._clock, self._examiner(), self._actor, self._meters, report
        ).run()
        return now

    async def _between_passes(self) -> float:
        store, settings = self._store, self._settings.current.probe
        if settings.enabled:
            await self._deploys.conclude()
            if settings.canary.enabled and settings.mode != "manual":
                last = await store.read(_sampled_at) or await store.write(_note_sampled)
                if self._clock.now() >= last + settings.canary.interval:
                    await self.sample()
                    await self._deploys.check()
        return self._clock.now() + min(TICK, settings.canary.interval)

    def _examiner(self) -> Examiner:
        return Examiner(self._store, self._settings, self._clock, self._fetcher, self._noise)

    def _require_enabled(self) -> None:
        if not self._settings.current.probe.enabled:
            raise OperatorError("the probe is disabled; set probe.enabled to true")


def _sampled_at(tx: Transaction) -> float | None:
    moment = float(notes.get(tx, _CANARY_NOTE) or "inf")
    return moment if moment <= tx.now else None


def _note_sampled(tx: Transaction) -> float:
    notes.put(tx, _CANARY_NOTE, repr(tx.now))
    return tx.now
