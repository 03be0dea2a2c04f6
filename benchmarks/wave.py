"""Change 60% of a shop's prices without telling anybody, and see what crawlers get.

python -m benchmarks.wave [--pages N] [--seconds N] [--keep DIR]

It renders the shop once with `prerender up`, and then runs the wave twice on copies of that store:
with checks and patches, and with neither. In both, a pass of the probe starts as the prices change.
"""

import argparse
import asyncio
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from bisect import bisect
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.wave_shop import PATCHABLE, Shop, path_of, template_of
from tests.kit.control import merged
from tests.kit.proxy import GOOGLEBOT
from tests.kit.services import free_port
from tests.kit.system import System

CHANGED_SHARE = 0.6
RENDERS_PER_SECOND = 2
CRAWLS_PER_SECOND = 10 * RENDERS_PER_SECOND
PROBE_RATE = 100
CHECK_AFTER = 10
LEAD_IN = 10
PERIODS = 6
# A fifth of the requests go to this many pages, so some are asked for just before they change.
POPULAR = 50
VERDICTS = ("current", "wrong", "empty")

SETTINGS = {
    "devices": {"default": ["desktop"]},
    "sitemaps": {"urls": ["/sitemap.txt"]},
    "probe": {"mode": "manual", "rate_per_second": PROBE_RATE},
    "render": {"max_per_second": RENDERS_PER_SECOND},
    "proxy": {"workers": 1},
    "console": {"listen": None},
}
RUNS = {
    "Checks and patches": {"serve": {"check_after": f"{CHECK_AFTER}s"}},
    "Neither": {"serve": {"check_after": None, "patch": False}},
}


class Answer(NamedTuple):
    number: int
    sent_at: float
    """In seconds after the change."""
    verdict: str
    source: str
    own_seconds: float | None
    """Of a hit that waited for a check: how long it took, less the origin's own time."""


class Wave(NamedTuple):
    answers: list
    origin_requests: list
    """When each arrived, in seconds after the change."""


def start(folder, shop, changes):
    (folder / "prerender.yaml").write_text(json.dumps(merged(SETTINGS, changes)))
    return System.up(folder, shop.url, "--config", "prerender.yaml")


async def render_the_shop(folder, shop):
    """Carries on from an earlier run's store, if there is one."""
    folder.mkdir(exist_ok=True)
    async with shop, start(folder, shop, {"render": {"max_per_second": 1000}}) as system:
        while True:
            status = await system.admin("status")
            fresh = status["states"]["fresh"]
            print(f"\r{fresh:,} pages rendered", end="", file=sys.stderr)
            if fresh == len(shop.prices) and not status["templates_untried"]:
                return print(file=sys.stderr)
            await asyncio.sleep(max(2, (len(shop.prices) - fresh) / 100))


async def run_the_wave(folder, shop, changes, seconds):
    async with shop, start(folder, shop, changes) as system:
        connector = aiohttp.TCPConnector(limit=0)
        base, headers = f"http://{system.ready['listen']}", {"User-Agent": GOOGLEBOT}
        async with (
            aiohttp.ClientSession(base, connector=connector, headers=headers) as session,
            asyncio.TaskGroup() as tasks,
        ):
            choose, asking = random.Random(3), []
            changed_at = time.monotonic() + LEAD_IN
            for tick in range(-LEAD_IN * CRAWLS_PER_SECOND, seconds * CRAWLS_PER_SECOND):
                await asyncio.sleep(changed_at + tick / CRAWLS_PER_SECOND - time.monotonic())
                if tick == 0:
                    shop.reprice(CHANGED_SHARE)
                    tasks.create_task(system.admin("probe", "run"))
                number = choose.randrange(POPULAR if choose.random() < 0.2 else len(shop.prices))
                asking.append(tasks.create_task(ask(session, shop, number, changed_at)))
        (folder / "log").write_text("".join(system.lines + system.errors))
    return Wave([it.result() for it in asking], [at - changed_at for at in shop.requests])


