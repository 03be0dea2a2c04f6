import pytest


@pytest.fixture
def start_control(start_control, store_settings):
    """Every story here runs on SQLite and on PostgreSQL."""
    return lambda **settings: start_control(**store_settings | settings)
