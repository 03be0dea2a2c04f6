"""Applies a sitemap's entries to the schedule, and the loss of those that it no longer has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from control.db import crawls, sitemaps, targets
from control.db.sitemaps import SitemapFile
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.admission import Listing, listed_again, newly_listed, unlist
from control.model.target import NOT_ADMITTED
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError


def record(
    tx: Transaction, listings: Sequence[Listing], file: SitemapFile | None, *, defer: bool
) -> Counter[str]:
    """Apply one file's entries, and count what came of them. With no file, only count."""
    by_key = {listing.location.key: listing for listing in _under(tx.settings.served, listings)}
    known = targets.lock_keys(tx, by_key) if file else targets.find_keys(tx, by_key)
    # One that was retired unrendered comes back only when its entry has moved on.
    lastmods = targets.retired_unrendered(tx, [key for key in by_key if key not in known])
    retired = {key for key, then in lastmods.items() if (by_key[key].lastmod or 0) <= (then or 0)}

    added, edits = [], []
    for key, listing in by_key.items():
        if target := known.get(key):
            edits.append((target, listed_again(target, listing, tx.now, defer=defer)))
        elif key not in retired:
            added.append(newly_listed(listing, tx.now, defer=defer))
    if file:
        targets.add(tx, added, "listed in a sitemap")
        targets.save(tx, edits, "its sitemap entry changed")
        sitemaps.note_listed(tx, file, list(by_key))

    counts = Counter(str(row.standing) for row in added if row.standing in NOT_ADMITTED)
    counts["added"] = len(added)
    counts["retired"] = len(retired)
    counts["updated"] = sum(
        old.lastmod != new.lastmod and new.due_at <= tx.now for old, new in edits
    )
    return counts


async def apply_departures(store: Store, sitemap: int) -> int:
    """Drop outdated listings, and return how many URLs that leaves in no sitemap at all."""
    departed = 0
    while (unlisted := await store.write(_depart_batch, sitemap)) is not None:
        departed += unlisted
    return departed


def _depart_batch(tx: Transaction, sitemap: int) -> int | None:
    if not (outdated := sitemaps.next_outdated(tx, sitemap)):
        return None
    rows = targets.lock(tx, [target_id for target_id, _ in outdated])
    still_listed = sitemaps.delete_listings(tx, outdated)
    still_listed |= crawls.kept(tx, [row.id for row in rows])
    edits = ((row, unlist(row, tx.now)) for row in rows if row.id not in still_listed)
    return targets.save(tx, edits, "no sitemap lists it any more", event="unlisted")


def _under(sites: Sites, listings: Sequence[Listing]) -> Iterator[Listing]:
    """Yield the listings as these settings see them, in case they were read under others."""
    if listings and any(site is listings[0].location.site for site in sites.all):
        yield from listings
        return
    for listing in listings:
        with suppress(InvalidUrlError):
            if (location := sites.locate(listing.location.key)).is_page:
                yield listing._replace(location=location)
