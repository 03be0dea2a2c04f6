"""One URL: its state, its pages, its history, and the reasons for them."""

from collections.abc import Collection, Iterable

from control.db import dispatch, history, holds, invalidations, pages, targets
from control.db.holds import HoldRow
from control.db.targets import UNVISITED
from control.db.transaction import Transaction
from control.model.cadence import retires_at
from control.model.coverage import Coverage
from control.model.page import StoredPage
from control.model.target import NOT_ADMITTED, State, Target
from control.model.timestamps import timestamp
from control.reports.patches import describe_patching
from control.reports.probe import checked_at, coverage_by_id, watching
from prerender_core.clock import iso_time
from prerender_core.freshness import Page, Reading, freshness, header_lines
from prerender_core.sites import Location
from protos.admin_pb2 import Explanation, GetSnapshotResponse, PageSummary, VerdictSummary
from protos.operations_pb2 import UrlEvent, UrlHistory
from protos.render_pb2 import Header

_REASONS = {
    State.LEASED: "a renderer is working on it",
    State.BORN_TOO_OLD: "its lastmod was already past the route's max_age when it was listed",
    State.AGED_OUT: "it passed the route's max_age while waiting for its first render",
    State.DEFERRED: "it waits to be admitted, behind sitemaps.max_admissions or the disk limit",
    State.FRESH: "it is rendered, and not due yet",
}


def explain(tx: Transaction, location: Location) -> Explanation:
    target = targets.find(tx, location.key)
    if target is None:
        state, reason = _absence(tx, location)
        return Explanation(
            key=location.key,
            route=location.route.name,
            state=state,
            reason=reason,
            coverage=Coverage.NONE,
        )
    hold = holds.in_force(tx).get(target.route)
    state = target.state(tx.now, held=hold is not None)
    coverage, template = coverage_by_id(tx, [target.id])[target.id]
    return Explanation(
        key=target.key,
        state=state,
        changed=target.changed_at is not None,
        due_at=timestamp(target.due_at) if target.standing not in NOT_ADMITTED else None,
        pages=_pages(tx, target, held=hold is not None),
        reason=_reason(target, state, hold, paused=dispatch.is_paused(tx)),
        route=target.route,
        listed=target.listed,
        cadence_seconds=target.cadence,
        strikes=target.strikes,
        generation=target.generation,
        outcome=target.outcome,
        changed_at=timestamp(target.changed_at),
        first_seen_at=timestamp(target.first_seen_at),
        last_visit_at=timestamp(target.last_visit_at),
        lastmod=timestamp(target.lastmod),
        verdicts=_verdicts(tx, target),
        watching=watching(tx, target),
        coverage=coverage,
        template=template,
        checked_at=timestamp(checked_at(target, tx.now)),
        patched_at=timestamp(target.patched_at),
        patching=describe_patching(tx, target),
        retires_at=timestamp(retires_at(target, tx.settings.retention)),
    )


def read_snapshot(tx: Transaction, key: str, device: str) -> GetSnapshotResponse | None:
    if (target := targets.find(tx, key)) is None:
        return None
    current, previous = (
        pages.html(tx, target.id, device, table).decode(errors="replace")
        for table in (pages.CURRENT, pages.PREVIOUS)
    )
    if not current:
        return None
    return GetSnapshotResponse(key=key, device=device, html=current, previous_html=previous)


def read_history(tx: Transaction, key: str) -> UrlHistory:
    if (target := targets.find(tx, key)) is None:
        return UrlHistory(key=key)
    events = [*history.read(tx, target.id), (target.first_seen_at, "first_seen", "")]
    return UrlHistory(
        key=key, events=[UrlEvent(at=timestamp(at), event=it, reason=why) for at, it, why in events]
    )


def _absence(tx: Transaction, location: Location) -> tuple[str, str]:
    if not location.is_page:
        return "bypassed", "it is an asset, or its route's mode is pass"
    record = targets.retirement(tx, location.key)
    if record is None:
        return "unknown", "no sitemap lists it, and no crawler has had a page from it"
    reason, at = record
    why = (
        "no crawler asked for it" if reason == UNVISITED else f"it was {reason}, and never rendered"
    )
    return "retired", f"retired at {iso_time(at)}: {why}"


def _reason(target: Target, state: State, hold: HoldRow | None, *, paused: bool) -> str:
    if hold and state is State.HELD:
        return f"its route is held: {hold.reason}"
    if state is State.DUE:
        changed = "" if target.changed_at is None else "changed at the origin, and "
        return f"it {changed}waits for {'rendering to be resumed' if paused else 'a renderer'}"
    return _REASONS.get(state, target.reason)


def _pages(tx: Transaction, target: Target, *, held: bool) -> list[PageSummary]:
    current, previous = (
        pages.load(tx, [target.id], it)[target.id] for it in (pages.CURRENT, pages.PREVIOUS)
    )
    return summarise_pages(tx, target, current.values(), previous, held=held)


def summarise_pages(
    tx: Transaction,
    target: Target,
    stored: Iterable[StoredPage],
    with_previous: Collection[str] = (),
    *,
    held: bool,
) -> list[PageSummary]:
    invalidated = invalidations.in_force(tx).covering(target.route)
    reading = Reading(generation=target.generation, held=held, invalidated_at=invalidated)
    return [
        PageSummary(
            device=page.device,
            freshness=freshness(_as_served(page), reading, tx.settings.serve.stale_for, tx.now),
            digest=page.digest,
            size=page.size,
            rendered_at=timestamp(page.rendered_at),
            modified_at=timestamp(page.modified_at),
            fresh_until=timestamp(page.fresh_until),
            facts=page.read_facts(),
            patched=page.patched,
            has_previous=page.device in with_previous,
        )
        for page in stored
    ]


def _as_served(page: StoredPage) -> Page:
    return Page(b"", *(getattr(page, name) for name in Page._fields[1:]))


def _verdicts(tx: Transaction, target: Target) -> list[VerdictSummary]:
    return [
        VerdictSummary(
            device=device,
            status=verdict.status,
            headers=[
                Header(name=name, value=value) for name, value in header_lines(verdict.headers)
            ],
        )
        for device, verdict in pages.verdicts(tx, target.id).items()
    ]
