"""Databases that are not as we need them, and a primary that is replaced."""

import psycopg
import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from prerender_core.store.migrations import upgrade_store
from tests.kit.renderer import page
from tests.kit.services import PostgresServer
from tests.kit.waiting import eventually


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as db:
        cursors = [db.execute(statement) for statement in statements]
        return cursors[-1].fetchall() if cursors[-1].description else None


def test_a_database_in_sql_ascii_is_refused_by_name(postgres):
    run(postgres.url(), "CREATE DATABASE bytes ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(OperatorError, match=r"SQL_ASCII.*ENCODING 'UTF8'"):
        upgrade_store(check_settings({"store": {"url": postgres.url("bytes")}}))


@pytest.mark.parametrize("revoked", ["CREATE", "ALL"])
def test_a_missing_grant_is_named(database, revoked):
    user = f"without_{revoked.lower()}"
    run(database, f"CREATE USER {user}", f"REVOKE {revoked} ON SCHEMA public FROM PUBLIC")
    settings = check_settings({"store": {"url": database.replace("prerender@", f"{user}@")}})
    with pytest.raises(OperatorError, match="GRANT USAGE, CREATE ON SCHEMA public"):
        upgrade_store(settings)
    run(database, f"GRANT USAGE, CREATE ON SCHEMA public TO {user}")
    upgrade_store(settings)


async def test_every_connection_leaves_a_server_that_turns_read_only(start_control, monkeypatch):
    monkeypatch.setattr("control.cluster.LISTEN_AGAIN_AFTER", 0.1)
    ours = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
    with PostgresServer() as old, PostgresServer() as new:
        upgrade_store(check_settings({"store": {"url": new.url()}}))
        both = f"postgresql://prerender@127.0.0.1:{old.port},127.0.0.1:{new.port}/postgres"
        control = await start_control(store={"url": f"{both}?target_session_attrs=read-write"})
        await control.render("/before", page())
        assert (await control.read("/before")).page

        run(
            old.url(),
            "ALTER SYSTEM SET default_transaction_read_only = on",
            "SELECT pg_reload_conf()",
        )

        async def has_moved():
            return run(new.url(), ours) == [(1,)] and not (await control.read("/before")).page

        await eventually(has_moved)
        await control.render("/after", page())
        assert run(new.url(), "SELECT key FROM targets") == [(control.key("/after"),)]
        assert (await control.read("/after")).page
        assert await control.states() == {"fresh": 1}
