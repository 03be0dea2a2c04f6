"""What a crawler's request does to a URL's row."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from control.invalidation.scopes import invalidations, latest_covering
from control.results import holds
from control.schedule import filing, targets
from control.schedule.target import NOT_A_PAGE, Cause, Target
from control.store import Transaction
from prerender_core.freshness import Standing
from prerender_core.settings.values import DAY, HOUR
from prerender_core.sites import Location
from protos.edge_pb2 import Visit

# Retention counts in days, so a row is not rewritten for every visit.
VISIT_RESOLUTION = HOUR
# A report travels for a moment. One that arrives this soon after a render predates it.
REPORT_DELAY = 5.0
# Bounds the renders spent on an origin that answers crawlers and the renderer differently.
# After these, a visit brings the weekly recheck forward by five days at most.
MOST_EARLY_RECHECKS = 6


class Sighting(NamedTuple):
    location: Location
    kind: Visit.Kind.ValueType


def after_visit(
    target: Target,
    kind: Visit.Kind.ValueType,
    now: float,
    *,
    served: bool,
    admitting: bool,
    verdict_in_doubt: bool = False,
) -> Target:
    if target.last_visit_at is None or now - target.last_visit_at >= VISIT_RESOLUTION:
        target = target._replace(last_visit_at=now)
    if kind == Visit.KIND_MISSED and (admitting or target.standing is Standing.ACTIVE):
        target = filing.admit(target, now)._replace(gate_at=None)
    if kind == Visit.KIND_SEEN or served or target.strikes or target.lease_token is not None:
        return target
    if target.standing in NOT_A_PAGE:
        if verdict_in_doubt:
            return filing.file_now(target, now)
        revived = kind == Visit.KIND_MISSED and target.cause is Cause.ORIGIN
        may_recheck = target.rechecks < MOST_EARLY_RECHECKS or target.due_at < now + 5 * DAY
        if revived and target.due_at > now and may_recheck:
            return filing.file_now(target, now)._replace(rechecks=target.rechecks + 1)
        return target
    return filing.file_now(target, now) if target.standing is Standing.ACTIVE else target


def record(
    tx: Transaction, sightings: Sequence[Sighting], discovered: Collection[str], *, admitting: bool
) -> dict[str, Target]:
    """Apply visits, adding the `discovered` keys. Returns the rows as they now stand."""
    added = {
        location.key: _discovered(location, tx.now, admitting=admitting)
        for location, _ in sightings
        if location.key in discovered
    }
    targets.add(tx, list(added.values()), "a crawler asked for it")
    before = targets.lock_keys(tx, (sighting.location.key for sighting in sightings))
    after = dict(before)
    scopes = invalidations(tx)
    for location, kind in sightings:
        if target := after.get(location.key):
            served = _was_just_rendered(tx, target, scopes)
            after[target.key] = after_visit(
                target,
                kind,
                tx.now,
                served=served,
                admitting=admitting,
                verdict_in_doubt=_has_invalidated_verdict(tx, target, scopes),
            )
    targets.save(tx, ((before[key], after[key]) for key in before), "a crawler asked for it")
    return after


def reason_not_to_wait(tx: Transaction, target: Target) -> str | None:
    """Why no render of a row that a crawler has just missed is on its way."""
    if target.standing is not Standing.ACTIVE:
        return target.standing
    if target.strikes:
        return "backing_off"
    if target.lease_token is None and target.due_at > tx.now:
        return "rendered"
    return "held" if target.route in holds.held_routes(tx) else None


def _discovered(location: Location, now: float, *, admitting: bool) -> Target:
    target = filing.new_target(location, now)._replace(last_visit_at=now)
    return target if admitting else filing.set_aside(target, Standing.DEFERRED)


def _has_invalidated_verdict(tx: Transaction, target: Target, scopes: Mapping[str, float]) -> bool:
    if target.cause is not Cause.PAGE or not (at := latest_covering(target.route, scopes)):
        return False
    query = "SELECT 1 FROM verdicts WHERE target_id = :id AND verified_at <= :at"
    return tx.db.row(query, id=target.id, at=at) is not None


def _was_just_rendered(tx: Transaction, target: Target, scopes: Mapping[str, float]) -> bool:
    if target.rendered_at is None or target.fresh_until is None or target.verified_at is None:
        return False
    return (
        tx.now - target.rendered_at < REPORT_DELAY
        and tx.now < target.fresh_until + tx.settings.serve.stale_for
        and target.verified_at > latest_covering(target.route, scopes)
    )
