"""The rule for what came of a visit. The renderer reports; the control plane decides."""

import gzip
import hashlib
import re
from collections.abc import Sequence
from typing import Any, Literal

from prerender_core.facts import read_facts, visible_words
from prerender_core.freshness import DECLARED_ERRORS
from prerender_core.links import REDIRECT_STATUSES, resolve
from prerender_core.markup import Html, parse_html
from prerender_core.redaction import redact_text
from prerender_core.urls import fold_escapes
from protos.render_pb2 import Failure, Gone, Header, Markdown, Redirect, Snapshot
from renderer.calls import Call, Importance
from renderer.declarations import read_declaration
from renderer.egress.relay import RelayedRequest
from renderer.guard import Fault, blocking_faults, faults
from renderer.headers import safe_headers, security_headers
from renderer.markdown.document import as_markdown
from renderer.settling import PageState
from renderer.soft_404 import soft_404_status

MAX_HTML_BYTES = 15_000_000
GOOGLEBOT_BYTES = 2_000_000
MAX_WARNINGS = 10
MAX_FAILED_REQUESTS = 50

type Outcome = Snapshot | Redirect | Gone | Failure
type Reason = Literal[
    "unreachable",
    "http_status",
    "not_html",
    "loop",
    "redirect_loop",
    "timeout",
    "request_failed",
    "not_ready",
    "missing_selector",
    "empty_shell",
    "declared_status",
    "too_large",
    "page_error",
    "crashed",
    "foreign_url",
]


def failure(reason: Reason, detail: str, status: int = 0) -> Failure:
    return Failure(reason=reason, detail=_reportable(detail), status=status)


def judge_document(document: RelayedRequest | None, browser_error: str) -> Outcome | None:
    """Return the outcome that the origin's answer decides, or None for a page to render."""
    if document is None or not document.status:
        cause = (document and document.error) or browser_error
        return failure("unreachable", f"the origin did not answer: {cause}")
    status = document.status
    if status == 508 or "prerender;" in ",".join(document.headers.getall("Cache-Status", ())):
        return failure("loop", "the origin leads back to this proxy; name the server behind it")
    if "TOO_MANY_REDIRECTS" in browser_error:
        return failure("redirect_loop", "the page keeps redirecting to itself")
    if location := document.redirect:
        return Redirect(status=status, location=location)
    if status in (404, 410):
        return Gone(status=status)
    if status != 200:
        return failure("http_status", f"the origin answered {status}", status)
    if not document.is_html:
        return failure("not_html", f"the origin sent {document.content_type or 'no content type'}")
    if document.error:
        return failure("unreachable", f"the document was cut short: {document.error}")
    if browser_error:
        return failure("not_html", f"the browser would not show the document: {browser_error}")
    return None


def judge_page(
    document: RelayedRequest,
    state: PageState,
    calls: Sequence[Call],
    html: bytes,
    *,
    in_time: bool,
    laid_out: Html | None = None,
) -> Outcome:
    """Return the outcome of a page that has run. `laid_out` is `html` with its layout hints."""
    if len(html) > MAX_HTML_BYTES:
        return failure("too_large", f"the page is {len(html):,} bytes; the limit is 15 MB")
    url, found = str(document.url), faults(calls)
    laid_out = html if laid_out is None else laid_out
    outcome = declared_outcome(url, state) or _snapshot(document, state, html, laid_out)
    if isinstance(outcome, Snapshot) and (
        status := soft_404_status(url, state, calls, found, outcome)
    ):
        outcome = Gone(status=status, by_script=True, inferred=True)
    is_page = isinstance(outcome, Snapshot)
    withdrawn = outcome.facts.noindex_by_script if isinstance(outcome, Snapshot) else True
    looks_broken = state.lacks_content or state.loading or state.shows_error or not in_time
    needed = list(blocking_faults(found, withdrawn=withdrawn, looks_broken=looks_broken))
    unanswered = [call for call in calls if call.is_awaited and not call.ended]
    # A page may give up on a slow API, and then say what it would of a product that has gone.
    gave_up = (
        (withdrawn or state.shows_error)
        and any(call.importance is Importance.OWN for call in unanswered)
        and not any(fault.status in (404, 410) for fault in found)
    )
    refusal = _unfinished(state, unanswered, is_page=is_page, in_time=in_time and not gave_up)
    if isinstance(outcome, Snapshot):
        notes = [f"captured while {call.url[:300]} was unanswered" for call in unanswered]
        notes += [str(f) for f in found if f.call.importance is not Importance.INCIDENTAL]
        outcome.warnings.extend(map(_reportable, notes[:MAX_WARNINGS]))
        is_sound = not (refusal or withdrawn)
        if needed and is_sound and _looks_complete(outcome, state, needed, document):
            return _despite(needed, outcome)
    # A failed request comes first, because it voids whatever else the page went on to declare.
    if voiding := [fault for fault in needed if not _explains(fault, outcome)]:
        return failure("request_failed", str(voiding[0]), voiding[0].status)
    # A page that has redirected owes us no flag and no content.
    if refusal and not isinstance(outcome, Redirect):
        refusal.detail += f"; its script threw {redact_text(state.error)}" if state.error else ""
        return refusal
    return outcome


