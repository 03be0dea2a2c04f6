import asyncio
import time
from contextlib import closing

import psycopg
import pytest

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.freshness import Page, Reading
from prerender_core.settings.loading import check_settings
from prerender_core.store import remote_reader
from prerender_core.store.changes import ChangeFeed
from prerender_core.store.connection import StoreError, connect
from prerender_core.store.hot_pages import ENTRY_BYTES, HotPages
from prerender_core.store.reader import open_page_reader
from tests.kit.cluster import frozen, killed
from tests.kit.control import SITE
from tests.kit.renderer import gone, page
from tests.kit.services import PostgresServer
from tests.kit.waiting import eventually

HOT, COLD = ((f"{SITE}{path}", "desktop", "default") for path in ("/hot", "/cold"))


@pytest.fixture(scope="module")
def server():
    """Not the shared one, since these tests break it."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
async def control(start_control, server):
    control = await start_control(store={"url": server.new_database()})
    for path in ("/hot", "/cold"):
        await control.render(path, page("first"))
    return control


@pytest.fixture
async def reader(control):
    reader = open_page_reader(control.settings.current)

    async def is_hot():
        await reader.read(*HOT, timeout=30)
        return reader.read_now(*HOT)

    await eventually(is_hot)
    yield reader
    await reader.close()


def sql(control):
    return psycopg.connect(control.tree["store"]["url"])


def is_refused(reader, page_id):
    try:
        reader.read_now(*page_id)
    except StoreError:
        return True
    return False


def test_the_least_recently_used_page_makes_room():
    reading = Reading(page=Page(b"x" * 999, "", 0, "", 0, 0, 0, 0, 0))
    hot = HotPages(budget=2 * (ENTRY_BYTES + 1000))
    a, b, c = ((name, "desktop", "default", False) for name in "abc")
    hot.put(a, reading, 1)
    hot.put(b, reading, 2)
    hot.get(a)
    hot.put(c, reading, 3)
    assert [hot.get(it) is not None for it in (a, b, c)] == [True, False, True]
    hot.forget([1, 2])
    hot.put(c, Reading(), 3)
    assert hot.size == 0


CHANGES = {
    "marked": lambda control: control.mark_changed("/hot"),
    "purged": lambda control: control.admin("Purge", url="/hot"),
    "revalidated": lambda control: control.admin("Revalidate", url="/hot"),
    "invalidated": lambda control: control.admin("Invalidate", scope="all"),
    "rendered": lambda control: control.render("/hot", page("second")),
    "gone": lambda control: control.render("/hot", gone()),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_hot_page_is_forgotten_within_a_second_of_any_change(control, reader, change):
    await CHANGES[change](control)
    await asyncio.sleep(1)
    assert reader.read_now(*HOT) is None


async def test_a_change_to_another_page_leaves_it_hot(control, reader):
    await control.mark_changed("/cold")
    await asyncio.sleep(1)
    await eventually(lambda: reader.read_now(*HOT))


async def test_a_change_is_heard_of_though_every_connection_was_cut(control, reader):
    with sql(control) as db:
        db.execute("UPDATE targets SET generation = generation + 1")
        db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
    await asyncio.sleep(1)
    assert reader.read_now(*HOT) is None


async def test_a_slow_commit_is_not_missed_behind_a_later_one(control):
    mark = "UPDATE targets SET generation = generation + 1 WHERE id = %s"
    with closing(ChangeFeed(control.settings.current, SYSTEM_CLOCK)) as feed:
        assert feed.look() is None
        with sql(control) as slow:
            slow.execute(mark, [1])
            with sql(control) as quick:
                quick.execute(mark, [2])
            assert feed.look() == [2]
        assert (feed.look(), feed.look()) == ([1], [])


@pytest.mark.parametrize("fault", [killed, frozen])
async def test_with_the_database_away_only_hot_pages_are_served_and_not_for_long(
    reader, server, fault, monkeypatch
):
    monkeypatch.setattr(remote_reader, "TRUSTED_WHILE_AWAY", 3)
    async with fault(server):
        began = time.monotonic()
        await eventually(lambda: is_refused(reader, COLD))
        await eventually(lambda: is_refused(reader, HOT) or not reader.read_now(*HOT))
        assert time.monotonic() - began > 1.5
        assert is_refused(reader, HOT)
    await eventually(lambda: not is_refused(reader, COLD))
    assert (await reader.read(*COLD, timeout=30)).page


def test_a_frozen_database_gives_the_thread_back(server):
    async def scenario(db):
        async with frozen(server):
            with pytest.raises(StoreError, match="timeout"), db.transaction(writes=True):
                pass

    settings = check_settings({"store": {"url": server.url() + "?connect_timeout=2"}})
    with closing(connect(settings, patience=0.3)) as db:
        asyncio.run(scenario(db))
        with db.transaction(writes=False):
            assert db.value("SELECT 1") == 1
