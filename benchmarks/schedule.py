"""The control plane at a million URLs: sitemap load, claims, results and status.

    python benchmarks/schedule.py [sitemap] [claims] [results] [--urls N] [--postgres] [--keep DIR]

The control plane runs in this process with its log on, written to nowhere. The origin and a
scripted renderer run in a second process and reach it over real sockets. Each rate is taken
over a hundredth of the URLs, or a thousandth for heavy results, so that due work does not run out.

A heavy result is that of `probe_pages.py`: two snapshots of 287 KB, their Markdown, and the record
of seven inputs. A light one is two snapshots of 35 KB, with no inputs.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import uvloop

from control.db.transaction import Transaction
from control.maintenance.rerouting import reroute_if_needed
from control.model.decision import Outcome
from control.model.jobs import FreeSlots, Grant
from control.schedule import claims

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.schedule_fixtures import ROUTES, peer, seen_at
from control.plane import ControlPlane
from control.results.recorder import Delivery
from control.schedule.dispatcher import RESULTS_PER_COMMIT
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.logs import configure_logs
from prerender_core.telemetry.catalogue import RESULTS
from tests.kit.control import SITE, TOKEN, Control
from tests.kit.renderer import result_for
from tests.kit.services import PostgresServer, free_port
from tests.kit.waiting import eventually

PARTS = ("sitemap", "claims", "results")


def report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[int(share * (len(samples) - 1))] * 1000


@contextmanager
def watching_the_loop() -> Iterator[None]:
    lags: list[float] = []

    async def sample() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.005)
            lags.append(max(0.0, time.perf_counter() - before - 0.005))

    task = asyncio.create_task(sample())
    yield
    task.cancel()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report(
        f"  loop lag p99 {percentile(lags, 0.99):.1f} ms, max {percentile(lags, 1):.0f} ms;"
        f" peak memory so far {peak:.0f} MB"
    )


def _count_previous_pages(tx: Transaction) -> int:
    return tx.db.value("SELECT count(*) FROM previous_pages")


class Bench:
    def __init__(self, folder: Path, postgres: PostgresServer | None, urls: int) -> None:
        self._folder = folder
        self._postgres = postgres
        self._urls = urls
        self._databases: dict[Path, str | None] = {}
        self._origin_port = free_port()

    def _control(self, data: Path) -> Control:
        if data not in self._databases:
            self._databases[data] = self._postgres and self._postgres.new_database()
        return Control(
            SYSTEM_CLOCK,
            origin=f"http://127.0.0.1:{self._origin_port}",
            site=SITE,
            routes=ROUTES,
            data=data,
            store={"url": self._databases[data]},
        )

    @asynccontextmanager
    async def _churned(self, urls: int) -> AsyncIterator[Control]:
        data = self._folder / f"churned-{urls}"
        is_built = data in self._databases or (data.exists() and not self._postgres)
        control = self._control(data)
        if not is_built:  # in another process, whose memory is not the control plane's
            async with control:  # or its first start would sort every row by route again
                await reroute_if_needed(control.plane.store, control.settings.current)
            start = time.perf_counter()
            async with peer("churn", json.dumps(control.tree, default=str), urls):
                report(f"built a table of {urls:,} URLs in {time.perf_counter() - start:.0f} s")
        async with control:
            yield control

    async def sitemap(self) -> None:
        entries = self._urls * 83 // 100
        with tempfile.TemporaryDirectory(dir=self._folder) as data:
            async with (
                peer("origin", self._origin_port, entries),
                self._control(Path(data)) as control,
            ):
                with watching_the_loop():
                    start = time.perf_counter()
                    walk = await control.admin("AddSitemap", url="/sitemap.xml")
                    elapsed = time.perf_counter() - start
                    assert walk.added == entries, walk
                    report(f"sitemap: {walk.added:,} entries in {elapsed:.1f} s")
                await self._time_status(control, "all unrendered")

    async def claims(self) -> None:
        """Small and large in turns, so that the machine's noise falls on both."""
        async with AsyncExitStack() as stack:
            sizes = (self._urls // 10, self._urls)
            controls = {n: await stack.enter_async_context(self._churned(n)) for n in sizes}
            times: dict[int, list[float]] = {n: [] for n in sizes}
            for _ in range(self._urls // (500 if self._postgres else 150)):
                slots = random.randint(1, 4)
                for urls, control in controls.items():
                    start = time.perf_counter()
                    claimed = await control.plane.store.write(claims.claim, FreeSlots(slots))
                    times[urls].append(time.perf_counter() - start)
                    assert len(claimed.grants) == slots
                    await self._deliver(control.plane, claimed.grants)
            for urls, samples in times.items():
                median, p99 = percentile(samples, 0.5), percentile(samples, 0.99)
                report(f"claim at {urls:,} URLs: median {median:.2f} ms, p99 {p99:.2f} ms")
            small, large = (percentile(times[n], 0.99) for n in sizes)
            report(f"  p99 ratio {large / small:.2f}, from {len(samples):,} claims on each")
            await self._time_status(controls[self._urls], "churned")

    async def results(self) -> None:
        async with self._churned(self._urls) as control:
            for pages in ("unchanged", "new", "heavy"):
                for way, measure in (
                    ("claimed and committed", self._rate_of_commits),
                    ("over one gRPC stream", self._rate_over_a_stream),
                ):
                    before = await control.plane.store.read(_count_previous_pages)
                    with watching_the_loop():
                        rate = await measure(control.plane, pages)
                        report(f"results, {pages} pages, {way}: {rate:,.0f} a second")
                    replaced = await control.plane.store.read(_count_previous_pages) - before
                    assert (replaced > 0) == (pages != "unchanged"), replaced
            await self._time_status(control, "after those results")

    async def _rate_of_commits(self, plane: ControlPlane, pages: str) -> float:
        """The dispatcher's work without the transport, in the batches that it uses under load."""
        start, done = time.perf_counter(), 0
        while done < self._sample_size(pages):
            claimed = await plane.store.write(claims.claim, FreeSlots(RESULTS_PER_COMMIT))
            assert claimed.grants, "nothing is due any more"
            await self._deliver(plane, claimed.grants, pages)
            done += len(claimed.grants)
        return done / (time.perf_counter() - start)

    async def _rate_over_a_stream(self, plane: ControlPlane, pages: str) -> float:
        counts = plane.meters.values(RESULTS)
        async with peer(pages, plane.address.port, TOKEN):
            before, start = sum(counts.values()), time.perf_counter()
            await eventually(
                lambda: sum(counts.values()) - before >= self._sample_size(pages), timeout=120
            )
            rate = (sum(counts.values()) - before) / (time.perf_counter() - start)
        assert {outcome for _, outcome in counts} == {Outcome.RENDERED}, counts
        return rate

    def _sample_size(self, pages: str) -> int:
        return self._urls // (1000 if pages == "heavy" else 100)

    async def _deliver(
        self, plane: ControlPlane, grants: list[Grant], pages: str = "unchanged"
    ) -> None:
        deliveries = [
            Delivery(g, result_for(g, **{d: seen_at(g.key, d, pages) for d in g.devices}))
            for g in grants
        ]
        recorded = await plane.store.write(plane.recorder.record, deliveries)
        assert all(it.outcome is Outcome.RENDERED for it in recorded), recorded

    async def _time_status(self, control: Control, table: str) -> None:
        samples = []
        for _ in range(9):
            start = time.perf_counter()
            total = (await control.status()).total
            samples.append(time.perf_counter() - start)
        median, worst = percentile(samples, 0.5), percentile(samples, 1)
        report(f"status, {total:,} URLs, {table}: median {median:.0f} ms, worst {worst:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--urls", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL and use it")
    parser.add_argument(
        "--keep", type=Path, help="keep the churned SQLite stores here, and reuse them"
    )
    options = parser.parse_args()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    configure_logs("control")
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        postgres = stack.enter_context(PostgresServer(durable=True)) if options.postgres else None
        bench = Bench(folder, postgres, options.urls)
        for part in options.parts or PARTS:
            uvloop.run(getattr(bench, part)())


if __name__ == "__main__":
    main()
