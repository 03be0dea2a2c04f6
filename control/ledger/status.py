"""Every URL by state, and the backlog. All of it is read in one snapshot."""

from collections import Counter
from collections.abc import Mapping

from control.invalidation.scopes import invalidations
from control.ledger import counters
from control.ledger.tallies import Tally, tally
from control.results import holds
from control.schedule import actions, targets
from control.schedule.leases import FORGIVEN_LOSSES
from control.schedule.target import NOT_ADMITTED, Lane, State
from control.store import Transaction
from control.timestamps import timestamp
from prerender_core.settings.sites import ALL_ROUTES
from protos.admin_pb2 import Hold, Status

KILLERS_SHOWN = 20


def read_status(tx: Transaction) -> Status:
    db, held = tx.db, holds.held_routes(tx)
    heads = targets.lane_heads(tx)
    counted = tally(tx, heads)
    states = _states(counted, held)
    unserved, unserved_since = _unserved(tx, counted.unserved, held)
    retiring, first_retirement, last_retirement = _retiring_unrendered(tx, counted.sizes, heads)
    marked = "FROM targets WHERE changed_at IS NOT NULL"
    return Status(
        total=states.total(),
        states={state.value: states[state] for state in State},
        unserved=unserved,
        oldest_unserved_at=timestamp(unserved_since),
        due_changed=counted.changed,
        oldest_changed_at=timestamp(db.value(f"SELECT min(changed_at) {marked}")),
        retiring_unrendered=retiring,
        first_retirement_at=timestamp(first_retirement),
        last_retirement_at=timestamp(last_retirement),
        retired=dict(db.rows("SELECT reason, count(*) FROM retired GROUP BY reason")),
        counters={"shells_served": 0} | counters.totals(tx),
        paused=actions.is_paused(tx),
        holds=[
            Hold(route=route, since=timestamp(since), reason=reason, good_trials=good_trials)
            for route, since, reason, good_trials in db.rows(
                "SELECT route, since, reason, good_trials FROM holds ORDER BY route"
            )
        ],
        renderer_killers=db.column(
            f"SELECT key FROM targets WHERE lost_leases > {FORGIVEN_LOSSES}"
            f" ORDER BY lost_leases DESC LIMIT {KILLERS_SHOWN}"
        ),
        store_bytes=db.bytes_used(),
    )


def _states(counted: Tally, held: Mapping[str, str]) -> Counter[State]:
    states: Counter[State] = Counter()
    for lane, size in counted.sizes.items():
        states[lane.state(due=True, held=lane.route in held)] += counted.due[lane]
        states[lane.state(due=False, held=lane.route in held)] += size - counted.due[lane]
    return states


def _unserved(tx: Transaction, bare: int, held: Mapping[str, str]) -> tuple[int, float | None]:
    """Counted from what can be served, and never from what a claim can reach."""
    db, stale_for, count = tx.db, tx.settings.serve.stale_for, bare
    since = [db.value("SELECT min(unserved_since) FROM targets WHERE unserved_since IS NOT NULL")]

    expired = "fresh_until <= :cutoff" + (" AND NOT route IN :held" if held else "")
    limits = {"cutoff": tx.now - stale_for, "held": list(held)}
    with_pages = "FROM targets WHERE fresh_until > 0 AND"
    count += db.value(f"SELECT count(*) {with_pages} {expired}", **limits)
    if (ended := db.value(f"SELECT min(fresh_until) {with_pages} {expired}", **limits)) is not None:
        since.append(ended + stale_for)

    scopes = invalidations(tx)
    everywhere = scopes.get(ALL_ROUTES, 0.0)
    for scope, at in scopes.items():
        # A route's own invalidation counts only the pages that the one of all routes does not.
        within = "" if scope == ALL_ROUTES else "AND route = :scope AND verified_at > :everywhere"
        query = f"SELECT count(*) {with_pages} verified_at <= :at {within} AND NOT ({expired})"
        if invalidated := db.value(query, at=at, scope=scope, everywhere=everywhere, **limits):
            count += invalidated
            since.append(at)
    return count, min((moment for moment in since if moment is not None), default=None)


def _retiring_unrendered(
    tx: Transaction, sizes: Mapping[Lane, int], heads: Mapping[Lane, float]
) -> tuple[int, float | None, float | None]:
    """How many URLs retention will take unless they are rendered first, and when."""
    retention = tx.settings.retention
    count, deadlines = 0, []
    for lane, size in sizes.items():
        if lane.kind in NOT_ADMITTED:
            last = tx.db.value("SELECT max(due_at) FROM targets WHERE lane = :lane", lane=str(lane))
            count += size
            deadlines += [seen + retention.unrendered_for for seen in (heads[lane], last)]
    seen = "coalesce(last_visit_at, first_seen_at)"
    [(unlisted, *visits)] = tx.db.rows(
        f"SELECT count(*), min({seen}), max({seen}) FROM targets"
        " WHERE rendered_at IS NULL AND NOT listed AND standing = 'active'"
    )
    count += unlisted
    deadlines += [visit + retention.unvisited_for for visit in visits if unlisted]
    return count, min(deadlines, default=None), max(deadlines, default=None)
