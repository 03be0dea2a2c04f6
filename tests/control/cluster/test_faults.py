"""What one control plane, or the database, can do to another."""

import asyncio
import threading
import time
from unittest.mock import patch

import psycopg
import pytest

from control.db import history, pages
from control.invalidation.purging import purge_url
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.settings.values import DAY
from prerender_core.store.postgres import APPLICATION
from tests.kit.cluster import killed
from tests.kit.control import Control
from tests.kit.renderer import page
from tests.kit.services import PostgresServer
from tests.kit.waiting import eventually

SOON = {"failover_after": "1s"}


def purge(control, path):
    location = control.settings.current.served.locate_claimed(path)
    return control.plane.store.write(purge_url, location)


async def overlapping(sql, first, second):
    """The first write does not commit until the second has ended, or is waiting for it."""
    is_open, may_commit = threading.Event(), threading.Event()

    def linger(tx):
        if tx.events:
            is_open.set()
            may_commit.wait(60)

    with patch.object(history, "note_events", linger):  # the last step before a commit
        both = [asyncio.create_task(first)]
        await eventually(is_open.is_set)
    both.append(asyncio.create_task(second))
    blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    await eventually(lambda: both[1].done() or sql(blocked).fetchone())
    may_commit.set()
    await asyncio.gather(*both)


async def test_time_comes_from_the_database(store_settings, origin, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() - DAY)
    async with Control(SYSTEM_CLOCK, origin=origin.url, **store_settings) as control:
        before = true_time()
        now = await control.plane.store.write(lambda tx: tx.now)
        assert before - 0.5 < now < true_time() + 0.5


async def test_a_plane_that_freezes_between_statements_loses_its_locks(start_control):
    a, b = await start_control(control=SOON), await start_control()
    await b.visit("/p")
    has_locked, thaw = threading.Event(), threading.Event()

    def freeze(tx):
        tx.db.row("SELECT 1 FROM dispatch FOR UPDATE")
        has_locked.set()
        thaw.wait(60)
        tx.db.row("SELECT 1")

    stuck = asyncio.create_task(a.plane.store.write(freeze))
    await eventually(has_locked.is_set)
    assert len(await b.claim()) == 1
    thaw.set()
    with pytest.raises(Exception, match="idle-in-transaction"):
        await stuck
    await a.admin("Pause")


async def test_a_plane_that_freezes_within_a_batch_loses_its_locks(start_control, store_settings):
    b = await start_control(control=SOON)
    await b.visit("/p")
    with psycopg.connect(store_settings["store"]["url"], application_name=APPLICATION) as stuck:
        stuck.execute("SELECT 1 FROM dispatch FOR UPDATE")
        stuck.pgconn.enter_pipeline_mode()
        stuck.pgconn.send_query_params(b"SELECT 1", None)
        stuck.pgconn.flush()
        assert len(await b.claim()) == 1
        stuck.close()


@pytest.mark.parametrize("dropped_first", [True, False])
async def test_a_body_is_kept_when_one_plane_drops_it_as_another_uses_it(a, b, sql, dropped_first):
    same = page("the same content")
    await a.render("/old", same)
    await b.visit("/new")
    [grant] = await b.claim()
    if dropped_first:
        await overlapping(sql, purge(a, "/old"), b.deliver(grant, same))
    else:
        await overlapping(sql, b.deliver(grant, same), purge(a, "/old"))
    assert (await b.read("/new")).page.gzip == same.snapshot.gzip
    assert not await a.plane.store.read(pages.load, [(await a.row("/old")).id])


async def test_a_body_goes_when_two_planes_drop_its_last_two_uses_at_once(a, b, sql):
    for path in ("/1", "/2"):
        await a.render(path, page("the same content"))
    await overlapping(sql, purge(a, "/1"), purge(b, "/2"))
    assert sql("SELECT digest FROM bodies").fetchall() == []


async def test_a_plane_outlives_a_crash_of_the_database(clock, origin, tmp_path):
    with PostgresServer() as server:
        tree = {"origin": origin.url, "data": tmp_path, "store": {"url": server.url()}}
        async with Control(clock, **tree) as control:
            await control.visit("/p")
            async with killed(server):
                with pytest.raises(Exception, match="the store is not answering"):
                    await control.status()
            for _ in range(5):  # on every thread's connection
                assert (await control.status()).total == 1
            assert (await control.render("/p", page())).outcome == "rendered"
