"""A module that uses `site` shares one browser, and so runs on one event loop."""

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from renderer.browser.chromium import find_executable
from tests.kit.console import Installation


@pytest.fixture
def store_settings(tmp_path):
    """The console asks nothing of the store itself, so one kind will do."""
    return {"data": tmp_path, "console": {"listen": "127.0.0.1:0"}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_executable(None))
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def site(chromium, tmp_path):
    async with Installation(chromium, tmp_path) as site:
        yield site
