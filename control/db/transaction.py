"""What one decision works with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from prerender_core.settings.schema import Settings
from prerender_core.store.connection import Connection

# A walk over many rows writes this many at a time, so that claims and results get their turn.
BATCH_ROWS = 250


@dataclass
class Transaction:
    """One connection, one moment and one set of settings, for one decision.

    A transaction that loses a race runs again, so its work must change nothing outside the store.
    What has to happen outside goes through `log` and `after_commit`.
    """

    db: Connection
    now: float
    settings: Settings
    made_work_due: bool = False
    events: list[tuple[str, dict[str, object]]] = field(default_factory=list)
    after_commit: list[Callable[[], object]] = field(default_factory=list)
    """Called on the writer's thread, before the next transaction begins."""

    def log(self, event: str, **fields: object) -> None:
        """Log an event once the transaction commits, so that the log never tells of a rollback."""
        self.events.append((event, fields))
