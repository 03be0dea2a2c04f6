"""Crawls, and the URLs that each has reached."""

from collections import Counter
from collections.abc import Collection, Mapping

from control.db.transaction import BATCH_ROWS, Transaction
from control.model.crawling import Crawl, CrawledUrl
from control.model.decision import Outcome
from control.model.target import NOT_ADMITTED
from protos.site_pb2 import CrawlProgress

_OF_THIS_WALK = "c.crawl_id = :crawl AND c.walk = :walk"
_NOT_ADMITTED = ", ".join(sorted(f"'{standing}'" for standing in NOT_ADMITTED))
# A URL is ready when no render is owed. One that fails is given its first retry, and no more.
_READY = f"""
    SELECT c.target_id, c.depth, c.is_variation, c.shape
    FROM crawled_urls c JOIN targets t ON t.id = c.target_id
    WHERE {_OF_THIS_WALK} AND c.pending AND t.lease_token IS NULL AND (
        t.due_at > :now AND t.strikes != 1 OR t.due_at <= :now AND t.strikes > 1 AND c.depth > 0
        OR t.outcome = '{Outcome.HELD}' OR t.standing IN ({_NOT_ADMITTED})
    ) ORDER BY c.depth, c.target_id LIMIT :most
"""
_REACH = """
    INSERT INTO crawled_urls (target_id, crawl_id, walk, depth, is_variation, shape, pending)
    VALUES (?, ?, ?, ?, ?, ?, TRUE)
    ON CONFLICT (target_id, crawl_id) DO UPDATE SET walk = excluded.walk, depth = excluded.depth,
        is_variation = excluded.is_variation, shape = excluded.shape, pending = TRUE
"""


def every(tx: Transaction) -> list[Crawl]:
    return _select(tx, "ORDER BY url")


def find(tx: Transaction, url: str) -> Crawl | None:
    return next(iter(_select(tx, "WHERE url = :url", url=url)), None)


def lock(tx: Transaction, url: str) -> Crawl | None:
    return next(iter(_select(tx, "WHERE url = :url FOR UPDATE", url=url)), None)


def lock_unchanged(tx: Transaction, crawl: Crawl) -> Crawl | None:
    """Lock a crawl and read it again, unless it has since been removed or started anew."""
    found = _select(tx, "WHERE id = :crawl AND walk = :walk FOR UPDATE", **_of(crawl))
    return next(iter(found), None)


def begin_walk(tx: Transaction, progress: CrawlProgress) -> Crawl:
    [(crawl_id, walk)] = tx.db.rows(
        "INSERT INTO crawls (url, walk, progress) VALUES (:url, 1, :progress) ON CONFLICT (url)"
        " DO UPDATE SET walk = crawls.walk + 1, progress = excluded.progress RETURNING id, walk",
        url=progress.url,
        progress=progress.SerializeToString(),
    )
    return Crawl(crawl_id, walk, progress)


def save(tx: Transaction, crawl: Crawl) -> None:
    stored = crawl.progress.SerializeToString()
    tx.db.run("UPDATE crawls SET progress = :stored WHERE id = :id", stored=stored, id=crawl.id)


def delete(tx: Transaction, crawl: Crawl) -> None:
    tx.db.run("DELETE FROM crawls WHERE id = :crawl AND walk = :walk", **_of(crawl))


def reach(tx: Transaction, crawl: Crawl, urls: Mapping[int, CrawledUrl]) -> None:
    """Add these URLs, given by id, to those whose links this walk has still to read."""
    tx.db.run_many(_REACH, [(i, crawl.id, crawl.walk, *url) for i, url in urls.items()])


def reached(tx: Transaction, crawl: Crawl, keys: Collection[str]) -> dict[str, CrawledUrl]:
    """Return those of these URLs that this walk has reached."""
    rows = tx.db.rows(
        "SELECT t.key, c.walk, c.depth, c.is_variation, c.shape FROM targets t"
        " LEFT JOIN crawled_urls c ON c.target_id = t.id AND c.crawl_id = :crawl"
        " WHERE t.key IN :keys",
        keys=list(keys),
        crawl=crawl.id,
    )
    return {
        key: CrawledUrl(depth, bool(is_variation), shape)
        for key, walk, depth, is_variation, shape in rows
        if walk == crawl.walk
    }


