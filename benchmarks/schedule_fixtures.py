"""What the schedule benchmark works on: a churned table, and a second process to talk to."""

import asyncio
import hashlib
import os
import random
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import uvloop

from control.results import pages
from control.schedule import filing, targets
from control.schedule.target import Cause, Target
from control.store import Store, Transaction
from prerender_core.freshness import Standing
from prerender_core.settings.values import DAY, Address
from protos.render_pb2 import DeviceResult, Facts, ProductOffer, Snapshot
from tests.kit.control import SITE
from tests.kit.origin import ScriptedOrigin
from tests.kit.renderer import ScriptedRenderer
from tests.kit.sitemaps import entry, index, urlset

ROUTES = [
    {"name": "products", "prefix": "/products/", "interval": "24h"},
    {"name": "categories", "prefix": "/categories/", "interval": "6h"},
    {"name": "archive", "prefix": "/news/", "interval": "7d"},
]
SECTIONS = ("products",) * 7 + ("categories", "news", "help")
FACTS = Facts(title="Linen shirt", h1="Linen shirt", words=900, offers=[ProductOffer(price="49")])
# A 35 KB page compresses to about this.
BODY = os.urandom(7000)
FILE_ENTRIES = 50_000


def path_of(n: int) -> str:
    """Scattered, so that neither sitemap order nor id order is key order."""
    return f"/{SECTIONS[n % 10]}/{n * 2654435761 % 2**32:x}-washed-linen-shirt"


def digest_of(key: str, device: str) -> str:
    return hashlib.sha256(f"{key} {device}".encode()).hexdigest()[:32]


def seen_at(key: str, device: str, *, new: bool = False) -> DeviceResult:
    digest = os.urandom(16).hex() if new else digest_of(key, device)
    return DeviceResult(snapshot=Snapshot(gzip=BODY, digest=digest, size=35_000, facts=FACTS))


async def churn(store: Store, urls: int) -> None:
    """Add the rows, then move each to another lane and due time, in random order."""
    for start in range(0, urls, 5000):
        await store.write(_add, range(start, min(urls, start + 5000)))
    ids = random.Random(1).sample(range(1, urls + 1), urls)
    for start in range(0, urls, 5000):
        await store.write(_age, ids[start : start + 5000])


def _add(tx: Transaction, numbers: range) -> None:
    located = (tx.settings.served.locate(SITE + path_of(n)) for n in numbers)
    targets.add(tx, [filing.new_target(location, tx.now) for location in located], "benchmark")


def _age(tx: Transaction, ids: list[int]) -> None:
    chance = random.Random(ids[0]).random
    edits = [(row, _aged(row, tx.now, chance(), chance())) for row in targets.lock(tx, ids)]
    targets.save(tx, edits, "benchmark")
    facts = FACTS.SerializeToString()
    stored = [
        pages.StoredPage(
            row.id, device, digest_of(row.key, device), 35_000, "", 1, 1, row.due_at, 0, 1, facts
        )
        for _, row in edits
        if row.standing is Standing.ACTIVE
        for device in tx.settings.devices.default
    ]
    # Stubs: the indexes get their real depth without 14 GB of bodies.
    tx.db.run_many("INSERT INTO bodies VALUES (:digest, '')", [p._asdict() for p in stored])
    pages.put(tx, stored)


def _aged(row: Target, now: float, kind: float, phase: float) -> Target:
    """Three in ten are due; of all, 5% are changed, 3% retrying and 2% suppressed."""
    due_at = now + (phase - 0.3) * row.cadence
    row = row._replace(listed=row.id % 20 > 0, due_at=due_at, last_visit_at=now)
    if kind < 0.02:
        row = row._replace(
            standing=Standing.SUPPRESSED, cause=Cause.ORIGIN, due_at=now + 7 * DAY * phase
        )
        return filing.without_pages(row, now)
    row = row._replace(
        rendered_at=now - DAY, fresh_until=due_at, verified_at=1, unserved_since=None
    )
    if kind < 0.05:
        return row._replace(strikes=2)
    return filing.mark_changed(row, now - phase * 3600) if kind < 0.10 else row


@asynccontextmanager
async def peer(*arguments: object) -> AsyncIterator[None]:
    """This module as a process, from when it is ready until its input is closed."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", __name__, *map(str, arguments)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parents[1],
    )
    try:
        assert await process.stdout.readline()
        yield
    finally:
        await process.communicate(b"")


def _origin(port: int, entries: int) -> ScriptedOrigin:
    origin = ScriptedOrigin()
    origin.port = port
    files = {f"/sitemap-{start}.xml": start for start in range(0, entries, FILE_ENTRIES)}
    origin.serve("/sitemap.xml", index(*files))
    for name, start in files.items():
        numbers = range(start, min(entries, start + FILE_ENTRIES))
        urls = (entry(path_of(n), 1_700_000_000.0 + n * 7, "daily") for n in numbers)
        origin.serve(name, urlset(*urls).encode())
    return origin


async def _be_peer(role: str, port: str, argument: str) -> None:
    if role == "origin":
        running = _origin(int(port), int(argument))
    else:
        running = ScriptedRenderer(
            Address("127.0.0.1", int(port)),
            argument,
            slots=256,
            script=lambda job, device: seen_at(job.url, device, new=role == "new"),
        )
    async with running:
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(_be_peer(*sys.argv[1:]))
