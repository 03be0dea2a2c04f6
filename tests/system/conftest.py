import pytest

from prerender_cli.demo.shop import Shop
from tests.kit.system import System


@pytest.fixture
async def shop():
    async with Shop(products=3) as shop:
        yield shop


@pytest.fixture
async def system(shop, tmp_path):
    async with System.up(tmp_path, shop.url) as system:
        yield system
