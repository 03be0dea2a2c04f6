"""Takes the survey on a timer, for the gauges and the health line."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from control.db import dispatch, telemetry
from control.db.store import Store
from control.pacing import Alarm, repeat
from control.reports.health.checks import health_without_store, judge_health, level_of
from control.reports.health.survey import Level, LocalFacts, Survey, take_survey
from control.schedule.fleet import Fleet
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.store.connection import StoreError
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.catalogue import Metric
from prerender_core.telemetry.companion import node_name
from prerender_core.telemetry.exposition import exposition
from prerender_core.telemetry.meters import Labels, Meters
from protos.edge_pb2 import Sample
from protos.operations_pb2 import Health
from protos.probe_pb2 import ProbeStatus

SURVEY_EVERY = 15.0
READY_WITHIN = 5.0

log = structlog.get_logger()


class HealthMonitor:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        fleet: Fleet,
        probe_status: Callable[[], Awaitable[ProbeStatus]],
        meters: Meters,
    ) -> None:
        self._store = store
        self._fleet = fleet
        self._settings = settings
        self._probe_status = probe_status
        self._meters = meters
        self._clock = clock
        self._logged_at = clock.now()
        self._alarm = Alarm(clock, rung_by=settings)
        self._round_ended = asyncio.Event()

    async def run(self) -> None:
        await repeat("health", self._alarm, self._round)

    async def survey(self) -> Survey:
        ignored, damage = self._settings.ignored, await self._store.damage()
        local = LocalFacts(self._fleet.capacity, ignored, await self._probe_status(), damage)
        survey = await self._store.read(take_survey, local)
        self._set_gauges(survey, judge_health(survey))
        return survey

    async def health(self) -> Health:
        return (await self._examine())[0]

    async def next_round(self) -> tuple[Health, Survey | None]:
        """Wait for the timer's next verdict. It has no survey if the store could not be read."""
        self._round_ended.clear()
        await self._round_ended.wait()
        return self._latest

    async def unready(self) -> str:
        try:
            await asyncio.wait_for(self._store.read(dispatch.is_paused), READY_WITHIN)
        except (StoreError, TimeoutError):
            return "the store is not answering"
        return await self._store.damage()

    async def cluster_metrics(self) -> bytes:
        """Export this process's figures as they are, and every other's as last reported."""
        try:
            heard = await asyncio.wait_for(self._store.read(telemetry.nodes), READY_WITHIN)
        except (StoreError, TimeoutError):  # a failed scrape would read as a dead control plane
            heard = []
        by_node: dict[str, list[Sample]] = {
            node.report.name: [
                sample
                for sample in node.report.samples
                if catalogue.is_declared(sample)
                and catalogue.CATALOGUE[sample.metric].role != catalogue.CLUSTER
            ]
            for node in heard
            if not node.silent
        }
        by_node[node_name("control")] = self._meters.samples()
        return await asyncio.to_thread(exposition, by_node)

    async def _round(self) -> float:
        health, survey = self._latest = await self._examine()
        self._round_ended.set()
        now = survey.now if survey else self._clock.now()
        period = self._settings.current.monitoring.health_line
        if abs(now - self._logged_at) >= period:
            self._logged_at = now
            _log_health(survey, health)
        return min(now + SURVEY_EVERY, self._logged_at + period)

    async def _examine(self) -> tuple[Health, Survey | None]:
        try:
            survey = await self.survey()
        except (StoreError, OSError) as error:
            damage, now = await self._store.damage(), self._clock.now()
            health = health_without_store(damage or str(error), now, is_damaged=bool(damage))
            self._meters.values(catalogue.HEALTH)["store",] = Level.BAD
            return health, None
        return judge_health(survey), survey

    def _set_gauges(self, survey: Survey, health: Health) -> None:
        status = survey.status
        gauges: dict[Metric, dict[Labels, float]] = {
            catalogue.HEALTH: {(check.name,): level_of(check) for check in health.checks},
            catalogue.URLS: {(state,): count for state, count in status.states.items()},
            catalogue.EVENTS: {(event,): total for event, total in status.counters.items()},
            catalogue.UNSERVED: {(): status.unserved},
            catalogue.CHANGED: {(): status.due_changed},
            catalogue.OLDEST_CHANGE_SECONDS: {(): survey.oldest_change_seconds},
            catalogue.BACKLOG_SECONDS: {(): survey.queue.backlog_seconds},
            catalogue.PAUSED: {(): status.paused},
            catalogue.HELD_ROUTES: {(): len(status.holds)},
            catalogue.STORE_BYTES: {(): status.store_bytes},
            catalogue.SURVEYED_AT: {(): survey.now},
            catalogue.RENDER_SLOTS: {(): self._fleet.slots},
            catalogue.RENDER_CAPACITY: {(): self._fleet.capacity},
        }
        for metric, values in gauges.items():
            self._meters.values(metric).update(values)


def _log_health(survey: Survey | None, health: Health) -> None:
    write = log.info if health.level in ("ok", "unknown") else log.warning
    not_ok = {check.name: check.level for check in health.checks if check.level != "ok"}
    if survey is None:
        write("health", health=health.level, not_ok=not_ok)
        return
    write(
        "health",
        health=health.level,
        not_ok=not_ok,
        urls=survey.status.total,
        due=survey.queue.due,
        unserved=survey.status.unserved,
        due_changed=survey.status.due_changed,
        nodes=len(survey.living),
    )
