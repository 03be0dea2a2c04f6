"""The followed sitemaps, their files, and which URLs each file lists."""

from typing import NamedTuple

from control.db.targets import Selection
from control.db.transaction import BATCH_ROWS, Transaction
from prerender_core.errors import NotFoundError
from prerender_core.settings.sites import Site
from prerender_core.sites import Sites


class Sitemap(NamedTuple):
    id: int
    url: str
    from_settings: bool
    next_refresh_at: float
    refreshed_at: float | None
    last_walk: bytes | None


class SitemapFile(NamedTuple):
    """One file of a sitemap: how it stood when last read to its end, and the walk in progress."""

    id: int = 0
    walk: int = 0
    etag: str = ""
    last_modified: str = ""
    children: str = ""
    """Their URLs, a line each."""
    entries: int = 0
    is_feed: bool = False
    """RSS or Atom, which lists only the latest, so that losing URLs is no sign of a fault."""
    done: bool = False
    """The walk had dealt with it before it was interrupted."""


# A listing is out of date once its file has been read to the end, or has gone, without it.
_OUTDATED = """
    FROM sitemap_files f JOIN listings l ON l.file_id = f.id AND l.walk < f.complete_walk
    WHERE f.sitemap_id = :sitemap
"""


def followed(tx: Transaction) -> list[Sitemap]:
    columns = ", ".join(Sitemap._fields)
    return [Sitemap._make(r) for r in tx.db.rows(f"SELECT {columns} FROM sitemaps ORDER BY id")]


def follow(tx: Transaction, url: str, *, from_settings: bool) -> int:
    """Follow a sitemap. One that an operator added outlives its entry in the settings."""
    return int(
        tx.db.value(
            "INSERT INTO sitemaps (url, from_settings, walk, next_refresh_at)"
            " VALUES (:url, :from_settings, 0, :now) ON CONFLICT (url) DO UPDATE"
            " SET from_settings = sitemaps.from_settings AND excluded.from_settings RETURNING id",
            url=url,
            from_settings=from_settings,
            now=tx.now,
        )
    )


def has_sitemap(tx: Transaction, site: Site) -> bool:
    prefixes = tuple(f"{host.url}/" for host in (site, *site.hosts))
    return any(url.startswith(prefixes) for url in tx.db.column("SELECT url FROM sitemaps"))


def begin_walk(tx: Transaction, sitemap: int, *, resume: bool) -> tuple[int, bytes]:
    """Return a new walk's number, and the counts of the unfinished one that it goes on from.

    The sitemap is due until a walk ends, so any control plane will finish an interrupted one.
    """
    row = tx.db.row(
        "UPDATE sitemaps SET walk = walk + 1 WHERE id = :id"
        " RETURNING walk, unfinished_walk, next_refresh_at",
        id=sitemap,
    )
    if row is None:
        raise NotFoundError("the sitemap was removed meanwhile")
    number, counts, due_at = row
    if resume and counts is not None and tx.now < due_at + tx.settings.sitemaps.refresh:
        return number, counts
    tx.db.run("UPDATE sitemap_files SET done = FALSE WHERE sitemap_id = :id AND done", id=sitemap)
    tx.db.run(
        "UPDATE sitemaps SET unfinished_walk = :counts, next_refresh_at = :now WHERE id = :id",
        counts=b"",
        now=tx.now,
        id=sitemap,
    )
    return number, b""


def end_walk(tx: Transaction, sitemap: int, summary: bytes, again_after: float) -> None:
    tx.db.run(
        "UPDATE sitemaps SET refreshed_at = :now, next_refresh_at = :next, last_walk = :summary,"
        " unfinished_walk = NULL WHERE id = :id",
        now=tx.now,
        next=tx.now + again_after,
        summary=summary,
        id=sitemap,
    )


def open_file(tx: Transaction, sitemap: int, url: str, walk: int) -> SitemapFile:
    [(file_id, *stored)] = tx.db.rows(
        "INSERT INTO sitemap_files (sitemap_id, url, etag, last_modified, children, entries,"
        " complete_walk) VALUES (:sitemap, :url, '', '', '', 0, 0)"
        " ON CONFLICT (sitemap_id, url) DO UPDATE SET url = excluded.url"
        " RETURNING id, etag, last_modified, children, entries, is_feed, done",
        sitemap=sitemap,
        url=url,
    )
    return SitemapFile(file_id, walk, *stored)


def complete_file(tx: Transaction, file: SitemapFile, read_under: Sites) -> None:
    if read_under is not tx.settings.served:  # what it skipped may be a page now
        file = file._replace(etag="", last_modified="")
    tx.db.run(
        "UPDATE sitemap_files SET etag = :etag, last_modified = :last_modified,"
        " children = :children, entries = :entries, is_feed = :is_feed, complete_walk = :walk"
        " WHERE id = :id",
        **file._asdict(),
    )


def move_cursor(tx: Transaction, sitemap: int, past: SitemapFile, counts: bytes) -> None:
    tx.db.run("UPDATE sitemap_files SET done = TRUE WHERE id = :id", id=past.id)
    tx.db.run("UPDATE sitemaps SET unfinished_walk = :it WHERE id = :id", it=counts, id=sitemap)


