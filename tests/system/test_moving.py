"""Moving from the real `prerender` package of npm."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest

from renderer.browser.chromium import find_executable
from tests.kit import npm
from tests.kit.browser import app
from tests.kit.services import free_port
from tests.kit.system import System
from tests.kit.waiting import eventually

PEER = Path(__file__).parents[2] / "benchmarks" / "render_peer"


@pytest.fixture
async def old_service(origin):
    async def is_rendering():
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{url}/{origin.url}/warm") as answer:
                return answer.status == 200

    npm.install(PEER)
    origin.serve("/warm")
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = ["node", "server.js", find_executable(None), str(port), str(free_port())]
    with subprocess.Popen(command, cwd=PEER, stdout=subprocess.DEVNULL, process_group=0) as node:  # noqa: ASYNC220
        try:
            await eventually(is_rendering, timeout=90)
            yield url
        finally:
            os.killpg(node.pid, signal.SIGKILL)


async def test_crawlers_keep_their_pages_in_shadow_mode_and_both_sides_are_compared(
    tmp_path, origin, old_service
):
    origin.serve("*", app("show('Blue mug ' + await (await fetch('/price')).text())"))
    origin.serve("/price", "£9", content_type="text/plain")
    env = {
        "PRERENDER_OLD_SERVICE__URL": old_service,
        "PRERENDER_OLD_SERVICE__TIMEOUT": "60s",
        "PRERENDER_SERVE__MODE": "shadow",
        "PRERENDER_DEVICES__DEFAULT": "desktop",
        "PRERENDER_CONSOLE__LISTEN": "null",
    }
    async with System.up(tmp_path, origin.url, env=env) as system:
        answer = await system.get("/mug")
        assert answer.cache_status == "prerender; fwd=bypass; detail=old_service"
        assert "Blue mug £9" in answer.text
        assert (await system.admin("compare", "/mug"))["same"] == 1

        origin.serve("/price", "£8", content_type="text/plain")
        shown = (await system.run("compare")).stdout
    assert "only ours    £9\n  text      only theirs  £8" in shown
    assert "1 URL: 0 same, 1 different, 0 not compared. Differences: text on 1." in shown
