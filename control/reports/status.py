"""Every URL by state, and the queue. Each report is read in one snapshot."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from control.db import (
    dispatch,
    holds,
    invalidations,
    lanes,
    pages,
    patches,
    targets,
    telemetry,
    templates,
)
from control.db.lanes import LaneCounts
from control.db.transaction import Transaction
from control.model.target import NOT_ADMITTED, Lane, State
from control.model.timestamps import timestamp
from control.reports.probe import count_coverage
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.wording import count
from protos.admin_pb2 import Hold, PatchMismatch, Status
from protos.operations_pb2 import Queue, QueueClass

KILLERS_SHOWN = 20
MISMATCHES_SHOWN = 20


def read_status(tx: Transaction) -> Status:
    held, heads = holds.in_force(tx), lanes.heads(tx)
    counted = lanes.count_rows(tx, heads)
    states = _states(counted, held)
    unserved, unserved_since = _unserved(tx, counted.unserved, list(held))
    retiring, first_retirement, last_retirement = _retiring_unrendered(tx, counted.sizes, heads)
    return Status(
        total=states.total(),
        states={state.value: states[state] for state in State},
        unserved=unserved,
        oldest_unserved_at=timestamp(unserved_since),
        due_changed=counted.changed,
        oldest_changed_at=timestamp(lanes.oldest(tx, "changed_at")),
        retiring_unrendered=retiring,
        first_retirement_at=timestamp(first_retirement),
        last_retirement_at=timestamp(last_retirement),
        retired=targets.retired_by_reason(tx),
        counters={"shells_served": 0} | telemetry.counters(tx),
        paused=dispatch.is_paused(tx),
        holds=[
            Hold(
                route=route, since=timestamp(it.since), reason=it.reason, good_trials=it.good_trials
            )
            for route, it in held.items()
        ],
        renderer_killers=lanes.renderer_killers(tx, KILLERS_SHOWN),
        store_bytes=pages.store_bytes(tx),
        coverage=count_coverage(tx, states.total()),
        patched=patches.count_patched(tx),
        patch_mismatches=[
            PatchMismatch(
                template=it.template, key=it.key, at=timestamp(it.at), difference=it.difference
            )
            for it in list(patches.mismatches(tx).values())[:MISMATCHES_SHOWN]
        ],
        templates_untried=templates.count_untried(tx),
    )


def read_queue(tx: Transaction, capacity: float) -> Queue:
    """Report what is due, given how many jobs a second the renderers can finish."""
    held, settings = holds.in_force(tx), tx.settings
    heads = lanes.heads(tx)
    due_in = lanes.count_rows(tx, heads).due
    classes = [
        QueueClass(
            route=lane.route,
            kind=lane.kind,
            cadence_seconds=lane.cadence,
            listed=lane.listed,
            changed=lane.changed,
            held=lane.route in held,
            due=due_in[lane],
            late_seconds=tx.now - due_at,
            priority=lane.priority(due_at, settings.schedule.changed_head_start, tx.now),
        )
        for lane, due_at in heads.items()
        if lane.is_claimable and due_at <= tx.now
    ]
    classes.sort(key=lambda it: (it.held, -it.priority))
    due = sum(it.due for it in classes)
    due_but_held = sum(it.due for it in classes if it.held)
    rate = min(capacity or settings.render.max_per_second, settings.render.max_per_second)
    return Queue(
        classes=classes,
        due=due,
        held=due_but_held,
        rate_per_second=rate,
        backlog_seconds=(due - due_but_held) / rate,
        obstacles=_obstacles(classes, paused=dispatch.is_paused(tx), has_renderers=capacity > 0),
    )


def _obstacles(classes: list[QueueClass], *, paused: bool, has_renderers: bool) -> Iterator[str]:
    if classes and paused:
        yield "Rendering is paused."
    if classes and not has_renderers:
        yield "No renderer is connected."
    for route in sorted({it.route for it in classes if it.held}):
        urls = sum(it.due for it in classes if it.held and it.route == route)
        yield f"The route {route} is held, with {count(urls, 'URL')} due."


def _states(counted: LaneCounts, held: Collection[str]) -> Counter[State]:
    states: Counter[State] = Counter()
    for lane, size in counted.sizes.items():
        states[lane.state(due=True, held=lane.route in held)] += counted.due[lane]
        states[lane.state(due=False, held=lane.route in held)] += size - counted.due[lane]
    return states


def _unserved(tx: Transaction, bare: int, held: list[str]) -> tuple[int, float | None]:
    """Count the URLs that are owed a page and have none to serve, and say since when."""
    expired, expired_since = lanes.count_expired(tx, held)
    urls, since = bare + expired, [lanes.oldest(tx, "unserved_since"), expired_since]
    scopes = invalidations.in_force(tx)
    for scope, at in scopes.items():
        # A route's own invalidation counts only the pages that the one of all routes does not.
        if invalidated := lanes.count_invalidated(tx, scope, scopes.covering(ALL_ROUTES), at, held):
            urls += invalidated
            since.append(at)
    return urls, min((moment for moment in since if moment is not None), default=None)


def _retiring_unrendered(
    tx: Transaction, sizes: Mapping[Lane, int], heads: Mapping[Lane, float]
) -> tuple[int, float | None, float | None]:
    """Count the URLs that retention will take unless they are rendered first, and say when."""
    retention = tx.settings.retention
    urls, *visits = lanes.unlisted_unrendered(tx)
    deadlines = [visit + retention.unvisited_for for visit in visits if urls]
    for lane, size in sizes.items():
        if lane.kind in NOT_ADMITTED:
            urls += size
            seen = (heads[lane], lanes.tail(tx, lane))
            deadlines += [moment + retention.unrendered_for for moment in seen]
    return urls, min(deadlines, default=None), max(deadlines, default=None)
