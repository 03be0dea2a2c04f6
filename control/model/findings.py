"""What one device's render saw, in the terms that the decision needs."""

from enum import Enum, auto
from typing import NamedTuple

import ada_url

from prerender_core.freshness import DECLARED_ERRORS
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from prerender_core.wording import one_line
from protos.render_pb2 import DeviceResult, Facts, Failure, Snapshot

GONE_STATUSES = (404, 410)
PERMANENT_REDIRECTS = (301, 308)
TEMPORARY_REDIRECTS = (302, 303, 307)
AUTH_STATUSES = (401, 403, 407)
# What a crawler is told with a 503 that a page declared.
RETRY_AFTER_SECONDS = 300

# Text has collapsed when less than this share of it is left, of a page that had a fair amount.
COLLAPSED_SHARE = 0.5
SUBSTANTIAL_WORDS = 20

FAILED = "failed"


class FindingKind(Enum):
    REDIRECT = auto()
    NOT_INDEXABLE = auto()
    PAGE = auto()
    FAILED = auto()
    AUTH_FAILED = auto()
    UNCONFIRMED = auto()


class Finding(NamedTuple):
    kind: FindingKind
    reason: str = ""
    snapshot: Snapshot | None = None
    status: int = 200
    destination: str = ""
    by_script: bool = False
    headers: tuple[tuple[str, str], ...] = ()
    """What crawlers must be told, because only the page's script said it."""
    is_duplicate: bool = False
    """Its content is new for this URL, and the same as an unrelated URL's."""
    is_oddly_static: bool = False
    """It loaded no script and no data, unlike the site's render before it."""

    @property
    def is_declared_error(self) -> bool:
        """Whether the page declared a status that crawlers get, while its snapshots are kept."""
        return self.by_script and self.status in DECLARED_ERRORS


def examine(seen: DeviceResult | None, key: str, sites: Sites, *, listed: bool) -> Finding:
    if seen is None:
        return Finding(FindingKind.FAILED, "not_returned: the result left this device out")
    match seen.WhichOneof("outcome"):
        case "snapshot":
            return _examine_page(seen.snapshot, key, sites, listed=listed)
        case "redirect":
            return _examine_redirect(seen, key, sites)
        case "gone" if seen.gone.status in GONE_STATUSES:
            gone = seen.gone
            reason = f"gone: {_speaker(gone.by_script)} says {gone.status}"
            if gone.inferred:
                reason = f"soft_404: the page's API says {gone.status}, and the page shows nothing"
            return Finding(
                FindingKind.NOT_INDEXABLE, reason, status=gone.status, by_script=gone.by_script
            )
        case "gone":
            return _failure(f"http_status: {seen.gone.status}", seen.gone.status)
        case "failure":
            return _examine_failure(seen.failure)
    return Finding(
        FindingKind.FAILED, "unknown_outcome: the renderer may be newer than the control plane"
    )


def bad_news(finding: Finding, good: Facts) -> str:
    """Return what a finding says against a good page that one render is not enough to prove.

    Two renders agree when this is the same for both. The origin's own status needs no second.
    """
    if finding.status == 503:  # it says nothing against the page, which is served in its place
        return ""
    if finding.snapshot is None:
        # Without the query, where a login page's address carries a nonce.
        said = f"{finding.status} {finding.destination.partition('?')[0]}".strip()
        return f"script declares {said}" if finding.by_script else ""
    facts = finding.snapshot.facts
    if facts.noindex_by_script and not good.noindex:
        return "script declares noindex"
    if finding.by_script:
        return f"script declares the canonical {one_line(facts.canonical)}"
    if good.words >= SUBSTANTIAL_WORDS and facts.words < good.words * COLLAPSED_SHARE:
        return f"text collapsed from {good.words} words to under {1 << facts.words.bit_length()}"
    # One product under two URLs changes its price on both, and is still itself.
    is_unlike = is_renamed(facts, good) or abs(facts.words - good.words) > good.words / 4
    return "it shows the same as an unrelated URL" if finding.is_duplicate and is_unlike else ""


