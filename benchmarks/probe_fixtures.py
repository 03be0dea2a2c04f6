"""The probe benchmark's shop: what its API answers, and a store in which all of it is rendered."""

import asyncio
import itertools
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson
from control.probe.learning import request_id

from control.db import passes, targets
from control.db.transaction import Transaction
from control.maintenance import rerouting
from control.model.admission import new_target
from control.model.cadence import DEFAULT_CADENCE, spread
from prerender_core.clock import SYSTEM_CLOCK
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import Observations, ObservedRequest, ProductOffer
from tests.kit.control import SITE, Control
from tests.kit.renderer import page

# A control plane renders this many products. The rest are copies, at URLs of their own.
ORIGINALS = 300

_request_ids = itertools.count(1)


def tree_of(folder: Path, **probe: object) -> dict[str, Any]:
    return {"origin": "http://127.0.0.1:1", "site": SITE, "data": folder, "probe": probe}


def key_of(n: int) -> str:
    return f"{SITE}/products/{n}"


def api_of(n: int) -> str:
    return f"{SITE}/api/products/{n}"


def number_in(url: str) -> int:
    return int(url.rpartition("/")[2])


def price_of(n: int, changed_tenths: int) -> str:
    return f"{20 + n % ORIGINALS}.{49 if n * 7 % 10 < changed_tenths else 99}"


def answer_for(n: int, changed_tenths: int = 0) -> bytes:
    return _template(n % ORIGINALS, changed_tenths) % next(_request_ids)


@cache
def _template(n: int, changed_tenths: int) -> bytes:
    """Made once, because the origin's work runs in the process that is being timed."""
    product = {"id": n, "name": f"Product {n}", "price": price_of(n, changed_tenths)}
    details = {"currency": "USD", "in_stock": True, "description": "Plain and hard-wearing."}
    return orjson.dumps(product | details | {"request_id": "%d"})


def rendered(n: int, *requests: ObservedRequest) -> Any:
    """What a browser makes of product `n`, having made those requests."""
    observations = Observations(requests=requests) if requests else None
    offers = [ProductOffer(price=price_of(n, 0))]
    return page(f"<h1>Product {n}</h1>", observations=observations, offers=offers)


def observed(url: str, response: bytes, **fields: Any) -> ObservedRequest:
    return ObservedRequest(method="GET", url=url, status=200, response=response, **fields)


def list_products(tx: Transaction, count: int) -> None:
    locations = (tx.settings.served.locate(key_of(n)) for n in range(count))
    targets.add(tx, [new_target(at, tx.now, listed=True) for at in locations], "benchmark")


def fill(folder: Path, urls: int) -> None:
    """A store in which every URL is rendered on two devices, with a pass in line."""
    asyncio.run(_render_originals(folder, min(urls, ORIGINALS)))
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000")
        _copy_originals(db, urls)
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")


async def _render_originals(folder: Path, count: int) -> None:
    async with Control(SYSTEM_CLOCK, **tree_of(folder, enabled=False)) as control:
        store = control.plane.store
        await store.write(list_products, count)
        await rerouting.reroute_if_needed(store, control.settings.current)
        while grants := await control.claim():
            numbers = {grant: number_in(grant.key) for grant in grants}
            await control.deliver_all(
                {g: rendered(n, observed(api_of(n), answer_for(n))) for g, n in numbers.items()}
            )
        await store.write(passes.request, passes.OPERATOR)


def _copy_originals(db: sqlite3.Connection, urls: int) -> None:
    def request_of(n: int) -> int:
        return request_id("GET", api_of(n), b"")

    def baseline_of(n: int, original: bytes) -> bytes:
        baseline = Baseline.FromString(original)
        watch = baseline.watches[0]
        watch.id, watch.url = request_of(n), api_of(n)
        return baseline.SerializeToString()

    db.create_function("key_of", 1, key_of)
    db.create_function("path_of", 1, lambda n: crc32(key_of(n).encode()))
    db.create_function("wait_of", 1, lambda n: spread(key_of(n), DEFAULT_CADENCE))
    db.create_function("request_of", 1, request_of)
    db.create_function("baseline_of", 2, baseline_of)
    own_values = {
        "targets": {"key": "key_of(n)", "due_at": "rendered_at + wait_of(n)"},
        "pages": {},
        "histories": {},
        "baselines": {"data": "baseline_of(n, data)"},
        "watched_requests": {"request": "request_of(n)", "path": "path_of(n)"},
    }
    for table, own in own_values.items():
        owner = "id" if table == "targets" else "target_id"
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        values = ", ".join((own | {owner: "n + 1"}).get(column, column) for column in columns)
        db.execute(
            f"WITH RECURSIVE copies (n) AS (SELECT {ORIGINALS} WHERE {ORIGINALS} < {urls}"
            f" UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {urls})"
            f" INSERT INTO {table} SELECT {values}"
            f" FROM copies CROSS JOIN {table} ON {owner} = n % {ORIGINALS} + 1"
        )
