"""Pages per CPU-second beside `prerender` from npm, on the same browser binary and pages.

    python -m benchmarks.render [--pages 80] [--rounds 3]
    python -m benchmarks.render --soak 2000

The pages are product pages of the demo shop and of the tests' React, Vue and Lit shops, in equal
parts, on one device. The two take turns. CPU is that of each one's whole process tree; the sites
and our control plane run in this process and are not counted. The soak runs ours alone, and
reports its memory and processes as it goes.
"""

import argparse
import asyncio
import itertools
import logging
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import structlog
import uvloop
from aiohttp import web

from benchmarks import render_contenders
from prerender_cli.demo.shop import Shop
from tests.kit.npm import build_apps, shell_of
from tests.kit.origin import ScriptedOrigin

AT_ONCE = 4
FRAMEWORKS = ("react", "vue", "lit")


async def product(request):
    number = request.path.rpartition("/")[2]
    return web.json_response({"name": f"Mug {number}", "price": f"{number}.50"})


async def framework_shop(stack, framework, bundles, size):
    origin = await stack.enter_async_context(ScriptedOrigin())
    origin.serve("*", shell_of(framework))
    for path, source in bundles.items():
        cached = {"Cache-Control": "max-age=31536000, immutable"}
        origin.serve(path, source, content_type="text/javascript", headers=cached)
    for number in range(size):
        origin.handle(f"/api/products/{number}", product)
    return origin.url


def every_page(shop, apps):
    """Each URL, and the words that a complete snapshot of it holds."""
    for number, demo_id in enumerate(shop.catalogue.ids()):
        item = shop.catalogue[demo_id]
        yield shop.url + item.path, (item.name, "application/ld+json")
        for app in apps:
            yield f"{app}/products/{number}", (f"Mug {number}", f"{number}.50", "Five stars")


async def measure(contender, pages):
    waiting, seconds = iter(pages), []
    complete = 0

    async def work():
        nonlocal complete
        for url, words in waiting:
            began = time.monotonic()
            html = await contender.render(url)
            seconds.append(time.monotonic() - began)
            complete += all(word in html for word in words)

    before, began = contender.cpu_seconds(), time.monotonic()
    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    elapsed = time.monotonic() - began
    await asyncio.sleep(0.3)  # tabs are still being wiped or closed
    cpu = contender.cpu_seconds() - before
    parts = ", ".join(f"{kind} {1000 * used / len(pages):.0f}" for kind, used in cpu.items())
    return len(pages) / cpu.total(), (
        f"{contender.name:16} {len(pages) / cpu.total():5.1f} pages/CPU-s (ms each: {parts}); "
        f"{len(pages) / elapsed:.1f} pages/s, median {statistics.median(seconds):.2f}s, "
        f"{complete}/{len(pages)} complete, "
        f"{contender.megabytes():.0f} MB in {len(contender.processes())} processes"
    )


async def compare(ours, peer, pages, options):
    warm_up = list(itertools.islice(pages, 16))
    for contender in (ours, peer):
        await measure(contender, warm_up)
    ratios = []
    for _ in range(options.rounds):
        batch = list(itertools.islice(pages, options.pages))
        (our_rate, our_line), (peer_rate, peer_line) = [
            await measure(c, batch) for c in (ours, peer)
        ]
        print(our_line, peer_line, sep="\n", flush=True)
        ratios.append(our_rate / peer_rate)
    print(f"median ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


async def soak(ours, pages, renders, step=200):
    for done in range(step, renders + 1, step):
        _, line = await measure(ours, list(itertools.islice(pages, step)))
        print(f"{done:5} {line}", flush=True)


async def main(options):
    size = max(options.soak, options.pages * options.rounds) + 16
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bundles = build_apps(folder / "bundles")
        shop = await stack.enter_async_context(Shop(products=size))
        apps = [await framework_shop(stack, name, bundles, size) for name in FRAMEWORKS]
        pages = every_page(shop, apps)
        ours = render_contenders.ours(folder, [shop.url, *apps], AT_ONCE)
        ours = await stack.enter_async_context(ours)
        if options.soak:
            await soak(ours, pages, options.soak)
        else:
            peer = await stack.enter_async_context(render_contenders.peer())
            await compare(ours, peer, pages, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pages", type=int, default=80, help="for each renderer in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=int, default=0, metavar="RENDERS")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    uvloop.run(main(parser.parse_args()))
