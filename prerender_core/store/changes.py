"""Which URLs changed between two looks at PostgreSQL.

Triggers log each change with its transaction, and a look asks for the transactions that the last
one could not see. So there is no notification to lose, and commits may land in any order.
"""

import time

from prerender_core.clock import Clock
from prerender_core.settings.schema import Settings
from prerender_core.store.clock import DatabaseClock
from prerender_core.store.connection import Connection
from prerender_core.store.postgres import PostgresConnection

PATIENCE = 5.0
KEPT_FOR = 60.0
MOST_CHANGES = 20_000

# The server's start time is in it because a promoted standby may reuse transaction ids.
_WHOLESALE = """
    SELECT CAST(pg_current_snapshot() AS text), pg_postmaster_start_time(),
           ARRAY(SELECT scope || ' ' || at FROM invalidations ORDER BY scope),
           ARRAY(SELECT route FROM holds ORDER BY route),
           ARRAY(SELECT template FROM patch_mismatches ORDER BY template)
"""
_CHANGED = """
    SELECT ARRAY(
        SELECT target_id FROM page_changes
        WHERE xid >= pg_snapshot_xmin(CAST(:last AS pg_snapshot))
          AND NOT pg_visible_in_snapshot(xid, CAST(:last AS pg_snapshot))
        LIMIT :most
    )
"""


class ChangeFeed:
    """It blocks, so it is used from a thread."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._db: Connection | None = None
        self._snapshot = ""
        self._wholesale: list[object] = []
        self._looked_at = 0.0

    @property
    def server(self) -> object:
        """A value that differs once another server answers, or None before the first look."""
        return self._wholesale[0] if self._wholesale else None

    def look(self) -> list[int] | None:
        """The ids of the URLs that changed since the last look, or None if any of them may have."""
        db = self._db = self._db or PostgresConnection(self._settings, PATIENCE)
        began, changed = time.monotonic(), None
        with db.transaction(writes=False):
            [(snapshot, *wholesale)] = db.rows(_WHOLESALE)
            if wholesale == self._wholesale and time.monotonic() - self._looked_at < KEPT_FOR / 2:
                changed = db.value(_CHANGED, last=self._snapshot, most=MOST_CHANGES)
            if isinstance(self._clock, DatabaseClock):
                self._clock.set_by(db)
        self._snapshot, self._wholesale, self._looked_at = snapshot, wholesale, began
        return None if changed is None or len(changed) == MOST_CHANGES else changed

    def close(self) -> None:
        if self._db:
            self._db.close()


def prune_changes(db: Connection) -> None:
    db.run("DELETE FROM page_changes WHERE at < now() - make_interval(secs => :s)", s=KEPT_FOR)
