"""Commits results. A URL's pages, row, strikes and baseline move together or not at all."""

from collections.abc import Mapping
from typing import NamedTuple

from control.db import announcements, dispatch, lanes, notes, pages, targets, telemetry
from control.db.transaction import Transaction
from control.maintenance.disk import DiskLimit
from control.model.admission import discover
from control.model.decision import Decision, Outcome, decide
from control.model.findings import PERMANENT_REDIRECTS, Finding, FindingKind, examine
from control.model.jobs import Grant
from control.model.page import as_previous, rendered_page, summarised
from control.model.route_health import Symptoms
from control.model.settling import settle, settle_held
from control.model.target import NOT_A_PAGE, Edit, Target
from control.model.transitions import end_lease
from control.probe.baselines import BaselineWriter
from control.results.guard import RouteGuard
from prerender_core.urls import InvalidUrlError
from protos.render_pb2 import Facts, Result

_VERDICTS = (FindingKind.REDIRECT, FindingKind.NOT_INDEXABLE)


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
    def __init__(self, disk: DiskLimit) -> None:
        self._disk = disk
        self._symptoms: dict[str, Symptoms] = {}

    def record(self, tx: Transaction, deliveries: list[Delivery]) -> list[Recorded]:
        guard = RouteGuard(tx, self._symptoms)
        # A one-off may share its URL with a scheduled job, so each is a batch of its own.
        scheduled = [delivery for delivery in deliveries if not delivery.grant.one_off]
        batches = [scheduled, *([delivery] for delivery in deliveries if delivery.grant.one_off)]
        by_token = {
            recorded.grant.token: recorded
            for batch in batches
            for recorded in _Batch(tx, batch, guard, self._disk).record()
        }
        return [by_token[delivery.grant.token] for delivery in deliveries]


class _Batch:
    def __init__(
        self, tx: Transaction, deliveries: list[Delivery], guard: RouteGuard, disk: DiskLimit
    ) -> None:
        ids = [delivery.grant.target_id for delivery in deliveries]
        self._tx = tx
        self._deliveries = deliveries
        self._guard = guard
        self._admitting = not disk.full
        self._rows = {row.id: row for row in targets.lock(tx, ids)}
        self._pages = pages.load(tx, ids)
        self._writer = pages.PageWriter(tx, keep_previous=not disk.tight)
        self._baselines = BaselineWriter(tx, ids)
        self._edits: list[Edit] = []
        self._changed: list[Target] = []
        self._unlisted: int | None = None  # counted only if a redirect needs it

    def record(self) -> list[Recorded]:
        recorded = [self._record(*delivery) for delivery in self._deliveries]
        for grant, outcome, reason, _ in recorded:
            self._tx.log("result", key=grant.key, job=grant.token, outcome=outcome, reason=reason)
        self._writer.flush()
        self._baselines.flush()
        announcements.queue(self._tx, self._changed)
        targets.save(self._tx, self._edits)
        return recorded

    def _record(self, grant: Grant, result: Result) -> Recorded:
        tx, row = self._tx, self._rows.get(grant.target_id)
        if grant.one_off:
            is_current = bool(dispatch.end_one_offs(tx, [grant.token]))
        else:
            is_current = row is not None and row.lease_token == grant.token
        if row is None or not is_current:
            return Recorded(grant, Outcome.LOST, "its lease had already ended")
        if grant.generation < row.generation:
            if not grant.one_off:
                self._edits.append((row, end_lease(row)))
            return Recorded(grant, Outcome.SUPERSEDED, "the URL changed while it was rendered")

        seen = {device.device: device for device in result.devices}
        findings = {
            device: examine(seen.get(device), row.key, tx.settings.served, listed=row.listed)
            for device in grant.devices
        }
        good = {device: page.read_facts() for device, page in self._pages[row.id].items()}
        if grant.one_off:
            return self._record_one_off(grant, row, findings, good)
        if reason := self._guard.weigh(grant, row, findings, good):
            self._edits.append((row, settle_held(row, reason, tx.now)))
            return Recorded(grant, Outcome.HELD, reason)
        decision = decide(findings, good, row.suspicion)
        believed = decision.of_kind(FindingKind.PAGE, *_VERDICTS)
        whole = decision.ends_pages or decision.outcome is Outcome.RENDERED
        self._baselines.rendered(row, [seen[device] for device in believed], whole=whole)
        return self._apply(grant, row, decision)

    def _apply(self, grant: Grant, row: Target, decision: Decision) -> Recorded:
        tx, stored = self._tx, self._pages[row.id]
        settled = settle(row, decision, tx.settings.served.route_named(row.route), tx.now)
        if decision.ends_pages:
            if pages.delete_all(tx, [row.id]):
                self._changed.append(row)
            stored.clear()
            pages.add_verdicts(tx, row, decision.of_kind(*_VERDICTS), grant.granted_at)
            if decision.decisive.status in PERMANENT_REDIRECTS:
                self._adopt(decision.decisive.destination, row)
        else:
            self._store_pages(grant, row, decision, 0 if row.refiled else settled.cadence)
        self._edits.append((row, summarised(settled, stored, tx.settings.devices.default, tx.now)))
        caught_up = row.changed_at is not None and settled.changed_at is None
        changed_for = tx.now - (row.changed_at or 0.0) if caught_up else None
        return Recorded(grant, decision.outcome, settled.reason, changed_for)

    def _record_one_off(
        self, grant: Grant, row: Target, findings: Mapping[str, Finding], good: Mapping[str, Facts]
    ) -> Recorded:
        """Store the page of one more device, deciding nothing for the URL."""
        if reason := self._guard.held.get(row.route):
            return Recorded(grant, Outcome.HELD, reason)
        decision = decide(findings, good, notes.get(self._tx, f"one-off {row.id}") or "")
        notes.put(self._tx, f"one-off {row.id}", decision.suspicion)
        if row.standing not in NOT_A_PAGE:
            self._store_pages(grant, row, decision, row.cadence)
        return Recorded(grant, decision.outcome, decision.decisive.reason)

    def _store_pages(self, grant: Grant, row: Target, decision: Decision, fresh_for: float) -> None:
        stored, now = self._pages[row.id], self._tx.now
        for device, finding in decision.of_kind(FindingKind.PAGE).items():
            assert finding.snapshot is not None
            old = stored.get(device)
            stored[device] = page = rendered_page(
                row,
                device,
                finding.snapshot,
                old,
                now,
                fresh_until=now + fresh_for,
                granted_at=grant.granted_at,
            )
            self._writer.store(page, finding.snapshot, old and as_previous(old, row))
            if old and old.content != page.content:
                self._changed.append(row)

    def _adopt(self, destination: str, source: Target) -> None:
        """Add where a URL has moved to. That may redirect too, so the discovery budget applies."""
        tx = self._tx
        try:
            location = tx.settings.served.locate(destination)
        except InvalidUrlError:
            return
        if not location.is_page or targets.find(tx, location.key):
            return
        if self._unlisted is None:
            self._unlisted = lanes.count_unlisted(tx)
        if self._unlisted >= tx.settings.discovery.budget:
            telemetry.count(tx, {"refused_discovery_budget": 1})
            return
        self._unlisted += 1
        visited = source.last_visit_at is not None
        adopted = discover(location, tx.now, visited=visited, admitting=self._admitting)
        targets.add(tx, [adopted], f"{source.key} moved here")
