"""The proxy beside nginx, and its latency and memory.

    python benchmarks/proxy.py [PART ...] [--page heavy|light] [--beside PROGRAM] [--keep DIR]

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
from benchmarks.proxy_rig import BROWSER, CRAWLER, FROM_CDN, VISITOR, Server
from tests.kit.proxy import HOST
from tests.kit.services import free_port

PARTS = ("throughput", "popular", "connections", "variants", "latency", "scale", "memory")
PAGES = {"heavy": rig.HEAVY, "light": rig.LIGHT}
URLS = 10_000
CDN_CRAWLER, CDN_VISITOR = (*CRAWLER, *FROM_CDN), (*BROWSER, *FROM_CDN)
ONE_EACH = "Connection: close"


class Bench:
    def __init__(self, folder: Path, stack: ExitStack, options: argparse.Namespace) -> None:
        self.folder, self.stack = folder, stack
        self.runs, self.seconds = options.runs, options.seconds
        self.origin = stack.enter_context(rig.nginx(folder))
        self.caching = stack.enter_context(rig.nginx(folder, self.origin, cache=True))
        self.passing = stack.enter_context(rig.nginx(folder, self.origin))
        self.control = free_port()
        self.programs = {"ours": rig.PRERENDER}
        if options.beside:
            self.programs["other"] = options.beside
        self.proxies = self.each_program()
        self.ours = self.proxies["ours"]
        self.warmed: set[tuple[Server, bool]] = set()

    def proxy(self, store: str = "pages", program: Path = rig.PRERENDER, **settings: str) -> Server:
        data = self.folder / store
        role = rig.role("proxy", data, self.origin, self.control, program, **settings)
        return self.stack.enter_context(role)

    def each_program(self, **settings: str) -> dict[str, Server]:
        return {name: self.proxy("pages", it, **settings) for name, it in self.programs.items()}

    def warm(self, server: Server, headers: Sequence[str], urls: int = URLS) -> None:
        """Ask for every URL once, unless that has been done in this encoding."""
        which, asked = (server, any("gzip" in header for header in headers)), 0
        while which not in self.warmed and asked <= urls:
            asked += rig.wrk(server, self.folder, headers, urls, 1, start=asked).requests
        self.warmed.add(which)

    def compare(
        self,
        title: str,
        peer: Server,
        headers: Sequence[str],
        proxies: dict[str, Server],
        urls: int = URLS,
    ) -> None:
        servers = proxies | {"nginx": peer}
        if peer is self.caching:
            rig.mark_checked(self.folder / "pages")
            self.warm(peer, headers)
        runs: dict[str, list[rig.Run]] = {name: [] for name in servers}
        for _ in range(1 + self.runs):
            for name, server in servers.items():
                runs[name].append(rig.wrk(server, self.folder, headers, urls, self.seconds))
        runs = {name: all_runs[1:] for name, all_runs in runs.items()}  # the first warms up
        rates = {name: median(run.per_second for run in runs[name]) for name in servers}
        print(title)
        for name in servers:
            cpu = median(run.cpu_per_request for run in runs[name])
            ratio = "" if name == "ours" else f"   ours is {rates['ours'] / rates[name]:.2f}x"
            print(f"  {name:6}{rates[name]:8,.0f}/s {cpu:5.0f} µs of CPU{ratio}", flush=True)

    def throughput(self) -> None:
        self.compare("cached", self.caching, CDN_CRAWLER, self.proxies)
        self.compare("pass-through", self.passing, CDN_VISITOR, self.proxies)

    def popular(self) -> None:
        """Fresh workers, whose memory is not full of other pages."""
        title = "cached, 500 pages that fit in memory"
        self.compare(title, self.caching, CDN_CRAWLER, self.each_program(), urls=500)

    def connections(self) -> None:
        title = "a connection for each request"
        self.compare(f"cached, {title}", self.caching, (*CDN_CRAWLER, ONE_EACH), self.proxies)
        self.compare(f"pass-through, {title}", self.passing, (*CDN_VISITOR, ONE_EACH), self.proxies)

    def variants(self) -> None:
        no_gzip = [header for header in CDN_CRAWLER if "gzip" not in header]
        self.compare("cached, client refuses gzip", self.caching, no_gzip, self.proxies)
        slow = self.each_program(proxy__express_lane="false")
        for title, peer, headers in (
            ("cached", self.caching, CRAWLER),
            ("pass-through", self.passing, VISITOR),
        ):
            self.compare(f"{title}, a few headers that repeat", peer, headers, self.proxies)
            self.compare(f"{title}, express lane off", peer, headers, slow)

    def latency(self) -> None:
        """The client shares the proxy's core, since the control plane fills the other."""
        os.sched_setaffinity(0, {rig.SERVER_CORE})
        rig.mark_checked(self.folder / "pages")
        report_latency("at 1,000/s", rig.paced(self.ours, URLS, 5))
        data = shutil.copytree(self.folder / "pages", self.folder / "busy")
        self.stack.callback(shutil.rmtree, data)
        ours = self.proxy("busy")
        self.warm(ours, CRAWLER)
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
            rig.mark_checked(self.folder / store)
        for server, urls in stores:
            self.warm(server, CRAWLER, urls)
        runs = [[median(rig.paced(*store, 2)) for store in stores] for _ in range(self.runs)]
        few, many = (median(pair[side] for pair in runs) for side in (0, 1))
        print(f"median: {few:.3f} ms; with ten times the pages {many:.3f} ms, {many / few:.2f}x")

    def memory(self) -> None:
        ours, served, mark = self.proxy(), 0, 100_000
        while served < 1_000_000:
            for headers in CDN_CRAWLER, CDN_VISITOR, (*CDN_VISITOR, ONE_EACH):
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
    parser.add_argument("--page", choices=PAGES, default="heavy")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--beside", type=Path, help="another installation's `prerender` to compare")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated stores")
    options = parser.parse_args()
    parts, size = options.parts or PARTS, PAGES[options.page]
    with ExitStack() as stack:
        kept = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = kept / options.page
        rig.fill_store(folder / "pages", URLS, size)
        if "scale" in parts:
            rig.fill_store(folder / "more_pages", URLS * 10, size)
        rig.write_site(folder, 1_000_000 if "latency" in parts else 0, size)
        os.sync()  # or writing those files back would take CPU from the first runs
        bench = Bench(folder, stack, options)
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
