"""How long each page of the console takes to show its data, at a million URLs and at a thousand.

    python -m benchmarks.console [--urls N] [--postgres] [--keep DIR] [--only TEXT]

Chromium opens each page, and the time runs from the change of address until the data is drawn. The
control plane runs in this process. `--keep` stores the SQLite files, and reuses them; with
`--repeats 0` that only builds them.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path

import uvloop
from playwright.async_api import Browser, async_playwright

from benchmarks.console_fixtures import SITEMAP, fill
from benchmarks.schedule_fixtures import ROUTES
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.logs import configure_logs
from prerender_core.settings.loading import check_settings
from prerender_core.store.migrations import upgrade_store
from renderer.browser.chromium import find_executable
from tests.kit.console import ConsoleTab
from tests.kit.control import SITE, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.renderer import page
from tests.kit.services import PostgresServer

SMALL = 1000
# "next" is the page that the link of that name leads to, from the address before it.
ADDRESSES = [
    *("overview", "overview?period=2592000", "health", "queue", "traffic?period=2592000"),
    *("report", "findings?kind=missing_description", "findings?kind=script_error&cause=rare"),
    *("crawlers", "fetches?only=never_fetched", "fetches?only=changed_since"),
    *("urls", "next", "urls?state=due", "next", "urls?state=fresh&route=products", "next"),
    *("urls?changed=true", "urls?unserved=true", "urls?retiring=true", "urls?state=retrying"),
    *("urls?query=/products/a", "urls?query=linen", "next", "urls?query=nowhere"),
    *("urls?invalidation=categories", f"urls?sitemap={SITEMAP}", "next"),
    *("urls?coverage=full", "urls?coverage=stream", "urls?coverage=none", "urls?template=t1"),
    *("url?url=/large", "probe", "pass?id=1", "next", "pass?id=1&only=failed"),
    *("negative?period=2592000", "alerts", "sitemaps", "invalidations", "compare", "settings"),
    *("audit", "next"),
]
_OPEN = """async (hash) => {
    const frame = () => new Promise(requestAnimationFrame);
    const isLoading = () =>
        document.querySelector("[aria-busy]") || document.querySelector("loaded-once > .soft");
    location.hash = "#/alerts?before";
    await frame();
    do await frame(); while (isLoading());
    const began = performance.now();
    await new Promise((resolve) => {
        addEventListener("hashchange", resolve, { once: true });
        location.hash = hash;
    });
    while (isLoading()) await frame();
    const problems = [...document.querySelectorAll("[role=alert]")].map((it) => it.textContent);
    return [performance.now() - began, problems.join("")];
}"""


def large_page(price: int) -> str:
    """Return 2 MB of products, of which the first and the last have this price."""
    card = "<li class=card><h2>Boot {}</h2><p>Only <b>{} EUR</b></p><button>Add to the basket, now"
    prices = [price, *range(1, 20_000), price]
    return "".join(card.format(n, it) + "</button></li>" for n, it in enumerate(prices))


async def time_pages(
    browser: Browser, control: Control, addresses: list[str], repeats: int
) -> AsyncIterator[tuple[str, list[float]]]:
    for price in (10, 12):
        await control.render("/large", page(large_page(price)))
    tab = ConsoleTab(await browser.new_page(), control.plane.console_url)
    await tab.page.goto(tab.url)
    await tab.sign_in()
    await tab.loaded()
    for address in addresses:
        step = tab.page.get_by_role("link", name="Next", exact=True)
        target = await step.get_attribute("href") if address == "next" else f"#/{address}"
        opened = [await tab.page.evaluate(_OPEN, target) for _ in range(repeats)]
        assert not any(problem for _, problem in opened), (address, opened)
        yield address, [milliseconds for milliseconds, _ in opened]
    await tab.page.close()


async def run(folder: Path, postgres: PostgresServer | None, options: argparse.Namespace) -> None:
    addresses = [it for it in ADDRESSES if options.only in it]
    peers: list[float] = []
    print(f"{'median and worst, in ms':<50}{options.urls:>14,}{SMALL:>8,}  ratio", file=sys.stderr)
    async with ScriptedOrigin() as origin, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_executable(None))
        for urls in (SMALL, options.urls):
            data = folder / str(urls)
            tree = {"data": data, "site": SITE, "origin": origin.url, "routes": ROUTES}
            tree |= {"probe": {"mode": "manual"}, "console": {"listen": "127.0.0.1:0"}}
            tree["store"] = {"url": postgres and postgres.new_database()}
            if postgres or not data.exists():
                data.mkdir(parents=True, exist_ok=True)
                upgrade_store(settings := check_settings(tree))
                fill(settings, urls)
            if not options.repeats:
                continue
            async with Control(SYSTEM_CLOCK, **tree) as control:
                timed = time_pages(browser, control, addresses, options.repeats)
                if urls == SMALL:
                    peers = [statistics.median(times) async for _, times in timed]
                    continue
                async for address, times in timed:
                    median, peer = statistics.median(times), peers.pop(0)
                    figures = f"{median:>7.0f}{max(times):>7.0f}{peer:>8.0f}{median / peer:>7.1f}"
                    print(f"{address:<50}{figures}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urls", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="only the addresses that contain this")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL and use it")
    parser.add_argument("--keep", type=Path, help="keep the SQLite stores here, and reuse them")
    options = parser.parse_args()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    configure_logs("control")
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(PostgresServer()) if options.postgres else None
        uvloop.run(run(folder, server, options))


if __name__ == "__main__":
    main()