async def ask(session, shop, number, changed_at):
    sent_at, price = time.monotonic(), shop.prices[number]
    async with session.get(path_of(number)) as reply:
        html = await reply.text()
    ended_at, source = time.monotonic(), reply.headers["Cache-Status"].removeprefix("prerender; ")
    if reply.status != 200 or not shop.is_complete(number, html):
        verdict = "empty"
    else:
        is_right = any(shop.shows(number, it, html) for it in {price, shop.prices[number]})
        verdict = "current" if is_right else "wrong"
    spans = [span for span in shop.spans[number] if sent_at < span[0] and span[1] < ended_at]
    was_checked = spans and source.startswith("hit")
    own = ended_at - sent_at - _covered(spans) if was_checked else None
    return Answer(number, sent_at - changed_at, verdict, source, own)


def _covered(spans):
    """The time during which at least one of these spans was open."""
    total, reached = 0.0, 0.0
    for began, ended in sorted(spans):
        total, reached = total + max(0, ended - max(began, reached)), max(reached, ended)
    return total


def shares(answers):
    counts = Counter(answer.verdict for answer in answers)
    return "".join(f"{counts[verdict] / max(1, len(answers)):10.1%}" for verdict in VERDICTS)


def describe(name, wave, seconds):
    print(f"\n{name:28}" + "".join(f"{it:>10}" for it in VERDICTS) + "  origin requests/s")
    edges = [-LEAD_IN, *(seconds * part // PERIODS for part in range(PERIODS + 1))]
    for began, ended in [*pairwise(edges), (0, seconds)]:
        answers = [it for it in wave.answers if began <= it.sent_at < ended]
        load = bisect(wave.origin_requests, ended) - bisect(wave.origin_requests, began)
        print(f"{f'{began} to {ended} s':28}{shares(answers)}{load / (ended - began):19.0f}")
    after = [answer for answer in wave.answers if answer.sent_at >= 0]
    patchable = [answer for answer in after if template_of(answer.number) in PATCHABLE]
    print(f"{'  patchable templates':28}{shares(patchable)}")
    print(f"{'  the other template':28}{shares([it for it in after if it not in patchable])}")
    print(
        "  " + ", ".join(f"{n:,} {it}" for it, n in Counter(a.source for a in after).most_common())
    )
    late = sum(it.verdict == "wrong" and it.sent_at >= CHECK_AFTER for it in after)
    print(f"  wrong answers from {CHECK_AFTER} s onwards: {late:,}")
    if name == next(iter(RUNS)):
        for source in ("hit", "hit; detail=patched"):
            if own := [it.own_seconds for it in after if it.own_seconds and it.source == source]:
                median = 1000 * statistics.median(own)
                print(f"  a checked `{source}`: the origin's time plus {median:.1f} ms (median)")


async def measure(folder, options):
    port_file = folder / "port"  # a page's key has the origin's address in it
    if not port_file.exists():
        port_file.write_text(str(free_port()))

    def new_shop():
        return Shop(options.pages, options.kilobytes, int(port_file.read_text()))

    await render_the_shop(folder / "rendered", new_shop())
    for name, changes in RUNS.items() if options.seconds else ():
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(folder / "rendered", folder / name)
        wave = await run_the_wave(folder / name, new_shop(), changes, options.seconds)
        describe(name, wave, options.seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=5000)
    parser.add_argument("--kilobytes", type=int, default=35, help="the size of a page")
    parser.add_argument("--seconds", type=int, default=120, help="0 only renders the shop")
    parser.add_argument("--keep", type=Path, help="a folder in which the rendered shop is kept")
    options = parser.parse_args()
    if options.pages < POPULAR or 0 < options.seconds < PERIODS:
        parser.error(f"it takes at least {POPULAR} pages and {PERIODS} seconds")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        asyncio.run(measure(folder, options))


if __name__ == "__main__":
    main()
