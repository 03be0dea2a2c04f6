"""Decides what the probe does next, and runs it."""

import asyncio
from collections.abc import AsyncIterator

from control.cluster.singletons import Singletons
from control.ledger import notes
from control.pacing import Alarm, repeat
from control.probe import passes, reports
from control.probe.acting import Actor
from control.probe.canary import Canary
from control.probe.deploys import Deploys
from control.probe.examiner import Examiner
from control.probe.fetcher import Fetcher, Send
from control.probe.noise import NoiseMemory
from control.probe.timing import next_start
from control.probe.walk import Walk
from control.store import Store, Transaction
from prerender_core.errors import OperatorError
from prerender_core.telemetry.catalogue import CANARY_TRIPS
from prerender_core.telemetry.meters import Meters
from protos.probe_pb2 import CanaryReading, ProbePass, ProbeStatus

# Another control plane may put a pass in line, and samples are rendered, without ringing an alarm.
TICK = 5.0
FOLLOW_SECONDS = 0.05
FOLLOW_SECONDS_LATER = 1.0

_CANARY_NOTE = "canary_sampled_at"


class Prober:
    def __init__(self, store: Store, send: Send, meters: Meters, singletons: Singletons) -> None:
        self._store = store
        self._meters = meters
        self._fetcher = Fetcher(send, store.settings, store.clock)
        self._noise = NoiseMemory()
        self._actor = Actor(store)
        self._deploys = Deploys(store, self._fetcher)
        self._singletons = singletons
        self._pass_due = Alarm(store.clock)
        store.settings.on_change(lambda _: self._pass_due.ring())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(repeat("probe", self._pass_due, self._next_pass))
            jobs.create_task(repeat("canary", Alarm(self._store.clock), self._between_passes))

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
            readings = await Canary(self._store, self._examiner(), self._actor).run()
        for reading in readings:
            if reading.tripped:
                self._meters.values(CANARY_TRIPS)[(reading.route,)] += 1
                self._pass_due.ring()
        return readings

    async def status(self) -> ProbeStatus:
        status = await self._store.read(reports.read_status)
        status.current_rate_per_second = self._fetcher.rate
        if status.HasField("running") and self._actor.in_flight:  # stuck ones stop the heartbeat
            status.running.actions_in_flight = self._actor.in_flight
        return status

    async def _next_pass(self) -> float:
        store, settings = self._store, self._store.settings.current.probe
        now = store.clock.now()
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
        await Walk(store, self._examiner(), self._actor, self._meters, report).run()
        return now

    async def _between_passes(self) -> float:
        store, settings = self._store, self._store.settings.current.probe
        if settings.enabled:
            await self._deploys.conclude()
            if settings.canary.enabled and settings.mode != "manual":
                last = await store.read(_sampled_at) or await store.write(_note_sampled)
                if store.clock.now() >= last + settings.canary.interval:
                    await self.sample()
                    await self._deploys.check()
        return store.clock.now() + min(TICK, settings.canary.interval)

    def _examiner(self) -> Examiner:
        return Examiner(self._store, self._fetcher, self._noise)

    def _require_enabled(self) -> None:
        if not self._store.settings.current.probe.enabled:
            raise OperatorError("the probe is disabled; set probe.enabled to true")


def _sampled_at(tx: Transaction) -> float | None:
    moment = float(notes.get(tx, _CANARY_NOTE) or "inf")
    return moment if moment <= tx.now else None


def _note_sampled(tx: Transaction) -> float:
    notes.put(tx, _CANARY_NOTE, repr(tx.now))
    return tx.now
