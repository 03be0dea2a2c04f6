import psycopg
import pytest


@pytest.fixture
def store_settings(database, tmp_path):
    return {"data": tmp_path, "store": {"url": database}}


@pytest.fixture
async def a(start_control):
    return await start_control()


@pytest.fixture
async def b(start_control, a):
    """A second control plane on the same database. `a` started first."""
    return await start_control()


@pytest.fixture
def sql(store_settings):
    with psycopg.connect(store_settings["store"]["url"], autocommit=True) as db:
        yield db.execute
