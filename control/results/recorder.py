"""Commits results. A URL's pages, row, strikes and baseline move together or not at all."""

from collections.abc import Mapping
from typing import NamedTuple

from control.indexnow import outbox
from control.ledger import counters, notes
from control.ledger.disk import Disk
from control.probe.baselines import BaselineWriter
from control.results import holds, pages
from control.results.decision import Decision, Outcome, decide
from control.results.findings import PERMANENT_REDIRECTS, Finding, Kind, examine, symptom
from control.results.settling import settle, settle_held
from control.schedule import filing, leases, targets
from control.schedule.claims import Grant
from control.schedule.discovery import count_unlisted
from control.schedule.target import NOT_A_PAGE, Target
from control.store import Transaction
from prerender_core.freshness import Standing
from prerender_core.urls import InvalidUrlError
from protos.render_pb2 import Facts, Result


class Delivery(NamedTuple):
    grant: Grant
    result: Result


class Recorded(NamedTuple):
    grant: Grant
    outcome: Outcome
    reason: str = ""
    changed_for: float | None = None
    """How long the URL had been marked changed, if this result ended that."""


class Recorder:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._health = holds.RouteHealth()

    def record(self, tx: Transaction, deliveries: list[Delivery]) -> list[Recorded]:
        # A one-off may share its URL with a scheduled job, so each is a batch of its own.
        scheduled = [delivery for delivery in deliveries if not delivery.grant.one_off]
        batches = [scheduled, *([delivery] for delivery in deliveries if delivery.grant.one_off)]
        by_token = {
            recorded.grant.token: recorded
            for batch in batches
            for recorded in _Batch(tx, batch, self._health, self._disk).record()
        }
        return [by_token[delivery.grant.token] for delivery in deliveries]


