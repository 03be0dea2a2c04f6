"""Retake docs/images/console*.png, from the demo shop under an hour of generated traffic.

Run it as `python -m scripts.console_screenshots`. The system's clock is run fast, so that the hour
takes a minute or two. The console uses the font Inter if it is installed.
"""

import asyncio
import math
import random
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright

from benchmarks.soak_clock import SteppedClock
from prerender_cli.demo.shop import Shop
from renderer.browser.chromium import find_executable
from tests.kit.console import ConsoleTab
from tests.kit.control import SITE, TOKEN
from tests.kit.system import PERSON, System
from tests.kit.waiting import eventually

IMAGES = Path(__file__).parents[1] / "docs/images"
SETTINGS = """
console: {listen: 0}
monitoring: {heartbeat: 100ms}
routes: [{name: products, prefix: /products/}]
"""
PRODUCTS = 16
HOUR, STEP, REAL_STEP = 3600, 15, 0.15
AGENTS = {"Googlebot": 5, "Googlebot Mobile": 8, "bingbot": 4, "GPTBot": 2, PERSON: 3}
PATHS = ["/", *(f"/products/{n}" for n in range(1, PRODUCTS + 1))]
# Each picture's name, address, theme and height.
PICTURES = [
    ("console", "overview", "light", 720),
    ("console-url", "url?url=/products/3&show=picture", "dark", 1080),
    ("console-probe", "probe", "light", 864),
]


async def live_through_an_hour(system: System, shop: Shop, clock: SteppedClock) -> None:
    dice = random.Random(1)
    for elapsed in range(0, HOUR + 1, STEP):
        clock.set_ahead_by(elapsed)
        if elapsed % 1200 == 900:
            shop.catalogue.change_prices([3, *dice.sample(range(4, PRODUCTS), 4)])
            await system.admin("probe", "run", "--wait")
        visits = round(7 + 3 * math.sin(elapsed / 300) + dice.uniform(-2, 2))
        agents = dice.choices(list(AGENTS), list(AGENTS.values()), k=visits)
        requests = (system.get(dice.choice(PATHS), it, Host="shop.example") for it in agents)
        await asyncio.gather(asyncio.sleep(REAL_STEP), *requests)


@asynccontextmanager
async def console_of_a_busy_shop() -> AsyncIterator[ConsoleTab]:
    async def is_rendered() -> bool:
        await asyncio.sleep(3)
        status = await system.admin("status")
        return not (status["unserved"] or status["due_changed"] or status["templates_untried"])

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.yaml").write_text(SETTINGS)
        clock = SteppedClock(Path(folder, "clock"))
        flags = ("--site", SITE, "--config", "settings.yaml")
        env = clock.env | {"PRERENDER_TOKEN": TOKEN}
        async with (
            Shop(PRODUCTS) as shop,
            System.up(folder, shop.url, *flags, env=env) as system,
            async_playwright() as playwright,
        ):
            await system.admin("sitemap", "add", "/sitemap.xml", "--wait")
            await eventually(is_rendered, timeout=120)
            await live_through_an_hour(system, shop, clock)
            await eventually(is_rendered)
            browser = await playwright.chromium.launch(executable_path=find_executable(None))
            page = await browser.new_page(device_scale_factor=1.25)
            await page.clock.install(time=time.time() + HOUR)
            tab = ConsoleTab(page, system.ready["console"])
            await page.goto(tab.url)
            await tab.sign_in()
            yield tab


async def main() -> None:
    async with console_of_a_busy_shop() as tab:
        for name, address, theme, height in PICTURES:
            await tab.page.set_viewport_size({"width": 1360, "height": height})
            await tab.page.emulate_media(color_scheme=theme)
            await tab.open(address)
            await tab.page.locator("loaded-once > .soft").wait_for(state="detached")
            await tab.page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    asyncio.run(main())
