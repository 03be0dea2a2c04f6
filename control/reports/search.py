"""Finds URLs and pages."""

from collections.abc import Collection

from control.db import holds, lanes, pages, purges, targets
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model.target import NOT_ADMITTED, State
from control.model.timestamps import timestamp
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.wording import no_such
from protos.operations_pb2 import SearchUrlsRequest, UrlSummary
from protos.service_pb2 import FindPagesRequest, FoundPage

MAX_QUERY_LENGTH = 2048
MOST_PAGES_FOUND = 200


def search(tx: Transaction, asked: SearchUrlsRequest, after: str, most: int) -> list[UrlSummary]:
    held = holds.in_force(tx)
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
        for row in targets.by_key(tx, _selection(tx, asked, held), after, most)
    ]


def find_pages(tx: Transaction, asked: FindPagesRequest) -> list[FoundPage]:
    """Find pages as Prerender.io's search call does."""
    if asked.exact:
        selection = targets.with_key(tx.settings.served.locate_claimed(asked.exact).key)
    else:
        selection = _containing(asked.query)
    found = pages.find(tx, selection, asked.device, asked.start, MOST_PAGES_FOUND)
    return [
        FoundPage(url=key, device=device, rendered_at=timestamp(at), fresh_until=timestamp(until))
        for key, device, at, until in found
    ]


def _selection(tx: Transaction, asked: SearchUrlsRequest, held: Collection[str]) -> Selection:
    selection, query, served = targets.EVERY, asked.query.strip(), tx.settings.served
    if len(query) > MAX_QUERY_LENGTH or not query.isprintable():
        raise BadRequestError("search for one line of at most 2,048 characters")
    if query.startswith(("/", "http://", "https://")):
        selection &= targets.with_prefix(served.locate_claimed(query).key)
    elif query:
        selection &= _containing(query)
    if asked.route:
        if asked.route not in served.routes:
            raise NotFoundError(no_such("route", asked.route[:80], served.routes))
        selection &= targets.on_route(asked.route)
    if asked.changed:
        selection &= targets.CHANGED
    if asked.state:
        if asked.state not in State:
            raise BadRequestError(f"{asked.state!r} is not a state; use {', '.join(State)}")
        is_due = asked.state == State.DUE
        selection &= targets.in_lanes(
            lane
            for lane in lanes.heads(tx)
            if lane.state(due=is_due, held=lane.route in held) == asked.state
        )
        if asked.state in (State.DUE, State.FRESH):
            selection &= targets.due_or_not(tx.now, due=is_due)
    return selection


def _containing(text: str) -> Selection:
    return targets.matching(purges.like_pattern(["", text, ""]))
