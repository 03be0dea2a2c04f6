"""The proxy beside nginx, and its latency and memory.

    python benchmarks/proxy.py [throughput] [variants] [latency] [scale] [memory] [--keep DIR]

Each server has one core and writes an access log. wrk and the origin, another nginx, share the
other. Runs alternate between the servers, and each figure is the median of its runs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import proxy_rig as rig
from benchmarks.proxy_rig import CRAWLER, PLAIN_CRAWLER, UNIQUE, VISITOR, Server
from tests.kit.proxy import HOST
from tests.kit.services import free_port

PARTS = ("throughput", "variants", "latency", "scale", "memory")
URLS = 10_000
ONE_EACH = "Connection: close"


class Bench:
    def __init__(self, folder: Path, stack: ExitStack, runs: int, seconds: int) -> None:
        self.folder, self.stack, self.runs, self.seconds = folder, stack, runs, seconds
        self.origin = stack.enter_context(rig.nginx(folder))
        self.caching = stack.enter_context(rig.nginx(folder, self.origin, cache=True))
        self.passing = stack.enter_context(rig.nginx(folder, self.origin))
        self.control = free_port()
        self.ours = self.proxy()

    def proxy(self, store: str = "pages", **settings: str) -> Server:
        role = rig.role("proxy", self.folder / store, self.origin, self.control, **settings)
        return self.stack.enter_context(role)

    def warm(self, server: Server, headers: Sequence[str], requests: int, urls: int = URLS) -> None:
        while requests > 0:
            requests -= rig.wrk(server, self.folder, headers, urls, 1).requests

    def compare(self, title: str, ours: Server, peer: Server, headers: Sequence[str]) -> None:
        if peer is self.caching:
            self.warm(peer, headers, 5 * URLS)
        runs = [
            [rig.wrk(server, self.folder, headers, URLS, self.seconds) for server in (ours, peer)]
            for _ in range(self.runs)
        ]
        rates = [median(pair[side].per_second for pair in runs) for side in (0, 1)]
        cpu = [median(pair[side].cpu_per_request for pair in runs) for side in (0, 1)]
        print(
            f"{title:44} {rates[0]:7,.0f}/s ({cpu[0]:4.0f} µs)"
            f"   nginx {rates[1]:7,.0f}/s ({cpu[1]:4.0f} µs)   {rates[0] / rates[1]:.2f}x"
        )

    def throughput(self) -> None:
        self.warm(self.ours, CRAWLER, 2 * URLS)
        self.compare("cached", self.ours, self.caching, CRAWLER)
        self.compare("pass-through", self.ours, self.passing, VISITOR)

    def variants(self) -> None:
        slow = self.proxy(proxy__express_lane="false")
        self.compare("cached, client refuses gzip", self.ours, self.caching, PLAIN_CRAWLER)
        for title, peer, headers in (
            ("cached", self.caching, CRAWLER),
            ("pass-through", self.passing, VISITOR),
        ):
            self.compare(f"{title}, headers that never repeat", self.ours, peer, (*headers, UNIQUE))
            self.compare(f"{title}, a connection each", self.ours, peer, (*headers, ONE_EACH))
            self.compare(f"{title}, lane off", slow, peer, headers)

    def latency(self) -> None:
        """The client shares the proxy's core, since the control plane fills the other."""
        os.sched_setaffinity(0, {rig.SERVER_CORE})
        report_latency("at 1,000/s", rig.paced(self.ours, URLS, 5))
        data = shutil.copytree(self.folder / "pages", self.folder / "busy")
        self.stack.callback(shutil.rmtree, data)
        ours = self.proxy("busy")
        self.warm(ours, CRAWLER, 2 * URLS)
        with rig.role("control", data, self.origin, self.control, probe__rate_per_second="200"):
            work = [
                self.admin("probe", "run"),
                self.admin("sitemap", "add", f"https://{HOST}/sitemap.xml"),
            ]
            time.sleep(3)
            latencies = rig.paced(ours, URLS, 10)
            assert all(job.poll() is None for job in work), "the background work ended early"
            report_latency("at 1,000/s, during a probe pass and a sitemap load", latencies)
            for job in work:
                job.kill()
                job.wait()

    def scale(self) -> None:
        stores = ((self.ours, URLS), (self.proxy("more_pages"), URLS * 10))
        for store in ("pages", "more_pages"):  # both in the system's cache, as when they are busy
            with (self.folder / store / "store.sqlite").open("rb") as file:
                while file.read(1 << 20):
                    pass
        for server, urls in stores:
            self.warm(server, CRAWLER, 2 * URLS, urls)
        runs = [[median(rig.paced(*store, 2)) for store in stores] for _ in range(self.runs)]
        few, many = (median(pair[side] for pair in runs) for side in (0, 1))
        print(f"median: {few:.3f} ms; with ten times the pages {many:.3f} ms, {many / few:.2f}x")

    def memory(self) -> None:
        ours, served, mark = self.proxy(), 0, 100_000
        while served < 1_000_000:
            for headers in CRAWLER, VISITOR, (*VISITOR, ONE_EACH):
                served += rig.wrk(ours, self.folder, headers, URLS, 1).requests
            if served >= mark:
                memory = ours.process.memory_info()
                print(f"after {served:,}: private {(memory.rss - memory.shared) / 1e6:.1f} MB")
                mark += 300_000

    def admin(self, *arguments: str) -> subprocess.Popen[bytes]:
        command = ["taskset", "-c", str(rig.LOAD_CORE), str(rig.PRERENDER), *arguments, "--wait"]
        return subprocess.Popen(
            [*command, "--json", "--control", f"127.0.0.1:{self.control}"],
            env=os.environ | {"PRERENDER_TOKEN": "benchmark"},
            stdout=subprocess.DEVNULL,
        )


def report_latency(title: str, latencies: list[float]) -> None:
    p99 = latencies[int(len(latencies) * 0.99)]
    print(
        f"{title}: median {median(latencies):.2f} ms, p99 {p99:.2f} ms, max {latencies[-1]:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated stores")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig.fill_store(folder / "pages", URLS)
        if "scale" in parts:
            rig.fill_store(folder / "more_pages", URLS * 10)
        rig.write_site(folder, sitemap_urls=1_000_000)
        os.sync()  # or writing those files back would take CPU from the first runs
        bench = Bench(folder, stack, arguments.runs, arguments.seconds)
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
