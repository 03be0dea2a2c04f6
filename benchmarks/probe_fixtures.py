"""Stores for the probe benchmark, in which every product is rendered."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any
from zlib import crc32

from benchmarks.probe_pages import ProductPage, findings_for
from control.db import baselines, passes, targets
from control.db.transaction import Transaction
from control.maintenance import rerouting
from control.model.admission import new_target
from control.model.cadence import DEFAULT_CADENCE, spread
from control.model.jobs import Grant
from control.probe.experiments import record_findings
from control.results.recorder import Delivery
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.inputs.requests import request_id, request_of
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import Result
from tests.kit.control import SITE, Control

# A control plane renders this many products. The rest are copies, at URLs of their own.
ORIGINALS = {"light": 300, "heavy": 30}


def tree_of(folder: Path, **probe: object) -> dict[str, Any]:
    return {"origin": "http://127.0.0.1:1", "site": SITE, "data": folder, "probe": probe}


def page_at(weight: str, url: str) -> ProductPage:
    number = url.rpartition("/")[2]
    return ProductPage(weight, int(number) if number.isdecimal() else 0, ORIGINALS[weight])


def delivery_for(weight: str, grant: Grant, *, is_changed: bool = False) -> Delivery:
    page = page_at(weight, grant.key)
    devices = [page.rendered(device, is_changed=is_changed) for device in grant.devices]
    return Delivery(grant, Result(token=grant.token, devices=devices))


def list_products(tx: Transaction, count: int) -> None:
    locations = (tx.settings.served.locate(f"{SITE}/products/{n}") for n in range(count))
    targets.add(tx, [new_target(at, tx.now, listed=True) for at in locations], "benchmark")


@asynccontextmanager
async def listed_shop(folder: Path, urls: int, **probe: object) -> AsyncIterator[Control]:
    async with Control(SYSTEM_CLOCK, **tree_of(folder, **probe)) as control:
        await control.plane.store.write(list_products, urls)
        await rerouting.reroute_if_needed(control.plane.store, control.settings.current)
        yield control


async def commit(control: Control, deliveries: list[Delivery]) -> None:
    """Commit some results, and the findings of any experiment that they lead to."""
    store = control.plane.store
    recorded = await store.write(control.plane.recorder.record, deliveries)
    for each, delivery in zip(recorded, deliveries, strict=True):
        if each.experiment:
            found = findings_for(each.experiment.template, list(delivery.result.devices))
            await store.write(record_findings, found)


def fill(folder: Path, weight: str, urls: int) -> None:
    """Make a store in which every URL is rendered on two devices, with a pass in line."""
    asyncio.run(_render_originals(folder, weight, min(urls, ORIGINALS[weight])))
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000")
        _copy_originals(db, weight, urls)
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")


async def _render_originals(folder: Path, weight: str, count: int) -> None:
    async with listed_shop(folder, count, enabled=False) as control:
        while grants := await control.claim():
            await commit(control, [delivery_for(weight, grant) for grant in grants])
        await control.plane.store.write(passes.request, passes.OPERATOR)


def _copy_originals(db: sqlite3.Connection, weight: str, urls: int) -> None:
    originals = ORIGINALS[weight]
    requests: list[tuple[int, int, int]] = []

    def key_of(n: int) -> str:
        return f"{SITE}/products/{n}"

    def baseline_of(n: int, original: bytes) -> bytes:
        baseline, page = Baseline.FromString(original), ProductPage(weight, n)
        for made, url in zip(baseline.inputs, (page.key, *page.requests), strict=True):
            made.url = url
            made.id = request_id(request_of(made), ())
        path = crc32(page.key.encode())
        requests.extend((n + 1, request, path) for request in baselines.requests_in(baseline))
        return baseline.SerializeToString()

    db.create_function("key_of", 1, key_of)
    db.create_function("wait_of", 1, lambda n: spread(key_of(n), DEFAULT_CADENCE))
    db.create_function("baseline_of", 2, baseline_of)
    own_values = {
        "targets": {"key": "key_of(n)", "due_at": "rendered_at + wait_of(n)"},
        "pages": {},
        "histories": {},
        "baselines": {"data": "baseline_of(n, data)"},
    }
    for table, own in own_values.items():
        owner = "id" if table == "targets" else "target_id"
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        values = ", ".join((own | {owner: "n + 1"}).get(column, column) for column in columns)
        db.execute(
            f"WITH RECURSIVE copies (n) AS (SELECT {originals} WHERE {originals} < {urls}"
            f" UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {urls})"
            f" INSERT INTO {table} SELECT {values}"
            f" FROM copies CROSS JOIN {table} ON {owner} = n % {originals} + 1"
        )
    db.executemany("INSERT INTO watched_requests VALUES (?, ?, ?)", requests)
