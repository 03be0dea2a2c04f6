import pytest

from tests.kit.service import Service


@pytest.fixture
def start_service(clock, origin, tmp_path, stack, lines):
    origin.serve("*")
    defaults = {"origin": origin.url, "data": tmp_path}
    return lambda **tree: stack.enter_async_context(Service(clock, **defaults | tree))


@pytest.fixture
async def service(start_service):
    return await start_service()
