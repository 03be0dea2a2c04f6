"""The database's time, so that machines whose clocks disagree still agree on what came first."""

import time

from prerender_core.clock import SYSTEM_CLOCK, Clock, SystemClock
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import Connection

DATABASE_NOW = "date_part('epoch', clock_timestamp())"


class DatabaseClock(SystemClock):
    """Counts on from the last reading. Until the first, it is this machine's clock."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def set_by(self, db: Connection) -> None:
        """Moves only as far as the reading proves it wrong, so a slow answer does no harm."""
        asked = time.monotonic()
        reading = db.value(f"SELECT {DATABASE_NOW}")
        self._offset = min(max(self._offset, reading - time.monotonic()), reading - asked)


def store_clock(settings: Settings, given: Clock) -> Clock:
    """What a role keeps time by. Whoever talks to the database keeps a DatabaseClock set."""
    return DatabaseClock() if settings.store.url and given is SYSTEM_CLOCK else given
