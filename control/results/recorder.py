"""Commits results. A URL's pages, row, strikes and baseline move together or not at all."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from control import outages
from control.db import announcements, crawls, dispatch, lanes, notes, pages, targets, telemetry
from control.db.details import DetailsWriter
from control.db.transaction import Transaction
from control.maintenance.disk import DiskLimit
from control.maintenance.patches import withdraw_patches
from control.model.admission import discover
from control.model.decision import Decision, Outcome, decide
from control.model.duplicates import RecentContent
from control.model.failed_requests import weigh_failed_requests
from control.model.findings import PERMANENT_REDIRECTS, Finding, FindingKind, examine, symptom
from control.model.jobs import Grant
from control.model.outages import is_doubtful, site_of
from control.model.page import as_last_copy, as_previous, rendered_page, summarised
from control.model.route_health import Symptoms
from control.model.settling import settle, settle_held, settle_in_outage
from control.model.target import NOT_A_PAGE, Edit, Target
from control.model.transitions import end_lease
from control.probe.baselines import BaselineWriter
from control.probe.patch_review import compare_with_patches
from control.results.duplicates import DuplicateScreen
from control.results.guard import RouteGuard
from control.results.sharing import DeviceComparer
from prerender_core.urls import InvalidUrlError
from protos.inputs_pb2 import Experiment
from protos.render_pb2 import DeviceResult, Facts, Result
from protos.sharing_pb2 import SharingPermit

_VERDICTS = (FindingKind.REDIRECT, FindingKind.NOT_INDEXABLE)


class Delivery(NamedTuple):
    grant: Grant
    result: Result
    outage: str | None = ""
    """The outage that explains its bad news, or None if no witness has been asked yet."""


class Recorded(NamedTuple):
    grant: Grant
    outcome: Outcome
    reason: str = ""
    changed_for: float | None = None
    """How long the URL had been marked changed, if this result ended that."""
    experiment: Experiment | None = None
    """To be asked of the renderer that holds the result's answers."""
    permit: SharingPermit | None = None
    """For that renderer too."""


class Recorder:
    def __init__(self, disk: DiskLimit) -> None:
        self._disk = disk
        self._symptoms: dict[str, Symptoms] = {}
        self._recent = RecentContent()

    def is_junk(self, key: str) -> bool:
        return self._recent.is_junk(key)

    def record(self, tx: Transaction, deliveries: list[Delivery]) -> list[Recorded]:
        guard, recent = RouteGuard(tx, self._symptoms), self._recent.copy()
        tx.after_commit.append(partial(setattr, self, "_recent", recent))
        # A one-off may share its URL with a scheduled job, so each is a batch of its own.
        scheduled = [delivery for delivery in deliveries if not delivery.grant.one_off]
        batches = [scheduled, *([delivery] for delivery in deliveries if delivery.grant.one_off)]
        by_token = {
            recorded.grant.token: recorded
            for batch in batches
            for recorded in _Batch(tx, batch, guard, recent, self._disk).record()
        }
        return [by_token[delivery.grant.token] for delivery in deliveries]


