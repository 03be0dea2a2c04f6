"""Finding URLs, a page of keys at a time."""

import re

from control.results import holds
from control.schedule import targets
from control.schedule.target import NOT_ADMITTED, State
from control.store import Transaction
from control.timestamps import timestamp
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.urls import fold_escapes
from prerender_core.wording import no_such
from protos.operations_pb2 import SearchUrlsRequest, UrlSummary

MAX_QUERY_LENGTH = 2048


def search(tx: Transaction, asked: SearchUrlsRequest, after: str, most: int) -> list[UrlSummary]:
    held = holds.held_routes(tx)
    query = asked.query.strip()
    if len(query) > MAX_QUERY_LENGTH or not query.isprintable():
        raise BadRequestError("search for one line of at most 2,048 characters")
    conditions = ["key > :after"]
    parameters: dict[str, object] = {"after": after, "most": most, "now": tx.now}

    if query.startswith(("/", "http://", "https://")):
        conditions.append("key >= :prefix AND key < :beyond")
        prefix = tx.settings.served.locate_claimed(query).key
        parameters |= {"prefix": prefix, "beyond": prefix + "\x7f"}  # a key is printable ASCII
    elif query:
        conditions.append("lower(key) LIKE :pattern ESCAPE '!'")
        parameters["pattern"] = "%" + re.sub("[%_!]", r"!\g<0>", fold_escapes(query).lower()) + "%"
    if asked.route:
        if asked.route not in (routes := tx.settings.served.routes):
            raise NotFoundError(no_such("route", asked.route[:80], routes))
        conditions.append("route = :route")
        parameters["route"] = asked.route
    if asked.changed:
        conditions.append("changed_at IS NOT NULL")
    if asked.state:
        if asked.state not in State:
            raise BadRequestError(f"{asked.state!r} is not a state; use {', '.join(State)}")
        is_due = asked.state == State.DUE
        conditions.append("lane IN :lanes")
        parameters["lanes"] = [
            str(lane)
            for lane in targets.lane_heads(tx)
            if lane.state(due=is_due, held=lane.route in held) == asked.state
        ]
        if asked.state in (State.DUE, State.FRESH):
            conditions.append("due_at <= :now" if is_due else "due_at > :now")

    clause = f"WHERE {' AND '.join(conditions)} ORDER BY key LIMIT :most"
    return [
        UrlSummary(
            key=row.key,
            state=row.state(tx.now, held=row.route in held),
            route=row.route,
            changed=row.changed_at is not None,
            listed=row.listed,
            due_at=None if row.standing in NOT_ADMITTED else timestamp(row.due_at),
            rendered_at=timestamp(row.rendered_at),
            outcome=row.outcome,
            reason=row.reason,
        )
        for row in targets.select(tx, clause, **parameters)
    ]
