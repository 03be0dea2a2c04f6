"""What checks and baselines cost, on a heavy page and on a light one.

    python benchmarks/probe.py check [--urls N]
    python benchmarks/probe.py result [--urls N]
    python benchmarks/probe.py night [--page light] [--urls N] [--keep DIR]
    python benchmarks/probe.py pace [--page light] [--urls N]

A whole control plane runs on SQLite, with its log on and written to nowhere. Only its fetches are
scripted. `probe_pages.py` describes the pages.

`check` times passes over unchanged data, beside one `json.loads` of the answers that they fetch.
`result` times the writer on each render's result, and weighs the store.
`night` changes 60% of the prices, and kills the control plane three times during the pass. It lifts
the rate, and raises the concurrency and the batch, whose defaults suit 10 requests a second.
`pace` keeps every default, and times a pass with those changes beside one with none.
"""

import argparse
import asyncio
import gc
import json
import os
import shutil
import sqlite3
import statistics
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

from benchmarks import probe_fixtures as shop
from benchmarks.probe_pages import cdn_headers
from control.db.transaction import Transaction
from control.maintenance.rounds import pack_previous_pages
from control.plane import ControlPlane
from control.probe.fetcher import ProbeReply
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.inputs.requests import PageRequest
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from protos.probe_pb2 import ProbePass
from tests.kit.control import DEFAULTS, TOKEN, Control

WEIGHTS = ("heavy", "light")
CHANGED_TENTHS = 6
KILLS = (0.25, 0.5, 0.75)
ORIGIN_SECONDS = 0.08
ROUNDS = 5


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def reply_to(
    weight: str, url: str, changed_tenths: int = 0, *, is_noisy: bool = True
) -> ProbeReply:
    page = shop.page_at(weight, url)
    body = page.answer(url, is_changed=page.n * 7 % 10 < changed_tenths, is_noisy=is_noisy)
    return ProbeReply(200, body, cdn_headers(url))


async def serve(folder: str, weight: str, probe: dict[str, Any], tenths: int, delay: float) -> None:
    async def send(request: PageRequest, timeout: float) -> ProbeReply:
        if delay:
            await asyncio.sleep(delay)
        return reply_to(weight, request.url, tenths)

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
    say(
        f"row {rows[-1]:,}: {memory[len(memory) // 2] >> 20} MB halfway, {max(memory) >> 20} at"
        f" most; {(cpu[-1] - cpu[0]) / max(1, rows[-1] - rows[0]) * 1e6:.0f} µs of CPU a URL",
    )


def night(folder: Path, weight: str, urls: int, concurrency: int, batch: int) -> None:
    probe = {"rate_per_second": 1e9, "concurrency": concurrency, "batch": batch}
    say(f"probe.concurrency {concurrency}, probe.batch {batch}, and no limit on the rate")
    for share in (*KILLS, 2):
        child = start(folder, weight, probe, CHANGED_TENTHS, 0)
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
    say(
        f"{urls:,} URLs, {marked:,} marked ({right:,} of them changed, and marked once)"
        f" in {seconds:.0f} s, restarts included: {marked / seconds:,.0f} a second\n"
        f"the pass says: probed {report.probed:,}, triggered {report.triggered:,},"
        f" errors {report.errors}, resumes {report.resumes}, requests {report.requests:,},"
        f" most in flight {report.most_actions_in_flight}"
    )
    assert marked == right == report.triggered == urls * CHANGED_TENTHS // 10
    assert (report.probed, report.errors, report.resumes) == (urls, 0, len(KILLS))


def pace(folder: Path, weight: str, urls: int) -> None:
    folders = {tenths: folder / str(tenths) for tenths in (0, CHANGED_TENTHS)}
    for each in folders.values():
        shop.fill(each, weight, urls)
    children = [start(each, weight, {}, tenths, ORIGIN_SECONDS) for tenths, each in folders.items()]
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
        say(f"{report.triggered:,} changed: {seconds:.1f} s, {report.requests:,} requests")
    say(f"ratio {results[1][1] / results[0][1]:.3f}")


