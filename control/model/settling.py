"""What a decided result does to its URL's row."""

from control.model.cadence import (
    LONGEST_WAIT,
    RECHECKS_OF_A_LOST_PAGE,
    RECHECKS_OF_A_TEMPORARY_REDIRECT,
    RETRY_IN_AN_OUTAGE,
    cadence_for,
    spread,
)
from control.model.decision import Decision, Outcome
from control.model.findings import TEMPORARY_REDIRECTS, FindingKind
from control.model.target import Cause, Target
from control.model.transitions import end_lease, strike
from prerender_core.freshness import Standing
from prerender_core.settings.sites import Route
from prerender_core.settings.values import HOUR


def settle(target: Target, decision: Decision, route: Route, now: float) -> Target:
    row = target._replace(
        outcome=decision.outcome.value,
        reason=decision.decisive.reason,
        suspicion=decision.suspicion,
        cadence=cadence_for(route, target.changefreq),
        lost_leases=0,
    )
    if decision.ends_pages:
        row = _not_a_page(row, decision, now)
    elif decision.outcome is Outcome.RENDERED:
        row = _caught_up(_a_page(row, now), now + spread(row.key, row.cadence))
    else:
        row = _a_page(row, now) if decision.of_kind(FindingKind.PAGE) else row
        row = strike(row, now)
        if any(found.status == 503 for found in decision.declared_errors.values()):
            # Crawlers get the 503 until a render ends it, and drop a URL that answers so for days.
            row = row._replace(due_at=min(row.due_at or now, now + HOUR))
    return _released(row, target, now)


def settle_held(target: Target, reason: str, now: float) -> Target:
    """Release a URL whose route is held, without counting a failure or changing when it is due."""
    row = target._replace(outcome=Outcome.HELD.value, reason=reason, lost_leases=0)
    return _released(row, target, now)


def settle_in_outage(target: Target, reason: str, now: float) -> Target:
    """Release a URL whose result an outage explains. It is retried soon, and never backs off."""
    row = settle_held(target, reason, now)
    return row._replace(strikes=1, due_at=now + spread(row.key, RETRY_IN_AN_OUTAGE))


def bring_back(target: Target, now: float) -> Target:
    """Make a page again of a URL that has gone, whose last pages an operator is restoring."""
    return target._replace(
        standing=Standing.ACTIVE,
        cause=Cause.NONE,
        reason="",
        due_at=min(target.due_at, now + spread(target.key, target.cadence)),
        unserved_since=now,
    )


def _a_page(row: Target, now: float) -> Target:
    return row._replace(
        standing=Standing.ACTIVE, cause=Cause.NONE, rechecks=0, rendered_at=now, gate_at=None
    )


def _not_a_page(row: Target, decision: Decision, now: float) -> Target:
    standing, found = Standing(decision.outcome), decision.decisive
    rechecks = row.rechecks if standing is row.standing else 0
    early = RECHECKS_OF_A_TEMPORARY_REDIRECT if found.status in TEMPORARY_REDIRECTS else ()
    if row.rendered_at is not None:
        early = RECHECKS_OF_A_LOST_PAGE
    wait = LONGEST_WAIT
    if rechecks < len(early):
        wait, rechecks = early[rechecks], rechecks + 1
    cause = Cause.PAGE if found.by_script or found.snapshot else Cause.ORIGIN
    row = row._replace(standing=standing, cause=cause, rechecks=rechecks, gate_at=None)
    return _caught_up(row, now + spread(row.key, wait))


def _caught_up(row: Target, due_at: float) -> Target:
    return row._replace(due_at=due_at, strikes=0, changed_at=None)


def _released(row: Target, leased: Target, now: float) -> Target:
    if leased.refiled:
        return end_lease(row)._replace(due_at=now)
    return end_lease(row)._replace(wanted_until=None, wanted_unlisted=False)
