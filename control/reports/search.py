"""Finds URLs and pages."""

from collections.abc import Collection
from functools import partial

from control.db import (
    baselines,
    browsing,
    holds,
    invalidations,
    lanes,
    pages,
    positions,
    purges,
    sitemaps,
    targets,
)
from control.db.positions import Position
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model.coverage import Coverage, GapCause, coverage_of
from control.model.target import NOT_ADMITTED, State, Target
from control.model.timestamps import timestamp
from control.reports.probe import coverage_by_id
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.wording import no_such
from protos.operations_pb2 import SearchUrlsRequest, UrlSummary
from protos.service_pb2 import FindPagesRequest, FoundPage

MAX_QUERY_LENGTH = 2048
MOST_PAGES_FOUND = 200
RETIRED = "retired"
_FLAGS = {
    "changed": targets.CHANGED,
    "patched": targets.PATCHED,
    "held_back": targets.HELD_BACK,
    "retiring": targets.HELD_BACK | targets.UNLISTED_UNRENDERED,
}
_RETIRED_FIELDS = {"query", "route", "state", "locate", "page_size", "page_token"}


def search(
    tx: Transaction, asked: SearchUrlsRequest, after: str, size: int
) -> tuple[list[UrlSummary], Position | None]:
    """Return a page of URLs and one more, and where the page lies if that was asked."""
    if asked.state == RETIRED:
        selection = _retired_selection(tx, asked)
        locate = partial(positions.RETIRED_URLS.position, tx, after, size, selection)
        found = [
            UrlSummary(key=key, state=RETIRED, route=route, reason=reason)
            for key, route, reason in targets.retired_by_key(tx, selection, after, size + 1)
        ]
    else:
        held = holds.in_force(tx)
        selection = _selection(tx, asked, held)
        locate = partial(browsing.position, tx, selection, after, size)
        by_key = targets.find_keys(tx, browsing.keys_from(tx, selection, after, size + 1))
        rows = [by_key[key] for key in sorted(by_key)]
        found = [_summary(row, tx.now, held=row.route in held) for row in rows]
        covered = coverage_by_id(tx, [row.id for row in rows])
        for summary, row in zip(found, rows, strict=True):
            summary.coverage, summary.template = covered[row.id]
    if not asked.locate:
        return found, None
    if not after and len(found) <= size:  # a rare text would take a second scan to count
        return found, Position(len(found), 0, None)
    return found, locate()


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


def _summary(row: Target, now: float, *, held: bool) -> UrlSummary:
    return UrlSummary(
        key=row.key,
        state=row.state(now, held=held),
        route=row.route,
        changed=row.changed_at is not None,
        listed=row.listed,
        due_at=None if row.standing in NOT_ADMITTED else timestamp(row.due_at),
        rendered_at=timestamp(row.rendered_at),
        outcome=row.outcome,
        reason=row.reason,
    )


def _selection(tx: Transaction, asked: SearchUrlsRequest, held: Collection[str]) -> Selection:
    selection = _by_name(tx, asked) & _by_baseline(tx, asked)
    if asked.state or asked.due:
        selection &= _by_state(tx, asked, held)
    for flag, only in _FLAGS.items():
        if getattr(asked, flag):
            selection &= only
    if asked.HasField("listed"):
        selection &= targets.listed_or_not(listed=asked.listed)
    if asked.unserved:
        invalidated = invalidations.pages_under(invalidations.in_force(tx))
        selection &= lanes.without_a_page(tx, list(held)) | invalidated
    if scope := asked.invalidation:
        own = {name: at for name, at in invalidations.in_force(tx).items() if name == scope}
        selection &= invalidations.pages_under(own) | invalidations.verdicts_under(scope)
    if asked.sitemap:
        followed = {sitemap.url: sitemap.id for sitemap in sitemaps.followed(tx)}
        if asked.sitemap not in followed:
            raise NotFoundError(no_such("followed sitemap", asked.sitemap[:200], followed))
        selection &= sitemaps.listed_by(tx, followed[asked.sitemap])
    return selection


def _retired_selection(tx: Transaction, asked: SearchUrlsRequest) -> Selection:
    if {field.name for field, _ in asked.ListFields()} - _RETIRED_FIELDS:
        raise BadRequestError("retired URLs can be searched only by text and by route")
    return _by_name(tx, asked)


def _by_name(tx: Transaction, asked: SearchUrlsRequest) -> Selection:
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
    return selection


def _by_state(tx: Transaction, asked: SearchUrlsRequest, held: Collection[str]) -> Selection:
    if asked.state and asked.state not in State:
        raise BadRequestError(f"{asked.state!r} is not a state; use {', '.join(State)} or retired")
    is_due = asked.due or asked.state == State.DUE
    selection = targets.in_lanes(
        lane
        for lane in lanes.heads(tx)
        if asked.state in ("", lane.state(due=is_due, held=lane.route in held))
        and (lane.is_claimable or not asked.due)
    )
    if is_due or asked.state == State.FRESH:
        selection &= targets.due_or_not(tx.now, due=is_due)
    return selection


def _by_baseline(tx: Transaction, asked: SearchUrlsRequest) -> Selection:
    selection = baselines.of_template(asked.template) if asked.template else targets.EVERY
    if asked.coverage:
        selection &= _by_coverage(asked.coverage, tx.settings.probe.render_share)
    return selection


def _by_coverage(asked: str, render_share: float) -> Selection:
    """Select by a level of coverage, or by the cause of a gap in it."""
    levels = {cause: coverage_of(cause, render_share) for cause in (None, *GapCause)}
    if asked == Coverage.NONE:  # which includes the URLs that have no baseline
        covered = [cause for cause, level in levels.items() if level is not Coverage.NONE]
        return baselines.with_gap(covered, negated=True)
    if asked not in Coverage and asked not in GapCause:
        raise BadRequestError(
            f"{asked[:80]!r} is not a coverage; use {', '.join(Coverage)},"
            " or a cause that `prerender probe status` lists"
        )
    return baselines.with_gap([cause for cause, level in levels.items() if asked in (cause, level)])


def _containing(text: str) -> Selection:
    return targets.matching(purges.like_pattern(["", text, ""]))
