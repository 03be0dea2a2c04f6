"""Revalidates URLs, or marks them changed. Either way they are filed for a render."""

from collections.abc import Sequence
from itertools import batched
from os.path import commonprefix

from control.db import pages, purges, targets
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.model import transitions
from control.model.target import NOT_ADMITTED, Target
from prerender_core.errors import BadRequestError
from prerender_core.sites import Location, Sites
from prerender_core.url_lists import require_within_limit
from prerender_core.urls import InvalidUrlError
from prerender_core.wording import one_line
from protos.probe_pb2 import ReportChangedResponse

ERRORS_SHOWN = 20
# More unknown URLs than this in a batch are voided by what they start with, and not one by one.
MOST_PATTERNS = 8


def revalidate(tx: Transaction, rows: Sequence[Target], reason: str) -> int:
    """End the pages' freshness but keep serving them. Return how many pages were fresh."""
    edits = ((row, transitions.revalidate(row, tx.now)) for row in rows)
    targets.save(tx, edits, reason, event="revalidated")
    return pages.end_freshness(tx, [row.id for row in rows])


def revalidate_url(tx: Transaction, location: Location) -> int:
    return revalidate(tx, [targets.lock_or_add(tx, location, "revalidated")], "operator")


def recache(tx: Transaction, locations: Sequence[Location], only_rendered: bool) -> int:
    """Revalidate URLs as Prerender.io's call of this name does, and return how many were filed."""
    rows = targets.lock_keys(tx, (location.key for location in locations))
    if only_rendered:
        chosen = [row for row in rows.values() if row.rendered_at]
    else:
        chosen = [rows.get(at.key) or targets.lock_or_add(tx, at, "recached") for at in locations]
    revalidate(tx, chosen, "recached")
    return len(chosen)


def mark_changed(
    tx: Transaction, rows: Sequence[Target], reason: str, *, keep_serving: bool = False
) -> int:
    """Stop serving the URLs' pages or, with `keep_serving`, leave that to an invalidation."""
    if keep_serving:
        pages.carry_forward(tx, rows)
    edits = ((r, transitions.mark_changed(r, tx.now, keep_serving=keep_serving)) for r in rows)
    return targets.save(tx, edits, reason, event="change_found")


async def report_changed(store: Store, urls: Sequence[str]) -> ReportChangedResponse:
    """Mark the URLs that the site says have changed. Doing so twice is harmless."""
    require_within_limit(len(urls))
    total = ReportChangedResponse()
    for batch in batched(urls, BATCH_ROWS):
        part = await store.write(_mark_reported, batch)
        total.marked += part.marked
        total.unknown += part.unknown
        total.invalid += part.invalid
        total.errors.extend(part.errors[: ERRORS_SHOWN - len(total.errors)])
    return total


def _mark_reported(tx: Transaction, urls: Sequence[str]) -> ReportChangedResponse:
    keys, errors = set(), []
    for url in urls:
        try:
            keys.add(locate_page(tx.settings.served, url).key)
        except (InvalidUrlError, BadRequestError) as error:
            errors.append(one_line(str(error)))
    # Rows that the gate or a cap holds back have no pages, and a change must not admit them.
    rows = [r for r in targets.lock_keys(tx, keys).values() if r.standing not in NOT_ADMITTED]
    # Any of them may just have been published. Proxies remember no 404 for a listed URL.
    voided = [row if row.listed else transitions.void_negative_entries(row, tx.now) for row in rows]
    targets.save(tx, zip(rows, voided, strict=True))
    mark_changed(tx, voided, "the site reported it")
    unknown = sorted(keys.difference(row.key for row in rows))
    patterns = [[key] for key in unknown]
    if len(unknown) > MOST_PATTERNS:
        patterns = [[commonprefix(unknown), ""]]  # noqa: RUF071 - these are URLs, and not paths
    for pieces in patterns:
        purges.void_negative_entries(tx, purges.like_pattern(pieces))
    return ReportChangedResponse(
        marked=len(rows), unknown=len(unknown), invalid=len(errors), errors=errors
    )


def locate_page(sites: Sites, url: str) -> Location:
    """Find the page that an operator or the site means, refusing a URL that is not prerendered."""
    location = sites.locate_claimed(url)
    if not location.is_page:
        raise BadRequestError(f"{location.key} is an asset or on a route whose mode is pass")
    return location
