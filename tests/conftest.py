import logging
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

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
# It would also draw on the constants of every module loaded so far, which depends on the order.
providers._get_local_constants = providers.Constants


def _is_about_this_test(record):
    """gRPC has one poller for all loops, so the last word of a call that an earlier test cancelled
    may arrive after that test's loop has closed. A role has one loop, and never meets this."""
    is_from_poller = "PollerCompletionQueue._handle_events" in record.getMessage()
    return not (is_from_poller and "Event loop is closed" in repr(record.exc_info))


logging.getLogger("asyncio").addFilter(_is_about_this_test)


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left to run them alone at the end."""
    items.sort(key=lambda item: item.path.parent.name != "system")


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


@pytest.fixture
def database(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def store_settings(request, tmp_path):
    """The settings that name an empty store, on each database in turn."""
    url = request.getfixturevalue("database") if request.param == "postgresql" else None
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
