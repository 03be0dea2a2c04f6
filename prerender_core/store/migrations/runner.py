from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import sqlite_file

_MIGRATION_LOCK = 0x70726572
# insufficient_privilege, and invalid_schema_name for a user who may use no schema at all
_NOT_ALLOWED = ("42501", "3F000")


def run_steps(settings: Settings) -> None:
    """Run the missing steps. In PostgreSQL each commits by itself, and in SQLite all do together.

    PostgreSQL keeps readers from an altered table until the commit, and proxies are still reading.
    """
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        with _engine(settings).connect() as connection:
            # Control planes that start together take turns.
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_lock(_MIGRATION_LOCK)))
                connection.commit()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.commit()
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        remedy = _remedy(getattr(error.orig, "sqlstate", None))
        raise OperatorError(f"cannot create the store's tables: {cause}; {remedy}") from None


def _remedy(sqlstate: str | None) -> str:
    if sqlstate in _NOT_ALLOWED:
        return (
            "the user in store.url must own our tables and be allowed to make more,"
            " so have the database's owner run GRANT USAGE, CREATE ON SCHEMA public TO that user"
        )
    return "check its permissions and free space"


def _engine(settings: Settings) -> sa.Engine:
    if settings.store.url is None:
        url = sa.URL.create("sqlite", database=str(sqlite_file(settings)))
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": 30})
    import psycopg

    from prerender_core.store.postgres import connection_options

    options = connection_options(settings, writable=True)
    options["autocommit"] = False
    return sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(**options), poolclass=sa.NullPool
    )