class _Batch:
    def __init__(
        self,
        tx: Transaction,
        deliveries: list[Delivery],
        guard: RouteGuard,
        recent: RecentContent,
        disk: DiskLimit,
    ) -> None:
        ids = [delivery.grant.target_id for delivery in deliveries]
        self._tx = tx
        self._deliveries = deliveries
        self._guard = guard
        self._duplicates = DuplicateScreen(tx, recent)
        self._admitting = not disk.full
        self._keeps_copies = not disk.tight
        self._rows = {row.id: row for row in targets.lock(tx, ids)}
        self._pages = pages.load(tx, ids)
        self._writer = pages.PageWriter(tx, keep_previous=not disk.tight)
        self._baselines = BaselineWriter(tx, ids)
        self._details = DetailsWriter(tx)
        self._devices = DeviceComparer(tx, ((it.grant, it.result) for it in deliveries))
        self._edits: list[Edit] = []
        self._changed: list[Target] = []
        self._suspects: dict[str, str] = {}
        """By site, a URL with bad news that is still to be confirmed."""
        self._unlisted: int | None = None  # counted only if a redirect needs it

    def record(self) -> list[Recorded]:
        recorded = [self._record(*delivery) for delivery in self._deliveries]
        for grant, outcome, reason, *_ in recorded:
            if outcome is not Outcome.DOUBTED:
                self._tx.log(
                    "result", key=grant.key, job=grant.token, outcome=outcome, reason=reason
                )
        self._writer.flush()
        self._devices.flush()
        self._baselines.flush()
        crawls.mark_rendered(self._tx, self._details.flush())
        announcements.queue(self._tx, self._changed)
        targets.save(self._tx, self._edits)
        if any(it.in_markup or it.in_words for it in self._baselines.patch_comparisons.values()):
            withdraw_patches(self._tx)
        for key in self._suspects.values():
            outages.suspect(self._tx, key)
        self._duplicates.refuse_junk()
        asked, permits = self._baselines.experiments, self._devices.permits
        return [
            it._replace(
                experiment=asked.get(it.grant.target_id), permit=permits.get(it.grant.token)
            )
            for it in recorded
        ]

    def _record(self, grant: Grant, result: Result, outage: str | None) -> Recorded:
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
        if (devices := self._devices.devices_of(grant, row, result, self._pages[row.id])) is None:
            self._edits.append((row, end_lease(row)))
            return Recorded(grant, Outcome.SUPERSEDED, "its devices may no longer share a page")
        return self._weigh(grant, row, devices, outage)

    def _weigh(
        self, grant: Grant, row: Target, devices: Sequence[DeviceResult], outage: str | None
    ) -> Recorded:
        tx = self._tx
        seen = {
            it.device: weigh_failed_requests(it, row, self._pages[row.id].get(it.device))
            for it in devices
        }
        findings = {
            device: examine(seen.get(device), row.key, tx.settings.served, listed=row.listed)
            for device in grant.devices
        }
        good = {device: page.read_facts() for device, page in self._pages[row.id].items()}
        if grant.one_off:
            return self._record_one_off(grant, row, findings, good)
        findings = self._duplicates.marked(row, findings, seen, self._pages[row.id])
        doubtful = any(
            is_doubtful(it, good.get(d), listed=row.listed) for d, it in findings.items()
        )
        site_hold = self._guard.held.get(site_of(row.key))
        if doubtful and outage is None and not site_hold:
            return Recorded(grant, Outcome.DOUBTED)
        has_failed = any(symptom(finding, None) for finding in findings.values())
        if (reason := outage or site_hold) and (doubtful or has_failed):
            self._edits.append((row, settle_in_outage(row, reason, tx.now)))
            return Recorded(grant, Outcome.HELD, reason)
        self._duplicates.count(row)
        if reason := self._guard.weigh(grant, row, findings, good):
            self._edits.append((row, settle_held(row, reason, tx.now)))
            return Recorded(grant, Outcome.HELD, reason)
        # A second render confirms nothing until one of the site's witnesses has rendered well.
        is_early = row.suspicion and doubtful and outages.awaits_witnesses(tx, row.key)
        decision = decide(findings, good, "" if is_early else row.suspicion)
        if decision.suspicion:
            self._suspects[site_of(row.key)] = row.key
        believed = decision.of_kind(FindingKind.PAGE, *_VERDICTS)
        results = [seen[device] for device in believed]
        compared = compare_with_patches(tx, row, self._pages[row.id], results)
        self._baselines.patch_comparisons |= compared
        checked_at = self._baselines.rendered(
            row, results, grant.granted_at, whole=decision.is_whole
        )
        return self._apply(grant, row, decision, checked_at)

    def _apply(
        self, grant: Grant, row: Target, decision: Decision, checked_at: float | None
    ) -> Recorded:
        tx, stored = self._tx, self._pages[row.id]
        settled = settle(row, decision, tx.settings.served.route_named(row.route), tx.now)
        settled = settled._replace(checked_at=checked_at)
        first = grant.devices[0]
        before = stored.get(first)
        if decision.ends_pages:
            copies = [as_last_copy(page, row, tx.now) for page in stored.values()]
            if pages.withdraw(tx, row.id, copies if self._keeps_copies else []):
                self._changed.append(row)
            stored.clear()
            pages.add_verdicts(tx, row, decision.of_kind(*_VERDICTS), grant.stamp)
            if decision.decisive.status in PERMANENT_REDIRECTS:
                self._adopt(decision.decisive.destination, row)
        else:
            self._store_pages(grant, row, decision, 0 if row.refiled else settled.cadence)
            if declared := decision.declared_errors:
                pages.add_verdicts(tx, row, declared, grant.stamp)
        if decision.is_whole:
            self._details.rendered(row.id, decision.findings, before, stored.get(first))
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
                stamp=grant.stamp,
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
