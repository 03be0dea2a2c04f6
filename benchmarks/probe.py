"""The night on which most of a shop changes.

    python benchmarks/probe.py night [--urls N] [--concurrency N] [--batch N] [--keep DIR]
    python benchmarks/probe.py pace [--urls N]
    python benchmarks/probe.py learning [--urls N]

A whole control plane runs in a child process, on SQLite, with its log on and written to nowhere.
Its probe is learned, and only its fetches are scripted: each answer has a noisy field and no ETag.
`night` changes 60% of the prices and kills the child three times on the way. It lifts the rate, and
raises the concurrency and the batch, whose defaults of 8 and 100 suit 10 requests a second.
`pace` keeps every default, and times a pass with those changes beside one with none.
`learning` measures what a baseline adds to the CPU time of committing a render's result.
"""

import argparse
import asyncio
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import orjson
import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from control.probe.answers import Reply, Request

from benchmarks import probe_fixtures as shop
from control.plane import ControlPlane
from control.schedule.dispatcher import RESULTS_PER_COMMIT
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from protos.probe_pb2 import ProbePass
from protos.render_pb2 import ObservedRequest
from tests.kit.control import DEFAULTS, TOKEN, Control
from tests.kit.storefront import SHELL

CHANGED_TENTHS = 6
KILLS = (0.25, 0.5, 0.75)
ORIGIN_SECONDS = 0.08


async def serve(folder: str, probe: dict[str, Any], changed_tenths: int, seconds: float) -> None:
    async def send(request: Request, timeout: float) -> Reply:
        if seconds:
            await asyncio.sleep(seconds)
        return Reply(200, shop.answer_for(shop.number_in(request.url), changed_tenths))

    configure_logs("control")
    gc.freeze()  # as every role does
    settings = LiveSettings(check_settings(DEFAULTS | shop.tree_of(Path(folder), **probe)))
    with patch("control.plane.sending_through", lambda _: send):
        async with ControlPlane(settings, token=TOKEN):
            await asyncio.Event().wait()


