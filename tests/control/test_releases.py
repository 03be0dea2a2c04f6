"""What a release stored opens whole in every later one."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from prerender_core.freshness import Freshness
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import sqlite_file
from prerender_core.store.migrations import upgrade_store
from tests.kit.storefront import PROBE, Storefront

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.sql"))


@pytest.fixture
def store_settings(tmp_path):
    return {"data": tmp_path}


@pytest.fixture(params=RELEASES, ids=lambda dump: dump.stem)
def released(request, tmp_path):
    """Four listed products, of which the last has changed; a dead URL; and an override."""
    settings = check_settings({"data": tmp_path})
    with closing(sqlite3.connect(sqlite_file(settings))) as db:
        db.executescript(request.param.read_text())
    return settings


def schema_of(settings):
    upgrade_store(settings)
    with closing(sqlite3.connect(sqlite_file(settings))) as db:
        # Alembic writes a table's constraints in no fixed order.
        found = db.execute("SELECT name, coalesce(sql, '') FROM sqlite_master")
        return {name: sorted(sql.replace(",", " ").split()) for name, sql in found}


def test_it_is_upgraded_to_the_schema_of_a_new_store(released, tmp_path):
    (tmp_path / "new").mkdir()
    assert schema_of(released) == schema_of(check_settings({"data": tmp_path / "new"}))


async def test_its_pages_schedule_and_baselines_still_hold(released, start_control, origin):
    shop = Storefront(origin)
    shop.api = {
        f"/api/p/{n}": {"name": f"Product {n}", "price": f"{1000 + n}.50"} for n in range(4)
    }
    shop.change(2, 3)
    shop.control = control = await start_control(probe=PROBE)

    assert await control.states() == {"fresh": 3, "due": 1, "suppressed": 1}
    assert await shop.worths() == {Freshness.FRESH: 3, Freshness.CHANGED: 1}
    assert b"Product 0" in gzip.decompress((await control.read("/p/0")).page.gzip)
    assert control.settings.current.serve.miss_wait == 2
    report = await shop.probe()
    assert (report.unchanged, report.triggered, report.errors) == (3, 1, 0)
    assert await shop.worth(2) is Freshness.CHANGED
