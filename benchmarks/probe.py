"""The night on which most of a shop changes.

    python benchmarks/probe.py night [--urls N] [--concurrency N] [--batch N] [--keep DIR]
    python benchmarks/probe.py pace [--urls N]

A whole control plane runs in a child process, on SQLite, with its log on and written to nowhere.
Its probe is learned, and only its fetches are scripted: each answer has a noisy field and no ETag.
`night` changes 60% of the prices, lifts the rate, and kills the child three times on the way.
`pace` keeps every default, and times a pass with those changes beside one with none.
"""

import argparse
import asyncio
import itertools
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

from control.plane import ControlPlane
from control.probe import passes
from control.probe.answers import Reply, Request
from control.probe.baselines import BaselineWriter
from control.results import pages
from control.schedule import filing, targets
from control.store import Transaction
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.settings.values import DAY
from prerender_core.store.connection import connect
from prerender_core.store.migrations import upgrade_store
from protos.probe_pb2 import ProbePass
from protos.render_pb2 import Observations, ObservedRequest, ProductOffer
from tests.kit.control import DEFAULTS, SITE, TOKEN
from tests.kit.renderer import page

CHANGED_TENTHS = 6
KILLS = (0.25, 0.5, 0.75)
ORIGIN_SECONDS = 0.08
_request_ids = itertools.count(1)


def settings_of(folder: Path, probe: dict[str, Any]) -> Any:
    tree = {"origin": "http://127.0.0.1:1", "site": SITE, "data": folder, "probe": probe}
    return check_settings(DEFAULTS | tree)


def price_of(n: int, changed_tenths: int) -> str:
    return f"{20 + n % 300}.{49 if n * 7 % 10 < changed_tenths else 99}"


def answer_for(n: int, changed_tenths: int) -> bytes:
    product = {"id": n, "name": f"Product {n}", "price": price_of(n, changed_tenths)}
    details = {"currency": "USD", "in_stock": True, "description": "Plain and hard-wearing."}
    return orjson.dumps(product | details | {"request_id": next(_request_ids)})


def fill(folder: Path, urls: int) -> None:
    """A store in which every URL is rendered on two devices, with a pass in line."""
    folder.mkdir(parents=True)
    upgrade_store(settings := settings_of(folder, {}))
    with closing(connect(settings)) as db:
        for numbers in itertools.batched(range(urls), 5000):
            with db.transaction(writes=True):
                add_products(Transaction(db, time.time(), settings), numbers)
        with db.transaction(writes=True):
            passes.request(Transaction(db, time.time(), settings), passes.OPERATOR)


def add_products(tx: Transaction, numbers: tuple[int, ...]) -> None:
    fresh = {"due_at": tx.now + DAY, "fresh_until": tx.now + DAY, "unserved_since": None}
    rendered = {"rendered_at": tx.now, "verified_at": tx.now}
    locations = (tx.settings.served.locate(f"{SITE}/products/{n}") for n in numbers)
    rows = [filing.new_target(at, tx.now, listed=True) for at in locations]
    targets.add(tx, rows, "benchmark")
    stored = targets.lock_keys(tx, [row.key for row in rows])
    targets.save(tx, [(row, row._replace(**fresh, **rendered)) for row in stored.values()])
    writer, baselines = pages.PageWriter(tx, keep_previous=False), BaselineWriter(tx, [])
    seen = page()
    for n, row in zip(numbers, stored.values(), strict=True):
        url, response = f"{SITE}/api/products/{n}", answer_for(n, 0)
        request = ObservedRequest(method="GET", url=url, status=200, response=response)
        seen.observations.CopyFrom(Observations(requests=[request]))
        del seen.snapshot.facts.offers[:]
        seen.snapshot.facts.offers.append(ProductOffer(price=price_of(n, 0)))
        for device in tx.settings.devices.default:
            times = {"fresh_until": tx.now + DAY, "granted_at": tx.now}
            writer.store(row, device, seen.snapshot, None, **times)
        baselines.rendered(row, [seen], whole=True)
    writer.flush()
    baselines.flush()


async def serve(folder: str, probe: dict[str, Any], changed_tenths: int, seconds: float) -> None:
    async def send(request: Request, timeout: float) -> Reply:
        if seconds:
            await asyncio.sleep(seconds)
        return Reply(200, answer_for(int(request.url.rpartition("/")[2]), changed_tenths))

    configure_logs("control")
    with patch("control.plane.sending_through", lambda _: send):
        async with ControlPlane(LiveSettings(settings_of(Path(folder), probe)), token=TOKEN):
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


def night(folder: Path, urls: int, concurrency: int, batch: int) -> None:
    probe = {"rate_per_second": 1e9, "concurrency": concurrency, "batch": batch}
    for share in (*KILLS, 2):
        child, memory = start(folder, probe, CHANGED_TENTHS, 0), []
        try:
            while True:
                time.sleep(0.25)
                report, seconds = progress(folder)
                assert child.poll() is None, "the control plane died"
                memory.append(psutil.Process(child.pid).memory_info().rss >> 20)
                if seconds or report.cursor >= share * urls:
                    break
        finally:
            child.kill()
            child.wait()
        print(
            f"row {report.cursor:,}: {memory[len(memory) // 2]} MB halfway, {max(memory)} at most"
        )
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


def pace(folder: Path, urls: int) -> None:
    folders = {tenths: folder / str(tenths) for tenths in (0, CHANGED_TENTHS)}
    for each in folders.values():
        fill(each, urls)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("night", "pace", "serve"))
    parser.add_argument("--urls", type=int)
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--batch", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="keep the filled store here, and reuse it")
    parser.add_argument("--terms", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part == "serve":
        uvloop.run(serve(*orjson.loads(arguments.terms)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        if arguments.part == "pace":
            pace(folder, arguments.urls or 1000)
            return
        urls = arguments.urls or 1_160_000
        filled = (arguments.keep or Path(scratch)) / f"filled-{urls}"
        if not filled.exists():
            fill(filled, urls)
        shutil.copytree(filled, folder)
        os.sync()
        night(folder, urls, arguments.concurrency, arguments.batch)


if __name__ == "__main__":
    main()