def ready(tx: Transaction, crawl: Crawl, most: int) -> dict[int, CrawledUrl]:
    """Return, by id, the shallowest URLs whose links are waiting and can be read."""
    rows = tx.db.rows(_READY, now=tx.now, most=most, **_of(crawl))
    return {i: CrawledUrl(depth, bool(varies), shape) for i, depth, varies, shape in rows}


def count_waiting(tx: Transaction, crawl: Crawl) -> int:
    query = f"SELECT count(*) FROM crawled_urls c WHERE {_OF_THIS_WALK} AND c.pending"
    return int(tx.db.value(query, **_of(crawl)))


def spent_allowances(tx: Transaction, crawl: Crawl, shapes: Collection[int]) -> Counter[int]:
    query = f"SELECT shape, count(*) FROM crawled_urls c WHERE {_OF_THIS_WALK} AND shape IN :shapes"
    return Counter(dict(tx.db.rows(f"{query} GROUP BY shape", shapes=list(shapes), **_of(crawl))))


def mark_read(tx: Transaction, crawl: Crawl, target_id: int, *, kept: bool) -> None:
    tx.db.run(
        "UPDATE crawled_urls SET pending = FALSE, kept = :kept"
        " WHERE target_id = :id AND crawl_id = :crawl",
        kept=kept,
        id=target_id,
        crawl=crawl.id,
    )


def mark_rendered(tx: Transaction, ids: list[int]) -> None:
    """Have every crawl that reached these URLs read them again."""
    if ids:
        query = "UPDATE crawled_urls SET pending = TRUE WHERE target_id IN :ids AND NOT pending"
        tx.db.run(query, ids=ids)


def kept(tx: Transaction, ids: Collection[int]) -> set[int]:
    """Return those of these URLs that some crawl keeps listed."""
    query = "SELECT target_id FROM crawled_urls WHERE target_id IN :ids AND kept"
    return set(tx.db.column(query, ids=list(ids)))


def still_listed(tx: Transaction, ids: Collection[int]) -> set[int]:
    """Return those of these URLs that a crawl keeps or a sitemap lists."""
    query = "SELECT target_id FROM listings WHERE target_id IN :ids"
    return kept(tx, ids).union(tx.db.column(query, ids=list(ids)))


def count_kept_outside_sitemaps(tx: Transaction) -> int:
    return int(
        tx.db.value(
            "SELECT count(DISTINCT c.target_id) FROM crawled_urls c WHERE kept"
            " AND NOT EXISTS (SELECT 1 FROM listings l WHERE l.target_id = c.target_id)"
        )
    )


def count_outdated(tx: Transaction, crawl: Crawl) -> int:
    """Count the URLs that an earlier walk reached, and this one has not."""
    query = "SELECT count(*) FROM crawled_urls WHERE crawl_id = :crawl AND walk < :walk"
    return int(tx.db.value(query, **_of(crawl)))


def next_outdated(tx: Transaction, crawl: Crawl) -> list[int]:
    query = "SELECT target_id FROM crawled_urls WHERE crawl_id = :crawl AND walk < :walk"
    return tx.db.column(f"{query} LIMIT {BATCH_ROWS}", **_of(crawl))


def forget(tx: Transaction, crawl: Crawl, ids: list[int]) -> None:
    query = "DELETE FROM crawled_urls WHERE crawl_id = :crawl AND target_id IN :ids"
    tx.db.run(query, crawl=crawl.id, ids=ids)


def _of(crawl: Crawl) -> dict[str, int]:
    return {"crawl": crawl.id, "walk": crawl.walk}


def _select(tx: Transaction, clause: str, **parameters: object) -> list[Crawl]:
    rows = tx.db.rows(f"SELECT id, walk, progress FROM crawls {clause}", **parameters)
    return [Crawl(i, walk, CrawlProgress.FromString(progress)) for i, walk, progress in rows]
