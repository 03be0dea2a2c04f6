"""What a sitemap's entry does to a URL's row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from control.ledger import retention
from control.schedule import filing, targets
from control.schedule.cadence import cadence_for
from control.schedule.target import NOT_ADMITTED, Target
from control.sitemaps import catalogue
from control.store import Transaction
from prerender_core.freshness import Standing
from prerender_core.sites import Location, Sites
from prerender_core.urls import InvalidUrlError


class Listing(NamedTuple):
    location: Location
    lastmod: float | None
    changefreq: float | None


def newly_listed(listing: Listing, now: float, *, defer: bool) -> Target:
    location, lastmod, changefreq = listing
    target = filing.new_target(location, now, listed=True, lastmod=lastmod, changefreq=changefreq)
    return filing.apply_gate(target, location.route, now, defer=defer)


def listed_again(target: Target, listing: Listing, now: float, *, defer: bool) -> Target:
    """A known URL keeps its due time, unless the entry says something new about it."""
    route, lastmod = listing.location.route, listing.lastmod
    row = target if target.listed else target._replace(listed=True)
    if listing.changefreq != row.changefreq:
        cadence = cadence_for(route, listing.changefreq)
        row = row._replace(changefreq=listing.changefreq, cadence=cadence)

    is_news = False
    if lastmod is not None and (row.lastmod is None or lastmod > row.lastmod):
        is_news = row.lastmod is not None or lastmod > (row.rendered_at or row.first_seen_at)
        row = row._replace(lastmod=lastmod)
        if row.lease_token is None and (row.standing in NOT_ADMITTED or row.gate_at is not None):
            return filing.apply_gate(row, route, now, defer=defer)
    if is_news or (row.standing is Standing.SUPPRESSED and not target.listed):
        return filing.file_now(row, now)
    return row


def record(
    tx: Transaction, listings: Sequence[Listing], file: catalogue.File | None, *, defer: bool
) -> Counter[str]:
    """Apply one file's entries, and count what came of them. With no file, only count."""
    by_key = {listing.location.key: listing for listing in _under(tx.settings.served, listings)}
    if file:
        known = targets.lock_keys(tx, by_key)
    else:
        known = {t.key: t for t in targets.select(tx, "WHERE key IN :keys", keys=list(by_key))}
    retired = retention.barred(tx, {k: v.lastmod for k, v in by_key.items() if k not in known})

    added, edits = [], []
    for key, listing in by_key.items():
        if target := known.get(key):
            edits.append((target, listed_again(target, listing, tx.now, defer=defer)))
        elif key not in retired:
            added.append(newly_listed(listing, tx.now, defer=defer))
    if file:
        targets.add(tx, added, "listed in a sitemap")
        targets.save(tx, edits, "its sitemap entry changed")
        catalogue.note_listed(tx, file, list(by_key))

    counts = Counter(str(row.standing) for row in added if row.standing in NOT_ADMITTED)
    counts["added"] = len(added)
    counts["retired"] = len(retired)
    counts["updated"] = sum(
        old.lastmod != new.lastmod and new.due_at <= tx.now for old, new in edits
    )
    return counts


def _under(sites: Sites, listings: Sequence[Listing]) -> Iterator[Listing]:
    """The listings as these settings see them, in case they were read under others."""
    if listings and any(site is listings[0].location.site for site in sites.all):
        yield from listings
        return
    for listing in listings:
        with suppress(InvalidUrlError):
            if (location := sites.locate(listing.location.key)).is_page:
                yield listing._replace(location=location)
