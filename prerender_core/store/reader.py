"""The proxy's one read. It goes straight to the store, so serving outlives the control plane."""

import asyncio
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.freshness import Page, Reading, Standing, Verdict, Volatility
from prerender_core.settings.schema import Settings
from prerender_core.store.body_cache import BodyCache
from prerender_core.store.connection import Row, StoreError, sqlite_file

# One statement is one snapshot, and it yields a row even for an unknown URL. While new settings
# spread, a row may still have its old route, whose invalidation covers it until it has been moved.
_READ = """
    SELECT (SELECT max(at) FROM invalidations WHERE scope IN ('all', :route, t.route)),
           EXISTS (SELECT 1 FROM holds WHERE route = :route
                   OR route LIKE 'http%/' AND route = substr(:key, 1, length(route))),
           t.standing, t.listed, t.generation, t.strikes, t.purged_at,
           b.gzip, p.{digest}, p.{size}, p.headers, p.modified_at, p.rendered_at, p.fresh_until,
           CASE WHEN p.patched_by IN (SELECT template FROM patch_mismatches) THEN -1
                ELSE p.generation END, p.verified_at,
           v.status, v.headers, v.generation, v.verified_at,
           (SELECT max(at) FROM bulk_purges
            WHERE p.target_id IS NULL AND lower(:key) LIKE pattern ESCAPE '!'),
           t.checked_at, p.patched_by != '', t.id
    FROM (SELECT 1) AS asked
    LEFT JOIN targets t ON t.key = :key
    LEFT JOIN pages p ON p.target_id = t.id AND p.device = :device
    LEFT JOIN bodies b ON b.digest = p.{digest}
    LEFT JOIN verdicts v ON v.target_id = t.id AND v.device = :device
"""
READ_PAGE = _READ.format(digest="digest", size="size")
READ_MARKDOWN = _READ.format(digest="markdown_digest", size="markdown_size")
# SQLite first tries this, for a URL with a page and nothing else to say. It saves a third.
_READ_ORDINARY = """
    SELECT p.{digest}, p.{size}, p.headers, p.modified_at, p.rendered_at, p.fresh_until,
           p.generation, p.verified_at, t.listed, t.checked_at
    FROM targets t
    JOIN pages p ON p.target_id = t.id AND p.device = ? AND p.generation = t.generation
    WHERE t.key = ? AND t.standing = 'active' AND t.strikes = 0 AND t.purged_at IS NULL
      AND p.patched_by = '' AND NOT EXISTS (SELECT 1 FROM verdicts WHERE target_id = t.id)
      AND NOT EXISTS (SELECT 1 FROM invalidations)
      AND NOT EXISTS (SELECT 1 FROM holds)
"""
_ORDINARY_PAGE = _READ_ORDINARY.format(digest="digest", size="size")
_ORDINARY_MARKDOWN = _READ_ORDINARY.format(digest="markdown_digest", size="markdown_size")
_MOST_READINGS = 10_000
# Python's connection keeps a weak reference to every blob that it has opened, until it goes itself.
BLOBS_PER_CONNECTION = 20_000
_FIND_BODY = "SELECT rowid FROM bodies WHERE digest = ?"
READ_VOLATILITY = """
    SELECT b.has_offers, coalesce(m.changed_at, 0),
           (SELECT coalesce(max(at), 0) FROM invalidations
            WHERE scope IN ('all', t.route) AND NOT by_canary)
    FROM targets t
    JOIN baselines b ON b.target_id = t.id LEFT JOIN templates m ON m.id = b.template
    WHERE t.key = :key
"""


class PageReader(Protocol):
    """A read raises StoreError, and nothing else, when the store cannot answer.

    With `markdown`, the page's body, digest and size are those of its Markdown.
    """

    def read_now(self, key: str, device: str, route: str, markdown: bool = False) -> Reading | None:
        """The reading, if it can be had without waiting. Call it on the event loop."""

    async def read(
        self, key: str, device: str, route: str, markdown: bool = False, *, timeout: float
    ) -> Reading: ...

    async def read_volatility(self, key: str, *, timeout: float) -> Volatility: ...

    async def close(self) -> None: ...


def open_page_reader(settings: Settings, clock: Clock = SYSTEM_CLOCK) -> PageReader:
    """It keeps trying to connect, so a proxy can start before its store exists."""
    if settings.store.url is None:
        return SqlitePageReader(sqlite_file(settings), settings.store.hot_pages)
    from prerender_core.store.remote_reader import PostgresPageReader

    return PostgresPageReader(settings, clock)


