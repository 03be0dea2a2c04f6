"""Retake docs/images/console*.png, from the demo shop under 15 minutes of generated traffic.

Run it as `python -m scripts.console_screenshots`. The console uses the font Inter if it is there.
"""

import asyncio
import math
import random
import tempfile
import time
from pathlib import Path

from playwright.async_api import async_playwright

from renderer.browser.chromium import find_executable
from tests.kit.system import ANY_PORTS, PERSON, System

IMAGES = Path(__file__).parents[1] / "docs/images"
SETTINGS = "console: {listen: 0}\nroutes: [{name: products, prefix: /products/}]"
PRODUCTS = 24
TRAFFIC_SECONDS = 15 * 60  # what the Health page's chart spans
AGENTS = {"Googlebot": 5, "Googlebot Mobile": 8, "bingbot": 4, "GPTBot": 2, PERSON: 3}
PATHS = ["/", "/static/shop.css", *(f"/products/{n}" for n in range(1, PRODUCTS + 1))]


async def visit_in_waves(system: System) -> None:
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < TRAFFIC_SECONDS:
        [agent] = random.choices(list(AGENTS), list(AGENTS.values()))
        await system.get(random.choice(PATHS), agent)
        await asyncio.sleep(random.expovariate(4 + 1.5 * math.sin(elapsed / 70)))


async def probe_now_and_then(system: System) -> None:
    for _ in range(3):
        await asyncio.sleep(TRAFFIC_SECONDS / 3.5)
        await system.admin("probe", "run", "--wait")


async def photograph(system: System) -> None:
    changed = system.events("change_found")[-1]["key"]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_executable(None))
        size = {"width": 1360, "height": 922}
        tab = await browser.new_page(viewport=size, device_scale_factor=1.25)
        await tab.goto(system.ready["console"])
        await tab.get_by_label("Token").fill((await system.admin("token"))["token"])
        await tab.keyboard.press("Enter")
        await tab.get_by_role("region", name="Serving").wait_for()
        await tab.screenshot(path=IMAGES / "console.png")

        await tab.emulate_media(color_scheme="dark")
        await tab.get_by_label("Find a URL").fill(changed)
        await tab.keyboard.press("Enter")
        await tab.get_by_role("region", name="Stored HTML").wait_for()
        await tab.screenshot(path=IMAGES / "console-url.png")


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.yaml").write_text(SETTINGS)
        flags = ("--products", PRODUCTS, "--config", "settings.yaml", *ANY_PORTS)
        async with System(folder, "demo", *flags) as system:
            await system.admin("sitemap", "add", "/sitemap.xml", "--wait")
            await asyncio.gather(visit_in_waves(system), probe_now_and_then(system))
            await photograph(system)


if __name__ == "__main__":
    asyncio.run(main())
