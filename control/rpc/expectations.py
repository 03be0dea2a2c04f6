"""Changes that a caller can make conditional on the state that it last saw.

Each looks and acts in one transaction, so a stale page or a repeated click changes nothing.
"""

from control.db import dispatch, holds, invalidations
from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from control.outages import overrule_outage
from control.results.guard import overrule
from prerender_core.errors import OperatorError
from protos.admin_pb2 import ReleaseRouteRequest
from protos.probe_pb2 import InvalidateRequest


def set_paused(tx: Transaction, paused: bool, *, expect_a_change: bool) -> None:
    if expect_a_change and bool(dispatch.lock(tx).paused) == paused:
        raise OperatorError(f"rendering is already {'paused' if paused else 'running'}")
    dispatch.set_paused(tx, paused)


def release(tx: Transaction, request: ReleaseRouteRequest) -> bool:
    route = request.route
    if request.HasField("expected_since"):
        if (hold := holds.in_force(tx).get(route)) is None:
            raise OperatorError(f"{route} is no longer held")
        if timestamp(hold.since) != request.expected_since:
            raise OperatorError(f"{route} has been held anew: {hold.reason}")
    return overrule_outage(tx, route) if route.endswith("/") else overrule(tx, route)


def lift(tx: Transaction, request: InvalidateRequest) -> bool:
    scope = request.scope
    if request.HasField("expected_at"):
        if (at := invalidations.in_force(tx).get(scope)) is None:
            raise OperatorError(f"the invalidation of {scope} has already been lifted")
        if timestamp(at) != request.expected_at:
            raise OperatorError(f"the scope {scope} has been invalidated again; see why first")
    return invalidations.lift(tx, scope)
