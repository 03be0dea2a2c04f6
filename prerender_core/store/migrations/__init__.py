"""The schema, as numbered Alembic steps in versions/. Times are seconds since the epoch."""

import shutil
from pathlib import Path

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import StoreError, connect

_VERSIONS = Path(__file__).parent / "versions"
# With less, SQLite may fail to open, and then says only "disk I/O error".
_LEAST_FREE_BYTES = 1 << 20


def known_revisions() -> list[str]:
    return sorted(step.name.partition("_")[0] for step in _VERSIONS.glob("[0-9]*.py"))


def upgrade_store(settings: Settings, *, moving_in: bool = False) -> None:
    """Create the schema or bring it up to date."""
    found = _stored(settings, "SELECT version_num FROM alembic_version")
    if found is not None and found not in known_revisions():
        raise OperatorError(
            f"the store has schema {found}, which is newer than this program; upgrade the program"
        )
    if found != known_revisions()[-1]:
        # Imported late: Alembic and SQLAlchemy cost more memory than the rest of the store.
        from prerender_core.store.migrations.runner import run_steps

        run_steps(settings)
    unfinished = "SELECT source FROM moves WHERE NOT finished"
    if settings.store.url and not moving_in and _stored(settings, unfinished):
        raise OperatorError("the store is only half copied; run prerender migrate again")


def _stored(settings: Settings, query: str) -> str | None:
    try:
        db = connect(settings, writable=True)
    except StoreError as error:
        raise OperatorError(f"cannot open the store: {error}; {_remedy(settings)}") from None
    try:
        with db.transaction(writes=False):
            return next(iter(db.column(query)), None)
    except StoreError:  # no such table
        return None
    finally:
        db.close()


def _remedy(settings: Settings) -> str:
    if settings.store.url:
        return "check store.url"
    if settings.data.is_dir() and shutil.disk_usage(settings.data).free < _LEAST_FREE_BYTES:
        return "its disk is full, so free some space"
    return "check --data"
