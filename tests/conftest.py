from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.kit.clock import FakeClock
from tests.kit.control import SITE, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.services import PostgresServer, RedisServer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def origin():
    async with ScriptedOrigin() as origin:
        yield origin


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store_settings(request, tmp_path):
    """The settings that name an empty store, on each database in turn."""
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    return {"data": tmp_path, "store": {"url": url}}


@pytest.fixture
async def start_control(clock, origin, tmp_path):
    """Starts a control plane for SITE in front of `origin`, with further settings as keywords."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            tree = {"origin": origin.url, "site": SITE, "data": tmp_path} | settings
            return await stack.enter_async_context(Control(clock, **tree))

        yield start


@pytest.fixture
async def control(start_control):
    return await start_control()
