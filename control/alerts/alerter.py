"""The job that turns each round of health checks into messages, and delivers them in order."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import orjson
import structlog
from google.protobuf.json_format import MessageToDict, ParseDict

from control.alerts import conditions, rules, webhook
from control.alerts.rules import Condition, Trouble
from control.db import notes
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from control.reports.health.monitor import HealthMonitor
from control.reports.health.survey import Survey
from control.reports.site import read_site_report
from control.singletons import LeaseLostError
from prerender_core.clock import Clock
from prerender_core.errors import OperatorError
from prerender_core.redaction import redact_text
from prerender_core.settings.live import LiveSettings
from prerender_core.store.connection import StoreError
from prerender_core.wording import one_line
from protos.alerts_pb2 import Alert, Alerts
from protos.operations_pb2 import Health

NOTE = "alerts"
MOST_KEPT = 100

log = structlog.get_logger()


@dataclass
class AlertState:
    """What a restart, or another control plane, needs in order to repeat and lose nothing."""

    troubles: dict[str, Trouble] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    """Oldest first."""
    has_seen_report: bool = False

    @classmethod
    def read(cls, tx: Transaction) -> Self:
        if (text := notes.get(tx, NOTE)) is None:
            return cls()
        stored = orjson.loads(text)
        return cls(
            {name: Trouble(*values) for name, values in stored["troubles"].items()},
            [ParseDict(it, Alert(), ignore_unknown_fields=True) for it in stored["alerts"]],
            stored["has_seen_report"],
        )

    def as_text(self) -> str:
        alerts = [MessageToDict(alert) for alert in self.alerts]
        return orjson.dumps(vars(self) | {"alerts": alerts}, default=list).decode()


class Alerter:
    console_url: str | None = None

    def __init__(
        self, store: Store, settings: LiveSettings, clock: Clock, monitor: HealthMonitor
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._monitor = monitor
        self._saved = ""

    async def run(self) -> None:
        """Keep the state in memory, so that a store that has failed can still be announced."""
        state = await self._store.read(AlertState.read)
        self._saved = state.as_text()
        while True:
            health, survey = await self._monitor.next_round()
            if self._settings.current.alerts.webhook:
                await self._observe(state, health, survey)
                await self._save(state)
                await self._deliver(state)

    async def recent(self) -> Alerts:
        state = await self._store.read(AlertState.read)
        enabled = self._settings.current.alerts.webhook is not None
        return Alerts(enabled=enabled, alerts=reversed(state.alerts))

    async def send_test(self) -> Alert:
        settings = self._settings.current
        if settings.alerts.webhook is None:
            raise OperatorError("there is no webhook; set alerts.webhook in the settings file")
        detail = "Alerts from prerender-proxy will arrive here."
        alert = self._new_alert(Condition("test", "test", True, "This is a test", detail))
        if failure := await webhook.post(alert, settings, self.console_url):
            raise OperatorError(f"{failure.reason}; check alerts.webhook and alerts.format")
        return rules.after_attempt(alert, None, self._clock.now())

    async def _observe(self, state: AlertState, health: Health, survey: Survey | None) -> None:
        settings, seen = self._settings.current.alerts, list(conditions.of_health(health))
        if survey:
            seen += conditions.of_holds(survey.status.holds, state.troubles)
            seen += conditions.of_canary(survey.probe.canary, state.troubles)
            with suppress(StoreError):
                seen += await self._findings(state)
        state.troubles, news = rules.observe(state.troubles, seen, settings, self._clock.now())
        state.alerts += map(self._new_alert, news)
        for dropped in state.alerts[:-MOST_KEPT]:
            if dropped.delivery == rules.WAITING:
                log.error("alert_abandoned", title=dropped.title, reason="too many are waiting")
        del state.alerts[:-MOST_KEPT]

    async def _findings(self, state: AlertState) -> Iterator[Condition]:
        report = await self._store.read(read_site_report)
        is_first = not state.has_seen_report
        state.has_seen_report |= report.pages > 0
        least = self._settings.current.alerts.finding_urls
        return conditions.of_report(report, state.troubles, least, is_first=is_first)

    async def _deliver(self, state: AlertState) -> None:
        """Stop at the first that must wait, so that no recovery overtakes its trouble."""
        for place, alert in enumerate(state.alerts):
            settings = self._settings.current
            if alert.delivery != rules.WAITING:
                continue
            if not (settings.alerts.webhook and rules.is_due(alert, self._clock.now())):
                return
            failure = await webhook.post(alert, settings, self.console_url)
            state.alerts[place] = alert = rules.after_attempt(alert, failure, self._clock.now())
            write = log.warning if failure else log.info
            write(f"alert_{alert.delivery}", title=alert.title, reason=alert.error or None)
            await self._save(state)
            if alert.delivery == rules.WAITING:
                return

    async def _save(self, state: AlertState) -> None:
        if (text := state.as_text()) != self._saved:
            try:
                await self._store.write(notes.put, NOTE, text)
                self._saved = text
            except LeaseLostError:  # another control plane is sending these now
                raise
            except StoreError:  # the next round saves it
                pass

    def _new_alert(self, condition: Condition) -> Alert:
        return Alert(
            id=str(uuid.uuid4()),
            kind=condition.kind,
            subject=condition.subject,
            state=rules.FIRING if condition.is_bad else rules.RECOVERED,
            title=one_line(condition.title, 200),
            detail=one_line(redact_text(condition.detail), 1000),
            page=condition.page,
            at=timestamp(self._clock.now()),
            delivery=rules.WAITING,
        )
