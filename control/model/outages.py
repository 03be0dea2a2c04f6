"""Tells a site's outage from news about one of its pages, by what its other pages show.

Those other pages are the witnesses. They are fetched before the origin's word is believed, and
rendered before a script's is.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple
from zlib import crc32

from control.model.findings import Finding, FindingKind, is_renamed, symptom
from control.model.target import Target
from prerender_core.freshness import Standing
from prerender_core.markup import parse_html
from prerender_core.settings.values import MINUTE
from protos.render_pb2 import Facts

WITNESSES_FETCHED = 5
WITNESSES_RENDERED = 3
FEWEST_WITNESSES = 2
# Witnesses that have not been rendered by then are given up on.
INQUIRY_LASTS = 10 * MINUTE


class Testimony(NamedTuple):
    """What fetching one witness showed."""

    trouble: str = ""
    """What is wrong with it, such as "answer 404"."""
    notice: int = 0
    """A checksum of its text, if its document has no script."""


class Inquiry(NamedTuple):
    """Witnesses that were filed for a render."""

    began_at: float
    ids: list[int]


class InquiryState(Enum):
    WAITING = auto()
    HEALTHY = auto()
    OUTAGE = auto()


def site_of(key: str) -> str:
    """Return the start of a key that names its site, up to and with the first slash."""
    return key[: key.index("/", len("https://")) + 1]


def section_of(key: str) -> str:
    """Return the start of a key that names its site and the first folder of its path, if any."""
    site = site_of(key)
    folder, slash, _ = key.removeprefix(site).partition("?")[0].partition("/")
    return site + folder + slash if slash else site


def is_doubtful(finding: Finding, good: Facts | None, *, listed: bool) -> bool:
    """Tell whether an outage could explain a finding, so that witnesses should be fetched."""
    if finding.kind in (FindingKind.FAILED, FindingKind.AUTH_FAILED):
        # It costs no page, but a declared error other than 503 takes one out of service.
        return finding.is_declared_error and finding.status != 503 and good is not None
    if finding.kind is not FindingKind.PAGE or finding.snapshot is None:
        return good is not None or listed
    if good is None:
        return finding.is_duplicate or finding.is_oddly_static
    return bool(symptom(finding, good)) or is_renamed(finding.snapshot.facts, good)


def notice_in(document: bytes) -> int:
    """Return a checksum of a document's text if it has no script to add to it, and otherwise 0."""
    page = parse_html(document)
    if page.xpath("//script[not(contains(@type, 'json'))]"):
        return 0
    text = page.xpath("//text()[not(ancestor::script or ancestor::style)]")
    return crc32(" ".join(" ".join(text).split()).encode()) or 1


def outage_in(testimonies: Sequence[Testimony]) -> str:
    """Say what is wrong with the site, if every one of enough witnesses shows it."""
    if len(testimonies) < FEWEST_WITNESSES:
        return ""
    pages = f"{len(testimonies)} other pages that were good"
    if all(it.trouble for it in testimonies):
        return f"{pages} {testimonies[0].trouble}"
    notices = {it.notice for it in testimonies if not it.trouble}
    return f"{pages} all show the same notice" if len(notices) == 1 and 0 not in notices else ""


def inquiry_state(inquiry: Inquiry, witnesses: Iterable[Target], now: float) -> InquiryState:
    """Judge an inquiry by its witnesses' rows. One good render shows that the site is healthy."""
    rows = [row for row in witnesses if row.standing is Standing.ACTIVE]
    if len(rows) < FEWEST_WITNESSES or any(_has_rendered_well(row) for row in rows):
        return InquiryState.HEALTHY
    if all(row.strikes for row in rows):
        return InquiryState.OUTAGE
    is_recent = abs(now - inquiry.began_at) < INQUIRY_LASTS
    return InquiryState.WAITING if is_recent else InquiryState.HEALTHY


def _has_rendered_well(row: Target) -> bool:
    return not row.strikes and row.wanted_until is None and row.lease_token is None