class _Batch:
    def __init__(
        self, tx: Transaction, deliveries: list[Delivery], health: holds.RouteHealth, disk: Disk
    ) -> None:
        ids = [delivery.grant.target_id for delivery in deliveries]
        self._tx = tx
        self._deliveries = deliveries
        self._health = health
        self._admitting = not disk.full
        self._rows = {row.id: row for row in targets.lock(tx, ids)}
        self._pages = pages.load(tx, ids)
        self._held = holds.held_routes(tx)
        self._writer = pages.PageWriter(tx, keep_previous=not disk.tight)
        self._baselines = BaselineWriter(tx, ids)
        self._edits: list[targets.Edit] = []
        self._changed: list[Target] = []
        self._unlisted: int | None = None  # counted only if a redirect needs it

    def record(self) -> list[Recorded]:
        recorded = [self._record(*delivery) for delivery in self._deliveries]
        for grant, outcome, reason, _ in recorded:
            self._tx.log("result", key=grant.key, job=grant.token, outcome=outcome, reason=reason)
        self._writer.flush()
        self._baselines.flush()
        outbox.queue(self._tx, self._changed)
        targets.save(self._tx, self._edits)
        return recorded

    def _record(self, grant: Grant, result: Result) -> Recorded:
        tx, row = self._tx, self._rows.get(grant.target_id)
        if grant.one_off:
            is_current = bool(leases.retire_one_offs(tx, [grant.token]))
        else:
            is_current = row is not None and row.lease_token == grant.token
        if row is None or not is_current:
            return Recorded(grant, Outcome.LOST, "its lease had already ended")
        if grant.generation < row.generation:
            if not grant.one_off:
                self._edits.append((row, leases.unleased(row)))
            return Recorded(grant, Outcome.SUPERSEDED, "the URL changed while it was rendered")

        seen = {device.device: device for device in result.devices}
        findings = {
            device: examine(seen.get(device), row.key, tx.settings.served, listed=row.listed)
            for device in grant.devices
        }
        good = {device: page.read_facts() for device, page in self._pages[row.id].items()}
        if grant.one_off:
            return self._record_one_off(grant, row, findings, good)
        if reason := self._hold_over(grant, row, findings, good):
            self._edits.append((row, settle_held(row, reason, tx.now)))
            return Recorded(grant, Outcome.HELD, reason)
        decision = decide(findings, good, row.suspicion)
        believed = decision.of_kind(Kind.PAGE, Kind.REDIRECT, Kind.NOT_INDEXABLE)
        whole = decision.ends_pages or decision.outcome is Outcome.RENDERED
        self._baselines.rendered(row, [seen[device] for device in believed], whole=whole)
        return self._apply(grant, row, decision)

    def _apply(self, grant: Grant, row: Target, decision: Decision) -> Recorded:
        tx = self._tx
        settled = settle(row, decision, tx.settings.served.route_named(row.route), tx.now)
        if decision.ends_pages:
            if pages.delete_all(tx, [row.id]):
                self._changed.append(row)
            self._pages[row.id].clear()
            verdicts = decision.of_kind(Kind.REDIRECT, Kind.NOT_INDEXABLE)
            pages.put_verdicts(tx, row, verdicts, grant.granted_at)
            if decision.decisive.status in PERMANENT_REDIRECTS:
                self._adopt(decision.decisive.destination, row)
        else:
            self._store_pages(grant, settled, decision, fresh=not row.refiled)
            if row.standing in NOT_A_PAGE and settled.standing is Standing.ACTIVE:
                pages.put_verdicts(tx, row, decision.findings, grant.granted_at)
        self._edits.append((row, pages.summarised(tx, settled, self._pages[row.id])))
        caught_up = row.changed_at is not None and settled.changed_at is None
        changed_for = tx.now - (row.changed_at or 0.0) if caught_up else None
        return Recorded(grant, decision.outcome, settled.reason, changed_for)

    def _record_one_off(
        self, grant: Grant, row: Target, findings: Mapping[str, Finding], good: Mapping[str, Facts]
    ) -> Recorded:
        """It may store its own page, and decides nothing for the URL."""
        if reason := self._held.get(row.route):
            return Recorded(grant, Outcome.HELD, reason)
        decision = decide(findings, good, notes.get(self._tx, f"one-off {row.id}") or "")
        notes.put(self._tx, f"one-off {row.id}", decision.suspicion)
        if row.standing not in NOT_A_PAGE:
            self._store_pages(grant, row, decision, fresh=True)
        return Recorded(grant, decision.outcome, decision.decisive.reason)

    def _store_pages(self, grant: Grant, row: Target, decision: Decision, *, fresh: bool) -> None:
        stored = self._pages[row.id]
        for device, finding in decision.of_kind(Kind.PAGE).items():
            assert finding.snapshot is not None
            old = stored.get(device)
            stored[device] = self._writer.store(
                row,
                device,
                finding.snapshot,
                old,
                fresh_until=self._tx.now + (row.cadence if fresh else 0),
                granted_at=grant.granted_at,
            )
            if old and old.content != stored[device].content:
                self._changed.append(row)

    def _hold_over(
        self, grant: Grant, row: Target, findings: Mapping[str, Finding], good: Mapping[str, Facts]
    ) -> str | None:
        """Weigh a result for its route's health. Returns why the route is held, if it is."""
        tx, route = self._tx, row.route
        symptoms = (symptom(finding, good.get(device)) for device, finding in findings.items())
        sign = next(filter(None, symptoms), "")
        # Anyone can invent URLs that fail, so those have no say.
        if not (row.listed or row.rendered_at or row.last_visit_at is None):
            return self._held.get(route)
        if route in self._held:
            # A 404 for a URL that never had a page shows neither harm nor health.
            tells = sign or all(finding.kind is Kind.PAGE for finding in findings.values())
            if grant.trial and tells and holds.note_trial(tx, route, good=not sign):
                del self._held[route]
            return self._held.get(route)
        # The retries of a few broken URLs come in a bunch, and are not news.
        is_known = sign and (row.strikes or holds.is_accepted(tx, route, sign))
        if is_known or not tx.settings.guard.hold_routes:
            return None
        if reason := self._health.note(route, row.id, sign):
            holds.hold(tx, route, reason)
            self._held[route] = reason
            self._health.forget(route)
        return reason

    def _adopt(self, destination: str, source: Target) -> None:
        """Each destination may redirect in turn, so the discovery budget has to end the chain."""
        tx = self._tx
        try:
            location = tx.settings.served.locate(destination)
        except InvalidUrlError:
            return
        if not location.is_page or targets.find(tx, location.key):
            return
        if self._unlisted is None:
            self._unlisted = count_unlisted(tx)
        if self._unlisted >= tx.settings.discovery.budget:
            counters.add(tx, {"refused_discovery_budget": 1})
            return
        self._unlisted += 1
        adopted = filing.new_target(location, tx.now)
        adopted = adopted._replace(last_visit_at=source.last_visit_at and tx.now)
        if not self._admitting:
            adopted = filing.set_aside(adopted, Standing.DEFERRED)
        targets.add(tx, [adopted], f"{source.key} moved here")
