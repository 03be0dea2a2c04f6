"""The schema, as numbered Alembic steps in versions/. Times are seconds since the epoch."""

from pathlib import Path

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import StoreError, connect

_VERSIONS = Path(__file__).parent / "versions"


def known_revisions() -> list[str]:
    return sorted(step.name.partition("_")[0] for step in _VERSIONS.glob("[0-9]*.py"))


def upgrade_store(settings: Settings, *, moving_in: bool = False) -> None:
    """Create the schema or bring it up to date, in one transaction."""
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
        db = connect(settings)
    except StoreError as error:
        setting = "store.url" if settings.store.url else "--data"
        raise OperatorError(f"cannot open the store: {error}; check {setting}") from None
    try:
        with db.transaction(writes=False):
            return next(iter(db.column(query)), None)
    except StoreError:  # no such table
        return None
    finally:
        db.close()
