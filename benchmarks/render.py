"""URLs per CPU-second beside `prerender` from npm, on the same browser binary and pages.

    python -m benchmarks.render [heavy] [light] [--pages 40] [--rounds 2] [--release EXECUTABLE]
    python -m benchmarks.render light --soak 2000

Each contender gets the same URLs in turn: for desktop and mobile, and then for desktop alone. CPU
is that of its whole process tree; the sites and our control planes run in this process and are not
counted. Timing starts once our templates' experiments have ended, since those are paid once.
The soak runs ours alone, and reports its memory and processes as it goes.
"""

import argparse
import asyncio
import itertools
import logging
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import structlog
import uvloop

from benchmarks import render_contenders, render_sites

AT_ONCE = 4
WARM_UP = 14  # pages of each site, which is enough for its devices to be found alike
SITES = {"heavy": render_sites.heavy, "light": render_sites.light}
BOTH, ONE = ("desktop", "mobile"), ("desktop",)


async def measure(label, contender, pages):
    """Render some pages. Return the CPU-seconds that each took, and a line about them."""
    waiting, seconds = iter(pages), []
    complete = 0

    async def work():
        nonlocal complete
        for url, words in waiting:
            began = time.monotonic()
            snapshots = await contender.snapshots(url)
            seconds.append(time.monotonic() - began)
            complete += all(word in html for html in snapshots for word in words)

    before = contender.cpu_seconds()
    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    await asyncio.sleep(0.3)  # tabs are still being wiped or closed
    cpu = contender.cpu_seconds() - before
    parts = ", ".join(f"{kind} {1000 * used / len(pages):.0f}" for kind, used in cpu.items())
    return cpu.total() / len(pages), (
        f"{label:18} {1000 * cpu.total() / len(pages):5.0f} ms of CPU ({parts}); "
        f"median {statistics.median(seconds):.2f}s, {complete}/{len(pages)} complete, "
        f"{contender.megabytes():.0f} MB in {len(contender.processes())} processes"
    )


async def compare(stack, folder, sites, options):
    def ours(name, devices, **more):
        return render_contenders.ours(folder / name, sites.origins, devices, AT_ONCE, **more)

    peer = await stack.enter_async_context(render_contenders.peer())
    contenders = {
        "ours, both": await stack.enter_async_context(ours("both", BOTH)),
        "ours, desktop": await stack.enter_async_context(ours("one", ONE)),
        "npm, desktop": peer,
        "npm, mobile": peer.on("mobile"),
    }
    if options.release:
        release = ours("release", ONE, executable=options.release)
        contenders["release, desktop"] = await stack.enter_async_context(release)
    pages = iter(sites.pages)
    warm_up = list(itertools.islice(pages, WARM_UP * len(sites.origins)))
    for label, contender in contenders.items():
        await measure(label, contender, warm_up if label == "ours, both" else warm_up[:8])
    await asyncio.gather(*(contender.at_rest() for contender in contenders.values()))
    ratios = defaultdict(list)
    for _ in range(options.rounds):
        batch, cpu = list(itertools.islice(pages, options.pages)), {}
        for label, contender in contenders.items():
            share = batch[: len(batch) // 2] if label.startswith("npm") else batch
            cpu[label], line = await measure(label, contender, share)
            print(line, flush=True)
        both = cpu["npm, desktop"] + cpu["npm, mobile"]
        ratios["URLs on both devices, against npm"].append(both / cpu["ours, both"])
        for other in ("npm", "release") if options.release else ("npm",):
            ratio = cpu[f"{other}, desktop"] / cpu["ours, desktop"]
            ratios[f"single loads, against {other}"].append(ratio)
    for name, found in ratios.items():
        print(f"{name}: {statistics.median(found):.2f}x ({min(found):.2f} to {max(found):.2f})")


async def soak(stack, folder, sites, options, step=200):
    ours = render_contenders.ours(folder / "soak", sites.origins, ONE, AT_ONCE)
    ours = await stack.enter_async_context(ours)
    for done in range(step, options.soak + 1, step):
        print((await measure(f"{done} renders", ours, sites.pages[done - step : done]))[1])


async def main(options):
    size = max(options.soak, options.pages * options.rounds) + WARM_UP
    for name in options.sites or SITES:
        print(f"{name} pages")
        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sites = await stack.enter_async_context(SITES[name](folder / "bundles", size))
            await (soak if options.soak else compare)(stack, folder, sites, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sites", nargs="*", choices=SITES, help="both, if neither is named")
    parser.add_argument("--pages", type=int, default=40, help="in each round; npm gets half")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--release", type=Path, help="another version's `prerender`, to compare")
    parser.add_argument("--soak", type=int, default=0, metavar="RENDERS")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the contenders end too
    uvloop.run(main(parser.parse_args()))
