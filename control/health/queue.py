"""What is due, by class, and how long it will take."""

from control.ledger.tallies import tally
from control.results import holds
from control.schedule import targets
from control.schedule.priority import priority
from control.store import Transaction
from protos.operations_pb2 import Queue, QueueClass


def read_queue(tx: Transaction, capacity: float) -> Queue:
    """`capacity` is the jobs a second that the renderers can finish, or 0 if there are none."""
    held, settings = holds.held_routes(tx), tx.settings
    heads = targets.lane_heads(tx)
    due_in = tally(tx, heads).due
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
            priority=priority(lane, due_at, settings.schedule.changed_head_start, tx.now),
        )
        for lane, due_at in heads.items()
        if lane.is_claimable and due_at <= tx.now
    ]
    classes.sort(key=lambda it: (it.held, -it.priority))
    due = sum(it.due for it in classes)
    rate = min(capacity or settings.render.max_per_second, settings.render.max_per_second)
    return Queue(classes=classes, due=due, rate_per_second=rate, backlog_seconds=due / rate)
