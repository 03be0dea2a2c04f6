from unittest.mock import Mock

import pytest

from control.db.store import Store
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import ConflictError
from prerender_core.store.migrations import upgrade_store
from tests.kit.storefront import Storefront


@pytest.fixture(scope="session")
def migrated(postgres):
    url = postgres.new_database()
    upgrade_store(check_settings({"store": {"url": url}}))
    return url


@pytest.fixture
def database(postgres, migrated):
    """A copy costs a fifth as much as running the migrations again."""
    with postgres.database(like=migrated) as url:
        yield url


@pytest.fixture
def start_control(start_control, store_settings):
    """Every story here runs on SQLite and on PostgreSQL."""
    return lambda **settings: start_control(**store_settings | settings)


@pytest.fixture
def shop(origin):
    return Storefront(origin)


@pytest.fixture(autouse=True)
def every_write_twice(monkeypatch):
    """Each write transaction loses a race at its very end, is rolled back, and runs again."""
    retrying = Store._retrying

    def after_a_conflict(store, work):
        rehearsed = []

        def conflicting_once(tx):
            outcome = work(tx)
            if not rehearsed:
                rehearsed.append(True)
                raise ConflictError("the tests run every write twice")
            return outcome

        return retrying(store, conflicting_once)

    monkeypatch.setattr(Store, "_retrying", after_a_conflict)
    monkeypatch.setattr("control.db.store.log", Mock())  # a line for each would bury the others
