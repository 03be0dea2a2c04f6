"""Whether a page that looks complete may be stored, although some of its requests failed.

The renderer sees one render, so it cannot tell what a failed request would have added. The stored
page can: if it was made with an answer to that request, the new page may have lost its price.
"""

from control.model.findings import SUBSTANTIAL_WORDS
from control.model.page import StoredPage
from control.model.target import Target
from prerender_core.wording import one_line
from protos.render_pb2 import DeviceResult, Failure, Snapshot


def weigh_failed_requests(
    seen: DeviceResult, target: Target, stored: StoredPage | None
) -> DeviceResult:
    """Return a result as a page if it can do without its failed requests, or else as a failure."""
    may_pass = seen.failure.HasField("page")  # the fault is one that a retry may not meet
    page = seen.failure.page if may_pass else seen.snapshot
    if not page.facts.failed_requests:
        return seen
    needed = _needed_request(page, target, stored, may_pass=may_pass)
    weighed = DeviceResult()
    weighed.CopyFrom(seen)
    if not needed:
        weighed.snapshot.CopyFrom(page)
    elif not may_pass:
        detail = f"{needed} is missing, and the stored page may show its answer"
        weighed.failure.CopyFrom(Failure(reason="request_failed", detail=detail))
    return weighed


def _needed_request(
    page: Snapshot, target: Target, stored: StoredPage | None, *, may_pass: bool
) -> str | None:
    """Return a failed request without which the page must not be stored, if there is one."""
    failed = [one_line(request) for request in page.facts.failed_requests]
    is_repeated = any(request in target.reason for request in failed)
    if stored is None:
        # A fault that may pass gets a retry first. After that, a page is better than a shell.
        is_worth_storing = is_repeated and page.facts.words >= SUBSTANTIAL_WORDS
        return failed[0] if may_pass and not is_worth_storing else None
    if stored.content == (page.markdown.digest or page.digest):
        return None
    # A page that is known to be wrong is no loss, and a 404 that is repeated is there to stay.
    if stored.generation < target.generation and is_repeated and not may_pass:
        return None
    failed_before = set(map(one_line, stored.read_facts().failed_requests))
    return next((request for request in failed if request not in failed_before), None)
