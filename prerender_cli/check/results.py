"""The rule for what is wrong with a checked page, and the baseline that it is compared with."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from control.model.fault_kinds import FaultKind
from control.model.findings import COLLAPSED_SHARE, SUBSTANTIAL_WORDS, FindingKind, examine
from control.model.site_faults import faults_in
from control.model.site_url import says_not_found
from prerender_core.errors import OperatorError
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from prerender_core.wording import count
from protos.render_pb2 import DeviceResult


class PageSummary(BaseModel):
    """What a baseline keeps of a page."""

    title: str
    canonical: str
    noindex: bool
    offers: int
    """How many of its offers have a price."""
    words: int


class SavedBaseline(BaseModel):
    pages: dict[str, dict[str, PageSummary]]
    """Summaries by the page's name, and then by device."""


class Problem(NamedTuple):
    kind: str
    detail: str


class CheckedPage(NamedTuple):
    """One page on one device. It has a summary if it would be served."""

    page: str
    device: str
    problems: list[Problem]
    summary: PageSummary | None = None
    in_baseline: bool = False
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0


def name_of(url: str, sites: Sites) -> str:
    """Name a page of the first site by its path, which is the same on staging and in production."""
    try:
        location = sites.locate_claimed(url)
    except InvalidUrlError:
        return url
    site = location.site
    return location.key.removeprefix(site.url.text) if site is sites.all[0] else location.key


def judge(
    result: DeviceResult, key: str, sites: Sites, baseline: SavedBaseline, *, listed: bool
) -> CheckedPage:
    """Judge a render as the control plane would, and then against the baseline."""
    name = name_of(key, sites)
    before = baseline.pages.get(name, {}).get(result.device)
    checked = CheckedPage(name, result.device, [], None, before is not None, (), result.seconds)
    finding = examine(result, key, sites, listed=listed)
    if finding.kind is not FindingKind.PAGE:
        kind, _, detail = finding.reason.partition(": ")
        return checked._replace(problems=[Problem(kind, detail)])
    facts, details = result.snapshot.facts, result.snapshot.details
    # It would be served, but this is what a route that a build has lost looks like.
    if said := says_not_found(facts, details.main_words):
        return checked._replace(problems=[Problem("soft_404", said)])
    faults = (
        f"{it.kind}: {'; '.join(filter(None, (*it.causes, it.detail)))}"
        for it in faults_in(details, key)
        if it.kind is not FaultKind.FAILED_REQUEST  # the snapshot's warnings have those
    )
    summary = PageSummary(
        title=facts.title,
        canonical=facts.canonical and name_of(facts.canonical, sites),
        noindex=facts.noindex,
        offers=sum(bool(offer.price) for offer in facts.offers),
        words=facts.words,
    )
    return checked._replace(
        problems=list(losses(before, summary)) if before else [],
        summary=summary,
        warnings=(*result.snapshot.warnings, *faults),
    )


def losses(before: PageSummary, now: PageSummary) -> Iterator[Problem]:
    """Yield what a page has lost. A new title, price or wording is an ordinary change."""
    if before.title and not now.title:
        yield Problem("lost_title", f'it was "{before.title}"')
    if before.canonical and now.canonical != before.canonical:
        detail = f"it was {before.canonical}, and is now {now.canonical or 'missing'}"
        yield Problem("lost_canonical", detail)
    if before.offers and not now.offers:
        yield Problem("lost_offers", f"it had {count(before.offers, 'offer')} with a price")
    if before.words >= SUBSTANTIAL_WORDS and now.words < before.words * COLLAPSED_SHARE:
        yield Problem("lost_text", f"it had {before.words:,} words, and has {now.words:,}")
    if now.noindex and not before.noindex:
        yield Problem("noindex", "the page now asks not to be indexed")


def read_baseline(file: Path) -> SavedBaseline:
    try:
        return SavedBaseline.model_validate(json.loads(file.read_bytes()))
    except OSError as error:
        cause = f"cannot read {file}: {error.strerror}"
    except ValidationError:
        cause = f"{file} is not a baseline"
    except (ValueError, RecursionError) as error:
        cause = f"{file} is not JSON: {error}"
    raise OperatorError(f"{cause}; make one with --save-baseline")


def as_baseline(checked: list[CheckedPage]) -> str:
    """Write the pages in a fixed order, so that the file's diffs are small."""
    saved = SavedBaseline(pages={})
    for it in checked:
        if it.summary:
            saved.pages.setdefault(it.page, {})[it.device] = it.summary
    return json.dumps(saved.model_dump(), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
