"""A module that uses `shop` shares one browser, and so runs on one event loop."""

import pytest_asyncio

from tests.kit.live_shop import LiveShop


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shop(tmp_path_factory):
    async with LiveShop(tmp_path_factory.mktemp("shop")) as shop:
        yield shop
