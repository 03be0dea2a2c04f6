"""The site report at a million URLs with 50 links each.

    python -m benchmarks.site_report [PART...] [--urls N] [--postgres] [--keep DIR]

The control plane runs in this process, and is called over gRPC. A kept SQLite store is a data
folder, which `prerender control --data DIR --site https://shop.example --origin URL` can open.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from multiprocessing import get_context
from pathlib import Path

import psutil
import uvloop

from benchmarks.site_report_fixtures import fill
from control.db import pages
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.logs import configure_logs
from prerender_core.rpc import bearer
from prerender_core.settings.loading import check_settings
from prerender_core.store.migrations import upgrade_store
from protos import site_pb2 as pb
from protos.admin_pb2_grpc import AdminStub
from tests.kit.control import SITE, TOKEN, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.services import PostgresServer

TICK = 0.005


def report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _own_memory(process: psutil.Process) -> float:
    """Return megabytes, without the pages of the store's file that SQLite has mapped."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


@asynccontextmanager
async def measuring(name: str) -> AsyncIterator[list[str]]:
    """Report the time, the memory and the event loop's lag of a piece of work, with its notes."""
    process, notes = psutil.Process(), list[str]()
    lags, sizes = [0.0], [_own_memory(process)]

    async def sample() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(TICK)
            lags.append(time.perf_counter() - before - TICK)
            if len(lags) % 20 == 0:
                sizes.append(_own_memory(process))

    sampling, began, cpu = asyncio.create_task(sample()), time.perf_counter(), time.process_time()
    yield notes
    sampling.cancel()
    report(
        f"{name}: {', '.join(notes)}; {time.perf_counter() - began:.1f} s,"
        f" {time.process_time() - cpu:.1f} s of CPU; memory {sizes[0]:.0f} MB before,"
        f" {sizes[len(sizes) // 10]:.0f} a tenth of the way in, {max(sizes):.0f} at most;"
        f" loop lag p99 {sorted(lags)[len(lags) * 99 // 100] * 1000:.0f} ms,"
        f" worst {max(lags) * 1000:.0f} ms"
    )


async def analysis(control: Control, sizes: list[int]) -> None:
    async with measuring("analysis") as notes:
        found = await AdminStub(control.channel).GetSiteReport(
            pb.GetSiteReportRequest(refresh=True), metadata=bearer(TOKEN)
        )
        notes += (f"{it.urls:,} {it.kind}" for it in found.findings)
    without, left_out = sizes
    added = await control.plane.store.read(pages.store_bytes) + left_out - without
    report(
        f"store: {without / 1e6:,.0f} MB without details, findings and fetches, which add"
        f" {added / 1e6:,.0f} MB, or {added / without:.1%}"
    )


async def summary(control: Control, _: list[int]) -> None:
    for name, method, fields in (
        ("report, with every finding new", "GetSiteReport", {"since": "3650d"}),
        ("crawlers", "ListCrawlers", {}),
        ("a page of one kind", "ListFindings", {"kind": "broken_link"}),
        ("a cause that no URL has", "ListFindings", {"kind": "broken_link", "cause": "none"}),
        ("a page of unfetched URLs", "ListFetches", {"only": "never_fetched"}),
    ):
        seconds = []
        for _run in range(5):
            began = time.perf_counter()
            await control.admin(method, **fields)
            seconds.append(time.perf_counter() - began)
        median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
        report(f"{name}: median {median:.0f} ms, worst {worst:.0f} ms")


async def exports(control: Control, _: list[int]) -> None:
    stub = AdminStub(control.channel)
    for name, method, request in (
        ("findings as CSV", stub.ExportCsv, pb.ExportCsvRequest(findings={})),
        ("sitemap", stub.ExportSitemap, pb.ExportSitemapRequest()),
    ):
        async with measuring(name) as notes:
            rows = size = 0
            async for chunk in method(request, metadata=bearer(TOKEN)):
                rows, size = rows + chunk.urls, size + len(chunk.text)
            notes += (f"{rows:,} rows", f"{size / 1e6:.0f} MB")


PARTS = {"analysis": analysis, "summary": summary, "exports": exports}


def _fill(tree: dict[str, object], urls: int) -> tuple[int, int]:
    return fill(check_settings(tree), urls)


async def run(folder: Path, database: str | None, urls: int, parts: list[str]) -> None:
    async with ScriptedOrigin() as origin:
        tree = {"data": folder, "site": SITE, "origin": origin.url, "store": {"url": database}}
        tree["probe"] = {"enabled": False}
        sizes_file, settings = folder / "sizes.json", check_settings(tree)
        if database or not sizes_file.exists():
            upgrade_store(settings)
            # In a process of its own, so that its memory is not taken for the control plane's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                sizes_file.write_text(json.dumps(pool.submit(_fill, tree, urls).result()))
        async with Control(SYSTEM_CLOCK, **tree) as control:
            for part in parts:
                await PARTS[part](control, json.loads(sizes_file.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--urls", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL and use it")
    parser.add_argument("--keep", type=Path, help="keep the SQLite store here, and reuse it")
    options = parser.parse_args()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    configure_logs("control")
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        server = stack.enter_context(PostgresServer(durable=True)) if options.postgres else None
        database = server.new_database() if server else None
        uvloop.run(run(folder, database, options.urls, options.parts or list(PARTS)))


if __name__ == "__main__":
    main()
