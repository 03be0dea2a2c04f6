"""What experiments cost on a site of ten templates, and whether they delay first renders.

    python benchmarks/experiments.py [--pages N] [--templates N] [--no-patch]

A real renderer renders N pages, as fast as it can. Their products vary as a shop's do: some are on
sale, some nearly sold out, and some have no reviews. Experiments are asked for by template and by
trait, so their number stops growing long before 10,000 pages. Their page loads include the trials
that prove patches, unless `--no-patch` turns patching off.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from structlog.testing import capture_logs

sys.path.insert(0, str(Path(__file__).parents[1]))

from control.db import targets
from control.db.transaction import Transaction
from control.model.admission import new_target
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.worker import RendererWorker
from tests.kit.control import TOKEN, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.price_site import PriceSite

WAYS = ("plain", "html", "inline", "attribute", "search", "persisted", "token", "cookie")
WAYS += ("jsonp", "beacon")
PAGES_PER_TEMPLATE = 1000


def list_pages(tx: Transaction, paths: list[str]) -> None:
    locations = map(tx.settings.served.locate_claimed, paths)
    targets.add(tx, [new_target(at, tx.now, listed=True) for at in locations], "benchmark")


async def measure(folder: str, pages: int, ways: tuple[str, ...], *, patch: bool) -> None:
    async with ScriptedOrigin() as origin:
        site, paths = PriceSite(origin, origin), []
        for n in range(pages):
            number = n // len(ways)
            paths.append(path := f"/{ways[n % len(ways)]}/{number}")
            site.products[path[1:]] = {
                "price": 20.5 + number * 7,
                "stock": (41, 3, 17, 0, 25)[number % 5],
                "on_sale": number % 3 == 0,
                "reviews": [{"stars": 4}] * (number % 4),
            }
        async with (
            Control(
                SYSTEM_CLOCK, origin=origin.url, data=folder, serve={"patch": patch}
            ) as control,
            RendererWorker(LiveSettings(check_settings(control.tree)), token=TOKEN),
        ):
            with capture_logs() as logs:
                began = time.perf_counter()
                await control.plane.store.write(list_pages, paths)
                while (await control.status()).states["fresh"] < pages:  # noqa: ASYNC110
                    await asyncio.sleep(0.25)
                rendered = time.perf_counter() - began
                early = sum(line["event"] == "experiment" for line in logs)
                while (await control.status()).templates_untried:  # noqa: ASYNC110
                    await asyncio.sleep(0.25)
            templates = (await control.admin("GetProbeStatus")).templates
            loads = sum(template.loads for template in templates)
            site_size = PAGES_PER_TEMPLATE * len(ways)
            rendering = len([seen for seen in origin.requests if seen.target in paths])
            print(
                f"{pages:,} pages in {len(templates)} templates took {rendering:,} page loads and"
                f" {rendered:.0f} s; {early} experiments ended meanwhile\n"
                f"{sum(template.experiments for template in templates)} experiments took {loads}"
                f" page loads: {loads / site_size:.1%} of {site_size:,} renders\n"
                f"by template: {sorted(template.loads for template in templates)}",
                file=sys.stderr,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=150)
    parser.add_argument("--templates", type=int, default=len(WAYS))
    parser.add_argument("--no-patch", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(
            measure(folder, options.pages, WAYS[: options.templates], patch=not options.no_patch)
        )


if __name__ == "__main__":
    main()