def is_renamed(facts: Facts, good: Facts) -> bool:
    return (facts.title, facts.h1) != (good.title, good.h1)


def symptom(finding: Finding, good: Facts | None) -> str:
    """Name what is wrong, if it is of a kind that holds a route when most of its pages show it."""
    if finding.kind in (FindingKind.FAILED, FindingKind.AUTH_FAILED):
        return FAILED
    if good is None:
        return ""
    if finding.kind is not FindingKind.PAGE or finding.snapshot is None:
        return "turned non-indexable"
    facts = finding.snapshot.facts
    if facts.noindex and not good.noindex:
        return "turned non-indexable"
    if good.title and not facts.title:
        return "lost their title"
    if good.offers and not facts.offers:
        return "lost their offers"
    return "lost their text" if bad_news(finding, good) else ""


def _examine_page(snapshot: Snapshot, key: str, sites: Sites, *, listed: bool) -> Finding:
    facts = snapshot.facts
    if not (snapshot.gzip and snapshot.digest.isalnum()):
        return Finding(FindingKind.FAILED, "bad_snapshot: it has no body or no digest")
    # The sitemap says that it is a page, so crawlers get it, and its tags speak for themselves.
    if listed:
        return Finding(FindingKind.PAGE, snapshot=snapshot)
    if facts.noindex:
        directives = "noindex, nofollow" if "nofollow" in facts.robots.lower() else "noindex"
        header, by_script = ("X-Robots-Tag", directives), facts.noindex_by_script
        reason = "noindex: the page asks not to be indexed"
    elif (canonical := _normalised(facts.canonical)) and not _names(canonical, key, sites):
        header = ("Link", f'<{canonical}>; rel="canonical"')
        by_script = facts.canonical_by_script
        reason = f"canonical: the page says that it is {canonical}"
    else:
        return Finding(FindingKind.PAGE, snapshot=snapshot)
    return Finding(
        FindingKind.NOT_INDEXABLE, reason, snapshot, by_script=by_script, headers=(header,)
    )


def _examine_failure(failure: Failure) -> Finding:
    finding = _failure(": ".join(filter(None, (failure.reason, failure.detail))), failure.status)
    if failure.reason == "declared_status" and failure.status in DECLARED_ERRORS:
        headers = (("Retry-After", str(RETRY_AFTER_SECONDS)),) if failure.status == 503 else ()
        return finding._replace(status=failure.status, by_script=True, headers=headers)
    return finding


def _examine_redirect(seen: DeviceResult, key: str, sites: Sites) -> Finding:
    redirect = seen.redirect
    destination = _normalised(redirect.location)
    if not destination or redirect.status not in PERMANENT_REDIRECTS + TEMPORARY_REDIRECTS:
        return _failure(f"bad_redirect: {redirect.status} to {redirect.location}", redirect.status)
    try:
        ours = sites.locate(destination)
    except InvalidUrlError:
        ours = None
    if ours and ours.key == key:
        return Finding(FindingKind.FAILED, "redirect_loop: it leads back to itself")
    # In a trial the page knows only the origin's address, which crawlers should not be sent to.
    path = destination.removeprefix(ours.site.url.text) if ours and sites.trial else destination
    return Finding(
        FindingKind.REDIRECT,
        f"redirect: {_speaker(redirect.by_script)} says {redirect.status} to {destination}",
        status=redirect.status,
        destination=destination,
        by_script=redirect.by_script,
        headers=(("Location", destination if path.startswith("//") else path),),
    )


def _failure(reason: str, status: int) -> Finding:
    return Finding(
        FindingKind.AUTH_FAILED if status in AUTH_STATUSES else FindingKind.FAILED, one_line(reason)
    )


def _speaker(by_script: bool) -> str:
    return "the page's script" if by_script else "the origin"


def _normalised(url: str) -> str:
    try:
        normal: str = ada_url.normalize_url(url) if url else ""
    except ValueError:
        return ""
    return normal if normal.startswith(("http://", "https://")) else ""


def _names(canonical: str, key: str, sites: Sites) -> bool:
    try:
        return canonical == key or sites.locate_claimed(canonical).key == key
    except InvalidUrlError:
        return False
