"""Pushes jobs to renderers as their slots free up, and takes their results back."""

import asyncio
from collections.abc import Iterable
from functools import partial

import structlog

from control.db import dispatch, telemetry
from control.db.batching import Batcher
from control.db.store import Store
from control.model.decision import Outcome
from control.model.jobs import Grant
from control.model.target import NEVER
from control.outages import OutageWatch
from control.pacing import Alarm, repeat
from control.probe import experiments
from control.results.recorder import Delivery, Recorded, Recorder
from control.schedule import claims
from control.schedule.fleet import Fleet, Renderer, Waiters
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.store.connection import StoreError
from prerender_core.tasks import Tasks, log_fault
from prerender_core.telemetry.catalogue import CHANGE_TO_LIVE_SECONDS, RENDER_SECONDS, RESULTS
from prerender_core.telemetry.meters import Meters
from protos import render_pb2
from protos.inputs_pb2 import Findings

log = structlog.get_logger()

# Leases expire, and news of work that another control plane filed may be lost.
TICK = 1.0
RESULTS_PER_COMMIT = 64


class Dispatcher:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        recorder: Recorder,
        outages: OutageWatch,
        meters: Meters,
    ) -> None:
        self.fleet = Fleet()
        self.waiters = Waiters()
        self.work_due = Alarm(clock)
        store.on_work_due.append(self.work_due.ring)
        self._store = store
        self._settings = settings
        self._clock = clock
        self._outages = outages
        self._meters = meters
        self._asking = Tasks()
        self._results = Batcher(store, recorder.record, RESULTS_PER_COMMIT)
        self._next_expiry_check = 0.0
        self._unstored: dict[Grant, float] = {}
        """Jobs whose results the store refused, and the soonest that their leases can end."""
        self._closing = False
        # SQLite has one control plane, so any lease is from a stream that broke with the last.
        self._inherits_leases = settings.current.store.url is None

    async def run(self) -> None:
        await repeat("dispatcher", self.work_due, self._dispatch)

    async def close(self) -> None:
        """End every stream, keeping the results in hand and blaming no URL for the rest."""
        self._closing = True
        for renderer in list(self.fleet.renderers):
            await self.disconnect(renderer)
        await self._results.drain()
        await self._asking.cancel()

    def connect(self, name: str) -> Renderer:
        renderer = Renderer(name)
        self.fleet.renderers.append(renderer)
        log.info("renderer_connected", renderer=name)
        return renderer

    async def disconnect(self, renderer: Renderer) -> None:
        if renderer in self.fleet.renderers:
            self.fleet.renderers.remove(renderer)
            renderer.outbox.put_nowait(None)
            log.info("renderer_disconnected", renderer=renderer.name, jobs=len(renderer.jobs))
            jobs = _take_jobs(renderer, list(renderer.jobs))
            await self._give_back(jobs, "its renderer disconnected", blame=not self._closing)

    async def receive(self, renderer: Renderer, message: render_pb2.RendererMessage) -> None:
        renderer.silent = False
        match message.WhichOneof("message"):
            case "offer":
                renderer.offered = message.offer.slots
            case "renew":
                held = [renderer.jobs[t] for t in message.renew.tokens if t in renderer.jobs]
                await self._renew(held)
            case "release":
                jobs = _take_jobs(renderer, message.release.tokens)
                await self._give_back(jobs, "released by its renderer", blame=False)
            case "results":
                for result in message.results.results:
                    await self._accept(renderer, result)
            case "findings":
                await self._record_findings(message.findings)
        if renderer.free:
            self.work_due.ring()

    def waiting_ahead_of(self, key: str) -> int:
        """Count the other URLs that are waited for and not yet being rendered."""
        return len(self.waiters.keys - {key} - {grant.key for grant in self.fleet.jobs})

    async def _dispatch(self) -> float:
        if self._inherits_leases:
            await self._store.write(claims.reclaim, NEVER, "control plane restarted", blame=False)
            self._inherits_leases = False
        now = self._clock.now()
        if not 0 < self._next_expiry_check - now <= TICK:  # or the clock has been set back
            await self._expire_leases(now)
            self._next_expiry_check = now + TICK
        room = self.fleet.room()
        if not room.slots:
            return self._next_expiry_check
        claimed = await self._store.write(claims.claim, room)
        if claimed.backlog is not None:
            untaken = self.fleet.assign(claimed.grants, backlog=claimed.backlog)
            await self._give_back(untaken, "its renderer left first", blame=False)
        return min(claimed.again_at, self._next_expiry_check)

    async def _expire_leases(self, now: float) -> None:
        unstored = [grant for grant, ended_by in self._unstored.items() if ended_by <= now + TICK]
        if unstored:
            await self._store.write(claims.give_back, unstored, "it was not stored", blame=False)
            for grant in unstored:
                del self._unstored[grant]
        expired = await self._store.write(claims.reclaim, now, "its lease expired", blame=True)
        for renderer in self.fleet.renderers:
            for grant in _take_jobs(renderer, expired):
                renderer.silent = True
                self.waiters.announce(grant, Outcome.LOST, "its lease expired")

    async def _renew(self, grants: list[Grant]) -> None:
        try:
            await self._store.write(dispatch.renew_leases, [grant.token for grant in grants])
        except StoreError as error:
            log_fault("leases_not_renewed", error)

    async def _record_findings(self, findings: Findings) -> None:
        try:
            await self._store.write(experiments.record_findings, findings)
        except StoreError as error:  # the experiment is asked for again
            log_fault("findings_not_recorded", error)

    async def _give_back(self, grants: list[Grant], reason: str, *, blame: bool) -> None:
        if not grants:
            return
        try:
            await self._store.write(claims.give_back, grants, reason, blame=blame)
        except StoreError as error:  # they will expire instead
            log_fault("leases_not_returned", error)
        for grant in grants:
            self.waiters.announce(grant, Outcome.LOST, reason)

    async def _accept(self, renderer: Renderer, result: render_pb2.Result) -> None:
        grant = renderer.jobs.pop(result.token, None)
        if grant is None:
            log.info(
                "result_ignored", job=result.token, reason="not a job that this renderer holds"
            )
        elif not any(seen.device in grant.devices for seen in result.devices):
            log.warning("result_refused", key=grant.key, job=grant.token, reason="names no device")
            await self._store.write(telemetry.count, {"results_refused": 1})
            await self._give_back([grant], "its result named no device", blame=True)
        else:
            renderer.recording += 1
            self._submit(renderer, Delivery(grant, result, outage=None))

    def _submit(self, renderer: Renderer, delivery: Delivery) -> None:
        committed = self._results.submit(delivery)
        committed.add_done_callback(partial(self._on_committed, renderer, delivery))

    async def _ask_witnesses(self, renderer: Renderer, delivery: Delivery) -> None:
        outage = "outage: the site's other pages could not be asked"
        try:
            outage = await self._outages.explains(delivery.grant.key, delivery.grant.granted_at)
        except Exception as error:
            log_fault("witnesses_not_asked", error, key=delivery.grant.key)
        self._submit(renderer, delivery._replace(outage=outage))

    def _on_committed(
        self, renderer: Renderer, delivery: Delivery, committed: asyncio.Future[Recorded]
    ) -> None:
        if not committed.exception() and committed.result().outcome is Outcome.DOUBTED:
            self._asking.start(self._ask_witnesses(renderer, delivery))
            return
        renderer.recording -= 1
        self.work_due.ring()
        grant = delivery.grant
        if error := committed.exception():  # the job runs again when its lease ends
            log_fault("result_not_recorded", error, key=grant.key, job=grant.token)
            if isinstance(error, StoreError):  # no fault of the URL's
                self._unstored[grant] = grant.granted_at + self._settings.current.render.lease
                self.waiters.announce(grant, Outcome.FAILED, f"not_stored: {error}")
            return
        recorded = committed.result()
        if experiment := recorded.experiment:
            experiment.token = grant.token
            renderer.outbox.put_nowait(experiment)
        if recorded.permit:
            renderer.outbox.put_nowait(recorded.permit)
        self._meters.values(RESULTS)[grant.route, recorded.outcome] += 1
        for seen in delivery.result.devices:
            if seen.device in grant.devices and not seen.is_copy:
                self._meters.histograms(RENDER_SECONDS)[(seen.device,)].observe(seen.seconds)
        if recorded.changed_for is not None:
            self._meters.histograms(CHANGE_TO_LIVE_SECONDS)[()].observe(recorded.changed_for)
        if recorded.outcome is Outcome.RENDERED:
            self.fleet.note_job_time(self._clock.now() - grant.granted_at)
        self.waiters.announce(grant, recorded.outcome, recorded.reason)


def _take_jobs(renderer: Renderer, tokens: Iterable[int]) -> list[Grant]:
    return [renderer.jobs.pop(token) for token in tokens if token in renderer.jobs]
