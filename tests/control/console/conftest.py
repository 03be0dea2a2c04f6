import pytest


@pytest.fixture
def store_settings(tmp_path):
    """The console asks nothing of the store itself, so one kind will do."""
    return {"data": tmp_path, "console": {"listen": "127.0.0.1:0"}}
