"""Serving from PostgreSQL beside serving from SQLite, and what the move between them takes.

    python -m benchmarks.cluster [--pages N]

The proxy has one core. wrk and PostgreSQL share the other. Runs alternate between the stores, and
each figure is the median of its runs. benchmarks/schedule.py --postgres measures the schedule.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psycopg

from benchmarks import proxy_rig as rig
from tests.kit.services import PostgresServer, free_port

HOT_URLS = 2000
RUNS, SECONDS = 3, 2


def migrate(data: Path, url: str, pages: int) -> None:
    start = time.perf_counter()
    command = [rig.PRERENDER, "migrate", "--data", data, "--to", url]
    subprocess.run(command, check=True, capture_output=True)
    elapsed = time.perf_counter() - start
    with psycopg.connect(url) as db:
        [(size, body)] = db.execute(
            "SELECT pg_database_size(current_database()), avg(length(gzip)) FROM bodies"
        )
    embedded = (data / "store.sqlite").stat().st_size
    print(f"migrate: {pages:,} pages, {embedded / 1e6:.0f} MB, in {elapsed:.1f} s")
    print(
        f"for a URL with one page of {body:,.0f} compressed bytes:"
        f" SQLite {embedded / pages:,.0f} bytes, PostgreSQL {size / pages:,.0f}"
    )


def compare_hits(folder: Path, url: str, pages: int) -> None:
    with ExitStack() as stack:
        origin, control = stack.enter_context(rig.nginx(folder)), free_port()

        def proxy(**settings: str) -> rig.Server:
            role = rig.role("proxy", folder / "pages", origin, control, **settings)
            return stack.enter_context(role)

        cases = {
            "SQLite": (proxy(), pages),
            "PostgreSQL, hot": (proxy(store__url=url), HOT_URLS),
            "PostgreSQL, cold": (proxy(store__url=url, store__hot_pages="0"), pages),
        }
        runs: dict[str, list[rig.Run]] = {name: [] for name in cases}
        for _ in range(1 + RUNS):  # the first warms up
            for name, (server, urls) in cases.items():
                runs[name].append(rig.wrk(server, folder, rig.CRAWLER, urls, SECONDS))
        rates = {name: median(run.per_second for run in runs[name][1:]) for name in cases}
        for name, (server, urls) in cases.items():
            latencies = rig.paced(server, urls, SECONDS, rate=300)  # it checks that each is a hit
            print(
                f"{name:17} {rates[name]:7,.0f} hits/s ({rates[name] / rates['SQLite']:.2f}x);"
                f" at 300/s, median {median(latencies):.2f} ms,"
                f" p99 {latencies[int(len(latencies) * 0.99)]:.2f} ms;"
                f" RSS {server.process.memory_info().rss / 1e6:.0f} MB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=50_000)
    pages = parser.parse_args().pages
    with tempfile.TemporaryDirectory() as name, PostgresServer(durable=True) as postgres:
        folder, url = Path(name), postgres.new_database()
        rig.fill_store(folder / "pages", pages)
        rig.write_site(folder, sitemap_urls=0)
        migrate(folder / "pages", url, pages)
        with psycopg.connect(url) as db:
            db.execute("CHECKPOINT")
        os.sched_setaffinity(postgres.process.pid, {rig.LOAD_CORE})
        compare_hits(folder, url, pages)


if __name__ == "__main__":
    main()
