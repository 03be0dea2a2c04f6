import pytest

from tests.kit.storefront import Storefront


@pytest.fixture
def start_control(start_control, store_settings):
    """Every story here runs on SQLite and on PostgreSQL."""
    return lambda **settings: start_control(**store_settings | settings)


@pytest.fixture
def shop(origin):
    return Storefront(origin)
