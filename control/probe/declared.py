"""URLs that the site itself says have changed."""

from collections.abc import Sequence
from itertools import batched

from control.results.findings import one_line
from control.schedule import actions, targets
from control.schedule.target import NOT_ADMITTED
from control.store import BATCH_ROWS, Store, Transaction
from prerender_core.url_lists import require_within_limit
from prerender_core.urls import InvalidUrlError
from protos.probe_pb2 import ReportChangedResponse

ERRORS_SHOWN = 20


async def mark_changed(store: Store, urls: Sequence[str]) -> ReportChangedResponse:
    """Each batch commits by itself. Marking a URL twice is harmless, so a caller may start over."""
    require_within_limit(len(urls))
    total = ReportChangedResponse()
    for batch in batched(urls, BATCH_ROWS):
        part = await store.write(_mark, batch)
        total.marked += part.marked
        total.unknown += part.unknown
        total.invalid += part.invalid
        total.errors.extend(part.errors[: ERRORS_SHOWN - len(total.errors)])
    return total


def _mark(tx: Transaction, urls: Sequence[str]) -> ReportChangedResponse:
    keys, errors = set(), []
    for url in urls:
        try:
            location = tx.settings.served.locate_claimed(url)
        except InvalidUrlError as error:
            errors.append(one_line(str(error)))
            continue
        if location.is_page:
            keys.add(location.key)
        else:
            errors.append(f"{location.key} is an asset or on a route whose mode is pass")
    # Rows that the gate or a cap holds back have no pages, and a change must not admit them.
    rows = [r for r in targets.lock_keys(tx, keys).values() if r.standing not in NOT_ADMITTED]
    actions.mark_changed(tx, rows, "the site reported it")
    return ReportChangedResponse(
        marked=len(rows), unknown=len(keys) - len(rows), invalid=len(errors), errors=errors
    )