def reading_from(row: Row | None) -> Reading:
    assert row is not None
    invalidated_at, held, standing, listed, generation, strikes, purged_at = row[:7]
    purged_at = max(purged_at or 0.0, row[20] or 0.0)
    if standing is None:
        return Reading(held=bool(held), purged_at=purged_at, invalidated_at=invalidated_at or 0.0)
    return Reading(
        Standing(standing),
        bool(listed),
        generation,
        strikes > 0,
        bool(held),
        purged_at,
        invalidated_at or 0.0,
        None if row[7] is None else Page._make((*row[7:16], bool(row[-2]))),
        None if row[16] is None else Verdict._make(row[16:20]),
        row[21],
    )


def volatility_from(rows: Sequence[Row]) -> Volatility:
    return Volatility(bool(rows[0][0]), *rows[0][1:]) if rows else Volatility()


class SqlitePageReader:
    """Reads on the event loop: a WAL reader never waits for the writer.

    The reads of one turn of the loop share a snapshot, and so pay for its locks once.
    A body may come from memory. So may a whole reading, but only if nothing has been written since.
    """

    def __init__(self, file: Path, body_bytes: int = 0) -> None:
        self._uri = f"{file.absolute().as_uri()}?mode=ro"
        self._cursor: sqlite3.Cursor | None = None
        self._has_snapshot = False
        self._blobs_opened = 0
        self._bodies = BodyCache(body_bytes)
        self._readings: dict[tuple[str, str, bool], Reading] = {}
        self._data_version: object = None

    def read_now(self, key: str, device: str, route: str, markdown: bool = False) -> Reading:
        try:
            cursor = self._cursor or self._connect()
            if not self._has_snapshot:
                self._begin_snapshot(cursor)
            if reading := self._readings.get(page_id := (key, device, markdown)):
                return reading
            ordinary = _ORDINARY_MARKDOWN if markdown else _ORDINARY_PAGE
            for row in cursor.execute(ordinary, (device, key)).fetchall():
                if body := self._bodies.get(row[0]) or self._read_body(cursor, row[0]):
                    page, listed = Page(body, *row[:-2]), row[-2] == 1
                    reading = self._readings[page_id] = Reading(
                        Standing.ACTIVE, listed, page.generation, page=page, checked_at=row[-1]
                    )
                    return reading
            asked = {"key": key, "device": device, "route": route}
            [row] = cursor.execute(READ_MARKDOWN if markdown else READ_PAGE, asked).fetchall()
        except sqlite3.Error as error:
            self._disconnect()
            raise StoreError(str(error)) from error
        return reading_from(row)

    async def read(
        self, key: str, device: str, route: str, markdown: bool = False, *, timeout: float
    ) -> Reading:
        self._end_snapshot()  # whoever waited for a render must see it
        return self.read_now(key, device, route, markdown)

    async def read_volatility(self, key: str, *, timeout: float) -> Volatility:
        try:
            cursor = self._cursor or self._connect()
            return volatility_from(cursor.execute(READ_VOLATILITY, {"key": key}).fetchall())
        except sqlite3.Error as error:
            self._disconnect()
            raise StoreError(str(error)) from error

    async def close(self) -> None:
        self._disconnect()

    def _read_body(self, cursor: sqlite3.Cursor, digest: str) -> bytes | None:
        self._readings.clear()  # or they would keep alive the bodies that the cache lets go
        for (rowid,) in cursor.execute(_FIND_BODY, (digest,)).fetchall():
            self._blobs_opened += 1
            # A SELECT of the body itself would copy it twice.
            with cursor.connection.blobopen("bodies", "gzip", rowid, readonly=True) as blob:
                body = blob.read()
            self._bodies.offer(digest, body)
            return body
        return None

    def _connect(self) -> sqlite3.Cursor:
        self._cursor = sqlite3.connect(self._uri, uri=True, timeout=0.02, autocommit=True).cursor()
        self._cursor.execute("PRAGMA cache_size = -16000")
        return self._cursor

    def _begin_snapshot(self, cursor: sqlite3.Cursor) -> None:
        asyncio.get_running_loop().call_soon(self._end_snapshot)
        cursor.execute("BEGIN")
        self._has_snapshot = True
        version = cursor.execute("PRAGMA data_version").fetchall()
        if version != self._data_version or len(self._readings) > _MOST_READINGS:
            self._data_version, self._readings = version, {}

    def _end_snapshot(self) -> None:
        if self._blobs_opened >= BLOBS_PER_CONNECTION:
            self._disconnect()
        elif self._cursor and self._has_snapshot:
            self._has_snapshot = False
            try:
                self._cursor.execute("ROLLBACK")
            except sqlite3.Error:
                self._disconnect()

    def _disconnect(self) -> None:
        if self._cursor:
            self._cursor.connection.close()
        self._cursor, self._has_snapshot, self._data_version = None, False, None
        self._blobs_opened = 0