def note_listed(tx: Transaction, file: SitemapFile, keys: list[str]) -> None:
    tx.db.run(
        "INSERT INTO listings SELECT id, :file, :walk FROM targets WHERE key IN :keys"
        " ON CONFLICT (target_id, file_id) DO UPDATE SET walk = excluded.walk",
        file=file.id,
        walk=file.walk,
        keys=keys,
    )


def close_other_files(tx: Transaction, sitemap: int, reached: list[str], walk: int) -> None:
    """SitemapFiles that the walk did not reach now list nothing."""
    tx.db.run(
        "UPDATE sitemap_files SET complete_walk = :walk, etag = '', last_modified = '', entries = 0"
        " WHERE sitemap_id = :sitemap AND NOT url IN :reached",
        sitemap=sitemap,
        reached=reached,
        walk=walk,
    )


def count_departures(tx: Transaction, sitemap: int) -> int:
    """Count the URLs that the sitemap no longer lists in any file, leaving out feeds."""
    return int(
        tx.db.value(
            f"""
            SELECT count(DISTINCT l.target_id) {_OUTDATED} AND NOT f.is_feed AND NOT EXISTS (
                SELECT 1 FROM listings kept JOIN sitemap_files g ON g.id = kept.file_id
                WHERE kept.target_id = l.target_id AND g.sitemap_id = :sitemap
                  AND kept.walk >= g.complete_walk
            )
            """,
            sitemap=sitemap,
        )
    )


def count_listed(tx: Transaction, sitemap: int) -> int:
    """Count the URLs that this sitemap lists, leaving out RSS and Atom feeds."""
    return int(
        tx.db.value(
            "SELECT count(DISTINCT l.target_id) FROM sitemap_files f"
            " JOIN listings l ON l.file_id = f.id AND l.walk >= f.complete_walk"
            " WHERE f.sitemap_id = :sitemap AND NOT f.is_feed",
            sitemap=sitemap,
        )
    )


def listed_by(tx: Transaction, sitemap: int) -> Selection:
    """Select the URLs that `count_listed` counts."""
    listings = (
        "FROM sitemap_files f JOIN listings l ON l.file_id = f.id AND l.walk >= f.complete_walk"
        " WHERE f.sitemap_id = :sitemap AND NOT f.is_feed"
    )
    # A short list is quickest to read whole, and a long one to look each URL up in.
    is_short = tx.db.row(f"SELECT 1 {listings} LIMIT 1 OFFSET 200000", sitemap=sitemap) is None
    whole = f"id IN (SELECT l.target_id {listings})"
    each = f"EXISTS (SELECT 1 {listings} AND l.target_id = targets.id)"
    return Selection(whole if is_short else each, {"sitemap": sitemap})


def count_listed_by_no_other(tx: Transaction, sitemap: int) -> int:
    own = "SELECT id FROM sitemap_files WHERE sitemap_id = :sitemap"
    return int(
        tx.db.value(
            f"SELECT count(DISTINCT target_id) FROM listings l WHERE file_id IN ({own})"
            " AND NOT EXISTS (SELECT 1 FROM listings other"
            f" WHERE other.target_id = l.target_id AND other.file_id NOT IN ({own}))",
            sitemap=sitemap,
        )
    )


def accepted_size(tx: Transaction, sitemap: int) -> int:
    return int(tx.db.value("SELECT accepted_size FROM sitemaps WHERE id = :id", id=sitemap))


def accept_size(tx: Transaction, sitemap: int, size: int) -> None:
    tx.db.run("UPDATE sitemaps SET accepted_size = :size WHERE id = :id", size=size, id=sitemap)


def take_admissions(tx: Transaction, sitemap: int, *, always: bool) -> bool:
    """Tell whether this walk may admit deferred URLs: once a refresh period, unless `always`."""
    return (
        tx.db.run(
            "UPDATE sitemaps SET admitted_at = :now WHERE id = :id AND admitted_at <= :last",
            now=tx.now,
            id=sitemap,
            last=tx.now if always else tx.now - tx.settings.sitemaps.refresh,
        )
        > 0
    )


def unfollow(tx: Transaction, sitemap: int) -> None:
    tx.db.run("DELETE FROM sitemaps WHERE id = :id", id=sitemap)


def forget_validators(tx: Transaction) -> None:
    """Make the next refresh read every file in full."""
    tx.db.run("UPDATE sitemap_files SET etag = '', last_modified = '', done = FALSE")


def next_outdated(tx: Transaction, sitemap: int) -> list[tuple[int, int]]:
    """Return one batch of the listings that are out of date, as a URL's id and a file's."""
    query = f"SELECT l.target_id, l.file_id {_OUTDATED} LIMIT {BATCH_ROWS}"
    return tx.db.rows(query, sitemap=sitemap)


def delete_listings(tx: Transaction, listings: list[tuple[int, int]]) -> set[int]:
    """Delete these listings, and return the ids of their URLs that some other file still lists."""
    tx.db.run_many("DELETE FROM listings WHERE target_id = ? AND file_id = ?", listings)
    ids = [target_id for target_id, _ in listings]
    return set(tx.db.column("SELECT target_id FROM listings WHERE target_id IN :ids", ids=ids))