def _looks_complete(
    page: Snapshot, state: PageState, failed: Sequence[Fault], document: RelayedRequest
) -> bool:
    """Return whether a page shows no sign of the requests that failed behind it."""
    shows_harm = state.loading or state.shows_error or state.says_not_found
    # A long page may have the word "error" or a spinner of its own, and a 404 is there to stay.
    may_be_harmless = not state.short and all(fault.is_lasting for fault in failed)
    if state.lacks_content or (shows_harm and not may_be_harmless):
        return False
    if not state.short or all(fault.call.kind != "script" for fault in failed):
        return True
    # If the script was the app itself, then the page is still its shell.
    rendered, shell = gzip.decompress(page.gzip), bytes(document.body)
    return visible_words(parse_html(rendered)) != visible_words(parse_html(shell))


def _despite(failed: Sequence[Fault], page: Snapshot) -> Snapshot | Failure:
    """Report a complete page with its failed requests, as a failure if a retry may do better."""
    requests = sorted({_encodable(fault.request) for fault in failed})
    page.facts.failed_requests.extend(requests[:MAX_FAILED_REQUESTS])
    passing = next((fault for fault in failed if not fault.is_lasting), None)
    if passing is None:
        return page
    refusal = failure("request_failed", str(passing), passing.status)
    refusal.page.CopyFrom(page)
    return refusal


def _explains(fault: Fault, outcome: Outcome) -> bool:
    """Return whether the status that the page declares is its honest report of this fault."""
    if not isinstance(outcome, Failure) or outcome.status not in DECLARED_ERRORS:
        return False
    return outcome.status == 503 or fault.status in (400, 401, 403, 451)


def declared_outcome(url: str, state: PageState) -> Redirect | Gone | Failure | None:
    """Return the redirect or status that the page's scripts declare, if there is one."""
    if not state.url.startswith("http"):
        return failure("page_error", f"the page left for {state.url[:100]}")
    moved_to = state.destination or (state.url if _place(state.url) != _place(url) else None)
    declared = read_declaration(state.declared)
    for tags in (declared, read_declaration(state.declared_on_leaving)):
        location = resolve(url, tags.location) if tags.location else moved_to
        if tags.status in REDIRECT_STATUSES and location:
            return Redirect(status=tags.status, location=location, by_script=True)
    if declared.status in (404, 410):
        return Gone(status=declared.status, by_script=True)
    if declared.status != 200:
        return failure("declared_status", f"the page declares {declared.status}", declared.status)
    return Redirect(status=302, location=moved_to, by_script=True) if moved_to else None


def _place(url: str) -> str:
    """Drop the query and the trailing slash, which routers tidy without leaving the page."""
    return fold_escapes(re.split(r"[?#]", url)[0]).rstrip("/")


def _unfinished(
    state: PageState, unanswered: Sequence[Call], *, is_page: bool, in_time: bool
) -> Failure | None:
    if state.ready is False:
        return failure("not_ready", "window.prerenderReady stayed false")
    if not in_time and unanswered:
        return failure("timeout", f"no answer from {unanswered[0].url[:300]}")
    if not state.parsed:
        return failure("timeout", "the document never finished loading")
    if is_page and state.missing:
        return failure("missing_selector", f"nothing matches {', '.join(state.missing)}")
    if is_page and state.only_boilerplate and state.frame_loading and not in_time:
        return failure("empty_shell", "the page shows no content, and a frame is still loading")
    if is_page and state.empty:
        shown = "only a loading placeholder" if state.loading else "no content"
        return failure("empty_shell", f"the page shows {shown}")
    return None


def _snapshot(document: RelayedRequest, state: PageState, html: bytes, laid_out: Html) -> Snapshot:
    sent = safe_headers(document.headers.items())
    headers = safe_headers([*sent, *read_declaration(state.declared).headers])
    headers += security_headers(document.headers.items(), html)
    url = str(document.url)
    facts = read_facts(laid_out, url, headers)
    if facts.noindex or facts.canonical:
        unrendered = read_facts(bytes(document.body), url, sent)
        facts.noindex_by_script = facts.noindex and not unrendered.noindex
        facts.canonical_by_script = facts.canonical not in ("", unrendered.canonical)
    snapshot = Snapshot(
        **_packed(html),
        markdown=Markdown(**_packed(as_markdown(laid_out, url, facts).encode())),
        headers=[Header(name=name, value=value) for name, value in headers],
        facts=facts,
    )
    if len(html) > 0.9 * GOOGLEBOT_BYTES:
        snapshot.warnings.append(f"{len(html):,} bytes, and Googlebot reads only the first 2 MB")
    return snapshot


def _packed(body: bytes) -> dict[str, Any]:
    return {
        "gzip": gzip.compress(body, compresslevel=6, mtime=0),
        "digest": hashlib.sha256(body).hexdigest()[:32],
        "size": len(body),
    }


def _reportable(text: str) -> str:
    """Hide the keys in a message's URLs, because it goes on to logs and to `explain`."""
    return _encodable(redact_text(text))


def _encodable(text: str) -> str:
    """Shorten the text and replace lone surrogates, which protobuf refuses."""
    return text[:600].encode(errors="replace").decode()
