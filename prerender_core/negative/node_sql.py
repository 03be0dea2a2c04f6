"""The node file's schema and statements. Each function runs inside its caller's transaction."""

from sqlite3 import Connection

from prerender_core.negative.store import (
    EVERY_DEVICE,
    LEASE_SECONDS,
    EntryWrite,
    FoundEntry,
    NegativeEntry,
    StoreLimits,
    fingerprint,
    new_lease,
)

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS urls (
        url TEXT PRIMARY KEY, lease TEXT NOT NULL, reclaim_at REAL NOT NULL,
        filled INTEGER NOT NULL DEFAULT 0, claimed_until REAL NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS entries (
        url TEXT REFERENCES urls ON DELETE CASCADE, audience TEXT,
        status INTEGER, headers TEXT, digest TEXT, size INTEGER, confirmed_at REAL,
        PRIMARY KEY (url, audience)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS bodies (digest TEXT PRIMARY KEY, reclaim_at REAL, gzip BLOB);
    CREATE INDEX IF NOT EXISTS urls_by_reclaim ON urls (filled, reclaim_at);
    CREATE INDEX IF NOT EXISTS bodies_by_reclaim ON bodies (reclaim_at);

    CREATE TABLE IF NOT EXISTS totals AS SELECT 0 AS urls, 0 AS bytes;
    CREATE TRIGGER IF NOT EXISTS url_filled AFTER UPDATE OF filled ON urls WHEN NOT old.filled
        BEGIN UPDATE totals SET urls = urls + 1; END;
    CREATE TRIGGER IF NOT EXISTS url_deleted AFTER DELETE ON urls WHEN old.filled
        BEGIN UPDATE totals SET urls = urls - 1; END;
    CREATE TRIGGER IF NOT EXISTS body_added AFTER INSERT ON bodies
        BEGIN UPDATE totals SET bytes = bytes + length(new.gzip); END;
    CREATE TRIGGER IF NOT EXISTS body_deleted AFTER DELETE ON bodies
        BEGIN UPDATE totals SET bytes = bytes - length(old.gzip); END;
"""

_FIND = """
    SELECT u.lease, e.status, e.headers, b.gzip, e.size, e.confirmed_at
    FROM urls u
    LEFT JOIN entries e ON e.url = u.url AND e.audience IN (?, ?)
    LEFT JOIN bodies b ON b.digest = e.digest
    WHERE u.url = ? ORDER BY e.confirmed_at DESC LIMIT 1
"""
_PUT_ENTRY = """
    INSERT OR REPLACE INTO entries
    SELECT url, :audience, :status, :headers, :digest, :size, :confirmed_at FROM urls
    WHERE url = :url AND lease = :lease AND NOT EXISTS (
        SELECT 1 FROM entries
        WHERE url = :url AND audience = :audience AND confirmed_at > :confirmed_at)
"""
_KEEP_URL = """
    UPDATE urls SET filled = 1, claimed_until = 0, reclaim_at = max(reclaim_at, :reclaim_at)
    WHERE url = :url
"""
_KEEP_BODY = """
    INSERT INTO bodies VALUES (:digest, :reclaim_at, :gzip)
    ON CONFLICT DO UPDATE SET reclaim_at = :reclaim_at WHERE reclaim_at < :reclaim_at
"""
_EVICT_URL = """
    DELETE FROM urls WHERE (SELECT urls FROM totals) > ?
    AND url = (SELECT url FROM urls WHERE filled = 1 ORDER BY reclaim_at LIMIT 1)
"""
_EVICT_BODY = """
    DELETE FROM bodies WHERE (SELECT bytes FROM totals) > ?
    AND rowid = (SELECT rowid FROM bodies ORDER BY reclaim_at LIMIT 1)
"""
_DUE_URLS = "SELECT url FROM urls WHERE filled IN (0, 1) AND reclaim_at <= :now LIMIT 100"
_DUE_BODIES = "SELECT rowid FROM bodies WHERE reclaim_at <= :now LIMIT 20"

# StoreLimits that were lowered are reached over many writes, each of them short.
_EVICTIONS_PER_PUT = 64


def create_schema(db: Connection) -> None:
    db.executescript(_SCHEMA)


def find(db: Connection, url: str, device: str) -> FoundEntry | None:
    for lease, *fields in db.execute(_FIND, (EVERY_DEVICE, device, url)).fetchall():
        answer = NegativeEntry(*fields)
        return FoundEntry(lease, answer if answer.gzip else None)
    return None


def lease(db: Connection, url: str, device: str, now: float) -> FoundEntry:
    row = (url, new_lease(), now + LEASE_SECONDS)
    db.execute("INSERT OR IGNORE INTO urls (url, lease, reclaim_at) VALUES (?, ?, ?)", row)
    found = find(db, url, device)
    assert found is not None
    return found


def put(db: Connection, url: str, write: EntryWrite, limits: StoreLimits) -> bool:
    answer = write.answer
    row = write._asdict() | answer._asdict() | {"url": url, "digest": fingerprint(answer.gzip)}
    if not db.execute(_PUT_ENTRY, row).rowcount:
        return False
    db.execute(_KEEP_URL, row)
    db.execute(_KEEP_BODY, row)
    for evict, bound in ((_EVICT_URL, limits.entries), (_EVICT_BODY, limits.body_bytes)):
        for _ in range(_EVICTIONS_PER_PUT):
            if not db.execute(evict, (bound,)).rowcount:
                break
    return True


def claim(db: Connection, url: str, now: float, until: float) -> bool:
    statement = "UPDATE urls SET claimed_until = ? WHERE url = ? AND filled AND claimed_until <= ?"
    return db.execute(statement, (until, url, now)).rowcount > 0


def has_any(db: Connection, urls_json: str) -> bool:
    statement = "SELECT 1 FROM json_each(?) JOIN urls ON url = value LIMIT 1"
    return bool(db.execute(statement, (urls_json,)).fetchall())


def drop(db: Connection, urls_json: str) -> None:
    db.execute("DELETE FROM urls WHERE url IN (SELECT value FROM json_each(?))", (urls_json,))


def has_due(db: Connection, now: float) -> bool:
    return any(db.execute(due, {"now": now}).fetchall() for due in (_DUE_URLS, _DUE_BODIES))


def reclaim_some(db: Connection, now: float) -> None:
    db.execute(f"DELETE FROM urls WHERE url IN ({_DUE_URLS})", {"now": now})
    db.execute(f"DELETE FROM bodies WHERE rowid IN ({_DUE_BODIES})", {"now": now})