def start(folder: Path, *terms: object) -> subprocess.Popen[bytes]:
    arguments = orjson.dumps([str(folder), *terms]).decode()
    command = [sys.executable, __file__, "serve", "--terms", arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def ask(folder: Path, query: str) -> Any:
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        return db.execute(query).fetchone()


def progress(folder: Path) -> tuple[ProbePass, float | None]:
    """The pass, and how long it took if it is finished."""
    data, seconds = ask(folder, "SELECT progress, finished_at - started_at FROM probe_passes")
    return ProbePass.FromString(data), seconds


def watch(child: subprocess.Popen[bytes], folder: Path, last_row: float) -> None:
    """Until the pass is finished, or has come to that row."""
    process, first_row = psutil.Process(child.pid), progress(folder)[0].cursor
    samples = []
    while True:
        time.sleep(0.25)
        assert child.poll() is None, "the control plane died"
        report, seconds = progress(folder)
        if report.cursor > first_row:
            samples.append((report.cursor, sum(process.cpu_times()[:2]), process.memory_info().rss))
        if seconds or report.cursor >= last_row:
            break
    rows, cpu, memory = zip(*samples, strict=True)
    print(
        f"row {rows[-1]:,}: {memory[len(memory) // 2] >> 20} MB halfway, {max(memory) >> 20} at"
        f" most; {(cpu[-1] - cpu[0]) / max(1, rows[-1] - rows[0]) * 1e6:.0f} µs of CPU a URL",
        flush=True,
    )


def night(folder: Path, urls: int, concurrency: int, batch: int) -> None:
    probe = {"rate_per_second": 1e9, "concurrency": concurrency, "batch": batch}
    print(f"probe.concurrency {concurrency}, probe.batch {batch}, and no limit on the rate")
    for share in (*KILLS, 2):
        child = start(folder, probe, CHANGED_TENTHS, 0)
        try:
            watch(child, folder, share * urls)
        finally:
            child.kill()
            child.wait()
    report, seconds = progress(folder)
    assert seconds is not None
    [marked] = ask(folder, "SELECT count(*) FROM targets WHERE changed_at IS NOT NULL")
    [right] = ask(
        folder,
        "SELECT count(*) FROM targets"
        f" WHERE generation = 1 AND (id - 1) * 7 % 10 < {CHANGED_TENTHS}",
    )
    print(
        f"{urls:,} URLs, {marked:,} marked ({right:,} of them changed, and marked once)"
        f" in {seconds:.0f} s, restarts included: {marked / seconds:,.0f} a second\n"
        f"the pass says: probed {report.probed:,}, triggered {report.triggered:,},"
        f" errors {report.errors}, resumes {report.resumes}, requests {report.requests:,},"
        f" most in flight {report.most_actions_in_flight}"
    )
    assert marked == right == report.triggered == urls * CHANGED_TENTHS // 10
    assert (report.probed, report.errors, report.resumes) == (urls, 0, len(KILLS))


def pace(folder: Path, urls: int) -> None:
    folders = {tenths: folder / str(tenths) for tenths in (0, CHANGED_TENTHS)}
    for each in folders.values():
        shop.fill(each, urls)
    children = [start(each, {}, tenths, ORIGIN_SECONDS) for tenths, each in folders.items()]
    try:
        while not all(progress(each)[1] for each in folders.values()):
            assert all(child.poll() is None for child in children), "a control plane died"
            time.sleep(1)
    finally:
        for child in children:
            child.kill()
            child.wait()
    results = [progress(each) for each in folders.values()]
    for report, seconds in results:
        print(f"{report.triggered:,} changed: {seconds:.1f} s, {report.requests:,} requests")
    print(f"ratio {results[1][1] / results[0][1]:.3f}")


def requests_of_a_page(n: int) -> list[ObservedRequest]:
    """A shell, a product with 12 variants, and a menu of 40 links that every page asks for."""
    variants = [{"sku": f"{n}-{v}", "size": v, "stock": n % 9 + v} for v in range(12)]
    product = orjson.loads(shop.answer_for(n)) | {"variants": variants}
    menu = [{"label": f"Aisle {v}", "path": f"/aisles/{v}"} for v in range(40)]
    document = {"content_type": "text/html", "is_document": True}
    return [
        shop.observed(shop.key_of(n), SHELL.format("app").encode(), **document),
        shop.observed(shop.api_of(n), orjson.dumps(product)),
        shop.observed(f"{shop.SITE}/api/menu", orjson.dumps(menu)),
    ]


async def commit_results(folder: Path, urls: int, *, learn: bool) -> list[float]:
    """CPU seconds for each first result, and for each unchanged one after it."""
    seen = [shop.rendered(n, *requests_of_a_page(n)) for n in range(urls)]
    async with Control(SYSTEM_CLOCK, **shop.tree_of(folder, learn=learn)) as control:
        store, costs = control.plane.store, []
        await store.write(shop.list_products, urls)
        for _ in range(2):
            spent = 0.0
            while grants := await control.claim(RESULTS_PER_COMMIT):
                began = time.process_time()
                await control.deliver_all({g: seen[shop.number_in(g.key)] for g in grants})
                spent += time.process_time() - began
            costs.append(spent / urls)
            await control.mark_changed(*map(shop.key_of, range(urls)))
    return costs


def learning(folder: Path, urls: int) -> None:
    for learn in (False, True):
        first, again = uvloop.run(commit_results(folder / str(learn), urls, learn=learn))
        print(f"learn {learn}: {first * 1e6:.0f} µs a first result, {again * 1e6:.0f} µs a repeat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("night", "pace", "learning", "serve"))
    parser.add_argument("--urls", type=int)
    parser.add_argument("--concurrency", type=int, default=250)
    parser.add_argument("--batch", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="keep the filled store here, and reuse it")
    parser.add_argument("--terms", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part == "serve":
        uvloop.run(serve(*orjson.loads(arguments.terms)))
    configure_logs("benchmark", "warning")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        if arguments.part != "night":
            {"pace": pace, "learning": learning}[arguments.part](folder, arguments.urls or 1000)
            return
        urls = arguments.urls or 1_160_000
        if arguments.keep:
            if not (filled := arguments.keep / f"filled-{urls}").exists():
                shop.fill(filled, urls)
            shutil.copytree(filled, folder)
        else:
            shop.fill(folder, urls)
        os.sync()
        night(folder, urls, arguments.concurrency, arguments.batch)


if __name__ == "__main__":
    main()
