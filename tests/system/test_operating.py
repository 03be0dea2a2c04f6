"""Live settings, monitoring and the doctor, on real processes."""

import json

import aiohttp

from tests.kit.system import System
from tests.kit.waiting import eventually

SETTINGS = """
console: {listen: 0}
monitoring: {listen: 0, heartbeat: 200ms}
"""


async def fetch(url):
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.text()


async def test_a_running_system_is_retuned_watched_and_examined(shop, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(SETTINGS)

    async with System.up(tmp_path, shop.url, "--config", file, "--workers", 2) as system:

        async def heard_by_all(event, **fields):
            await eventually(lambda: len(system.events(event, **fields)) == 4)

        async def crawl():
            return (await system.get("/products/1")).cache_status

        await system.admin("render", "/products/1")
        file.write_text(SETTINGS + "serve: {mode: shadow}")
        await heard_by_all("settings_changed", cause="file")
        assert await crawl() == "prerender; fwd=bypass; detail=shadow"

        file.write_text(SETTINGS + "serve: {mode: off}\ndevices: {default: []}")
        await heard_by_all("settings_refused")
        assert await crawl() == "prerender; fwd=bypass; detail=shadow"

        await system.admin("settings", "set", "serve.mode=on")
        await heard_by_all("settings_changed", cause="overrides")
        assert await crawl() == "prerender; hit"

        await heard_by_all("monitoring_listening")
        for process in system.events("monitoring_listening"):
            assert await fetch(f"http://{process['listen']}/readyz") == (200, "ready\n")

        async def is_scraped():
            return 'decision="hit"' in (await fetch(f"{system.ready['console']}/metrics"))[1]

        await eventually(is_scraped)
        checks = {check["name"]: check for check in (await system.admin("health"))["checks"]}
        assert "devices.default" in checks["settings"]["detail"]

        file.write_text(SETTINGS)
        examined = await system.run("doctor", "--config", file, "--json")
        found = {it["name"]: it["level"] for it in json.loads(examined.stdout)["checks"]}
        assert (examined.status, found["control"], found["browser"]) == (0, "ok", "ok")