async def check(folder: Path, weight: str, urls: int) -> None:
    """The replies are made beforehand, so that the origin's work is not counted."""
    pages = [shop.page_at(weight, f"/{n}") for n in range(urls)]
    asked = {url for page in pages for url in (page.key, *page.requests)} | {f"{shop.SITE}/app.js"}
    replies: dict[str, ProbeReply] = {}
    fetched: list[str] = []

    async def send(request: PageRequest, timeout: float) -> ProbeReply:
        fetched.append(request.url)
        return replies[request.url]

    with patch("control.plane.sending_through", lambda _: send):
        async with Control(SYSTEM_CLOCK, **shop.tree_of(folder, rate_per_second=1e9)) as control:
            gc.freeze()
            for name, is_noisy in (("noisy answers", True), ("the same bytes", False)):
                replies |= {url: reply_to(weight, url, is_noisy=is_noisy) for url in asked}
                await control.admin("RunProbe")
                checks, parses = [], []
                for _ in range(ROUNDS):
                    fetched.clear()
                    began = time.process_time()
                    report = await control.admin("RunProbe")
                    checks.append((time.process_time() - began) / urls)
                    assert report.unchanged == urls, report
                    bodies = [replies[url].body for url in fetched if "/api/" in url]
                    began = time.process_time()
                    for body in bodies:
                        json.loads(body)
                    parses.append((time.process_time() - began) / urls)
                checking, parsing = statistics.median(checks), statistics.median(parses)
                say(
                    f"{weight}, {name}: a check takes {checking * 1e3:.2f} ms of CPU, and"
                    f" json.loads of its {sum(map(len, bodies)) / urls / 1e3:.1f} KB"
                    f" {parsing * 1e3:.3f} ms: {checking / parsing:.2f} times"
                )


async def result(folder: Path, weight: str, urls: int) -> None:
    """Each result is a transaction of its own, which is the most that it can cost."""
    with patch.dict(shop.ORIGINALS, {weight: urls}):  # so that no two URLs share a body
        async with shop.listed_shop(folder, urls, enabled=False) as control:
            store, empty = control.plane.store, await control.plane.store.read(_bytes_in_use)
            for name, is_changed in (("first", False), ("unchanged", False), ("new", True)):
                seconds = []
                for grant in await control.claim(urls):
                    delivery = shop.delivery_for(weight, grant, is_changed=is_changed)
                    began = time.perf_counter()
                    await shop.commit(control, [delivery])
                    seconds.append(time.perf_counter() - began)
                await pack_previous_pages(store)
                size = (await store.read(_bytes_in_use) - empty) / urls
                say(
                    f"{weight}, {name} results: the writer takes"
                    f" {statistics.median(seconds) * 1e3:.2f} ms at the median and"
                    f" {statistics.quantiles(seconds, n=10)[-1] * 1e3:.2f} ms at p90;"
                    f" a URL then takes {size / 1e3:.1f} KB"
                )
                await control.mark_changed(*(f"/products/{n}" for n in range(urls)))


def _bytes_in_use(tx: Transaction) -> int:
    return tx.db.bytes_used()


def run_night(folder: Path, arguments: argparse.Namespace) -> None:
    weight = arguments.page or "heavy"
    urls = arguments.urls or {"heavy": 50_000, "light": 1_160_000}[weight]
    if arguments.keep:
        if not (filled := arguments.keep / f"{weight}-{urls}").exists():
            shop.fill(filled, weight, urls)
        shutil.copytree(filled, folder)
    else:
        shop.fill(folder, weight, urls)
    os.sync()
    night(folder, weight, urls, arguments.concurrency, arguments.batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("check", "result", "night", "pace", "serve"))
    parser.add_argument("--page", choices=WEIGHTS, help="by default both, or else the heavy one")
    parser.add_argument("--urls", type=int)
    parser.add_argument("--concurrency", type=int, default=250)
    parser.add_argument("--batch", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="keep the filled store here, and reuse it")
    parser.add_argument("--terms", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part == "serve":
        uvloop.run(serve(*orjson.loads(arguments.terms)))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    configure_logs("control")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        if arguments.part == "night":
            run_night(folder, arguments)
        elif arguments.part == "pace":
            pace(folder, arguments.page or "heavy", arguments.urls or 100)
        for weight in [arguments.page] if arguments.page else WEIGHTS:
            each = Path(scratch) / weight
            if arguments.part == "check":
                shop.fill(each, weight, urls := arguments.urls or 500)
                uvloop.run(check(each, weight, urls))
            elif arguments.part == "result":
                uvloop.run(result(each, weight, arguments.urls or 40))


if __name__ == "__main__":
    main()
