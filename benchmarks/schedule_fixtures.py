"""What the schedule benchmark works on: a churned table, and a second process to talk to."""

import asyncio
import json
import os
import random
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from itertools import batched
from pathlib import Path
from zlib import crc32

import uvloop

from benchmarks.probe_pages import ProductPage
from control.db import lanes, targets
from control.db.transaction import Transaction
from control.model import transitions
from control.model.admission import new_target
from control.model.target import Cause, Target
from prerender_core.freshness import Standing
from prerender_core.settings.loading import check_settings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import DAY, Address
from prerender_core.store.connection import Connection, connect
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


_NUMBER_IN_KEY = "substr(key, length(key) - 26, 8)"
_ADD_PAGES = f"""
    INSERT INTO pages (target_id, device, digest, size, headers, modified_at, rendered_at,
                       fresh_until, generation, verified_at, facts)
    SELECT id, :device, {_NUMBER_IN_KEY} || {_NUMBER_IN_KEY} || {_NUMBER_IN_KEY} || :device,
           35000, '', 1, 1, due_at, 0, 1, :facts
    FROM targets WHERE standing = 'active' ORDER BY id
"""
_MOVE_A_THIRD = """
    UPDATE targets SET due_at = due_at + cadence / 100, fresh_until = fresh_until + cadence / 100
    WHERE id % 3 = 0 AND changed_at IS NULL
"""
_SQLITE_INDEXES = """
    SELECT name, sql FROM sqlite_schema WHERE tbl_name = :table AND sql LIKE 'CREATE INDEX%'
"""
_POSTGRES_INDEXES = """
    SELECT indexname, indexdef FROM pg_indexes
    WHERE tablename = :table AND indexdef LIKE 'CREATE INDEX%'
"""


def path_of(n: int) -> str:
    """Scattered, so that neither sitemap order nor id order is key order."""
    return f"/{SECTIONS[n % 10]}/{n * 2654435761 % 2**32:08x}-washed-linen-shirt"


def digest_of(key: str, device: str) -> str:
    """As in _ADD_PAGES."""
    return key[-27:-19] * 3 + device


def seen_at(key: str, device: str, pages: str = "unchanged") -> DeviceResult:
    """Return a result whose pages are "heavy", or are light and either "new" or "unchanged"."""
    digest = digest_of(key, device) if pages == "unchanged" else os.urandom(16).hex()
    if pages != "heavy":
        return DeviceResult(snapshot=Snapshot(gzip=BODY, digest=digest, size=35_000, facts=FACTS))
    seen = DeviceResult()
    seen.CopyFrom(_heavy_result(device))
    number = crc32(key.encode())
    seen.snapshot.digest, seen.snapshot.markdown.digest = digest, digest_of(key, ".md")
    seen.snapshot.facts.CopyFrom(FACTS)
    for made in seen.observations.record.inputs[:-1]:
        made.id ^= number
    return seen


@cache
def _heavy_result(device: str) -> DeviceResult:
    return ProductPage("heavy", 0).rendered(device)


def churn(settings: Settings, urls: int) -> None:
    """Rows enter their lanes in random order, and then a third of them move again."""
    db, chance = connect(settings, patience=600), random.Random(1).random
    if settings.store.url:
        db.run("SET synchronous_commit = off")
        db.run("SET idle_in_transaction_session_timeout = 0")
    else:
        for pragma in ("cache_size = -2000000", "synchronous = OFF", "temp_store = MEMORY"):
            db.run(f"PRAGMA {pragma}")
    now = time.time()
    with db.transaction(writes=True), _indexed_afterwards(db, settings, "pages"):
        for numbers in batched(range(urls), 10_000):
            tx = Transaction(db, now, settings)
            new = (
                new_target(settings.served.locate(SITE + path_of(n)), now, listed=n % 20 > 0)
                for n in numbers
            )
            targets.add(tx, [_aged(row, now, chance(), chance()) for row in new], "benchmark")
        db.run(_MOVE_A_THIRD)
        if settings.store.url:
            lanes.fold_totals(tx)
            db.run("SET LOCAL session_replication_role = replica")  # no foreign key checks
        for device in settings.devices.default:
            db.run(_ADD_PAGES, device=device, facts=FACTS.SerializeToString())
        # Stubs: the indexes get their real depth without 14 GB of bodies.
        db.run("INSERT INTO bodies SELECT digest, :stub FROM pages ORDER BY digest", stub=b"")
    if settings.store.url:  # as autovacuum would have, over the days that this stands for
        db.run("VACUUM ANALYZE")
        db.run("CHECKPOINT")
    db.close()


@contextmanager
def _indexed_afterwards(db: Connection, settings: Settings, table: str) -> Iterator[None]:
    indexes = db.rows(_POSTGRES_INDEXES if settings.store.url else _SQLITE_INDEXES, table=table)
    for name, _ in indexes:
        db.run(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        db.run(definition)


def _aged(row: Target, now: float, kind: float, phase: float) -> Target:
    """Three in ten are due; of all, 5% are changed, 3% retrying and 2% suppressed."""
    due_at = now + (phase - 0.3) * row.cadence
    row = row._replace(due_at=due_at, last_visit_at=now)
    if kind < 0.02:
        row = row._replace(
            standing=Standing.SUPPRESSED, cause=Cause.ORIGIN, due_at=now + 7 * DAY * phase
        )
        return transitions.without_pages(row, now)
    row = row._replace(
        rendered_at=now - DAY, fresh_until=due_at, verified_at=1, unserved_since=None
    )
    if kind < 0.05:
        return row._replace(strikes=2)
    return transitions.mark_changed(row, now - phase * 3600) if kind < 0.10 else row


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
            script=lambda job, device: seen_at(job.url, device, role),
        )
    async with running:
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    if sys.argv[1] == "churn":
        churn(check_settings(json.loads(sys.argv[2])), int(sys.argv[3]))
        print("done", flush=True)
    else:
        uvloop.run(_be_peer(*sys.argv[1:]))
