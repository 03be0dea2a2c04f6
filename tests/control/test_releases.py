"""What a release stored opens whole in every later one.

Each file in releases/ was written by the release that it names, at the fake clock's start. The
page stores hold four listed products, of which the last has changed; a dead URL; and an override.
The negative stores hold three dead URLs. Redis's file is the commands that restore its keys, with
one character for each byte.
"""

import asyncio
import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import redis

from prerender_core.freshness import Freshness
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import sqlite_file
from prerender_core.store.migrations import upgrade_store
from tests.kit.proxy import GOOGLEBOT_PHONE, Proxy
from tests.kit.services import RedisServer
from tests.kit.storefront import PROBE, Storefront, sqlite_only
from tests.kit.waiting import eventually

FOLDER = Path(__file__).with_name("releases")
RELEASES = sorted(dump.name.removesuffix(".sqlite.sql") for dump in FOLDER.glob("*.sqlite.sql"))
POSTGRES_SCHEMA = """
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
"""

pytestmark = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture
def database(postgres):
    """An empty database, for a dump to fill."""
    with postgres.database() as url:
        yield url


@pytest.fixture
def released(release, store_settings):
    settings = check_settings(store_settings)
    if url := store_settings["store"]["url"]:
        with psycopg.connect(url) as db:
            db.execute((FOLDER / f"{release}.postgresql.sql").read_text())
    else:
        restore_sqlite(f"{release}.sqlite.sql", sqlite_file(settings))
    return settings


@pytest.fixture(params=["file", "redis"])
def released_negative(request, release, tmp_path):
    """The settings under which a proxy reads the release's negative entries."""
    if request.param == "file":
        restore_sqlite(f"{release}.negative.sql", tmp_path / "negative.sqlite")
        yield {"negative": {"timeout": "10s"}}
        return
    with RedisServer() as server, redis.Redis.from_url(server.url) as client:
        for command in json.loads((FOLDER / f"{release}.redis.json").read_text()):
            client.execute_command(*(str(word).encode("latin-1") for word in command))
        yield {"negative": {"timeout": "10s", "replicate": True}, "redis": {"url": server.url}}


def restore_sqlite(dump, file):
    with closing(sqlite3.connect(file)) as db:
        db.executescript((FOLDER / dump).read_text())


def schema_of(settings):
    upgrade_store(settings)
    if settings.store.url:
        with psycopg.connect(settings.store.url.get_secret_value()) as db:
            return set(db.execute(POSTGRES_SCHEMA))
    with closing(sqlite3.connect(sqlite_file(settings))) as db:
        # Alembic writes a table's constraints in no fixed order.
        found = db.execute("SELECT name, coalesce(sql, '') FROM sqlite_master")
        return {name: sorted(sql.replace(",", " ").split()) for name, sql in found}


def test_it_is_upgraded_to_the_schema_of_a_new_store(released, migrated, tmp_path):
    (tmp_path / "new").mkdir()
    new = {"data": tmp_path / "new", "store": {"url": released.store.url and migrated}}
    assert schema_of(released) == schema_of(check_settings(new))


@pytest.mark.parametrize("store_settings", ["postgresql"], indirect=True)
async def test_proxies_can_read_while_its_baselines_are_being_copied(released):
    url = released.store.url.get_secret_value()
    with psycopg.connect(url) as obstacle, psycopg.connect(url, autocommit=True) as proxy:
        obstacle.execute("LOCK canary_readings")  # the upgrade comes to this after the baselines
        upgrade = asyncio.create_task(asyncio.to_thread(upgrade_store, released))
        await eventually(lambda: proxy.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        proxy.execute("SET lock_timeout = '1s'")
        assert proxy.execute("SELECT FROM targets JOIN pages ON target_id = id").rowcount
    await upgrade


async def test_its_pages_schedule_and_baselines_still_hold(released, start_control, origin, clock):
    shop = Storefront(origin)
    shop.api = {
        f"/api/p/{n}": {"name": f"Product {n}", "price": f"{1000 + n}.50"} for n in range(4)
    }
    shop.change(3)
    shop.control = control = await start_control(probe=PROBE)

    assert await control.states() == {"fresh": 3, "due": 1, "suppressed": 1}
    assert await shop.worths() == {Freshness.FRESH: 3, Freshness.CHANGED: 1}
    assert b"Product 0" in gzip.decompress((await control.read("/p/0")).page.gzip)
    assert control.settings.current.serve.miss_wait == 2
    [sitemap] = (await control.admin("ListSitemaps")).sitemaps
    assert (sitemap.url, sitemap.urls) == ("https://shop.example/sitemap.xml", 4)
    history = await control.admin("GetUrlHistory", url="/p/3")
    assert {"rendered", "change_found"} <= {each.event for each in history.events}
    async with Proxy(clock, control.tree) as proxy:
        reply = await proxy.crawl("/p/1")
        assert (reply.cache_status, "1001.50" in reply.text) == ("hit", True)

    shop.change(2)
    report = await shop.probe()
    assert (report.unknown, report.triggered, report.errors) == (3, 1, 0)
    assert await shop.worth(2) is Freshness.CHANGED
    assert (await control.status()).coverage == {"full": 0, "by_render": 4, "none": 1}

    clock.advance(1)
    assert sorted(await shop.render_due()) == ["/p/0", "/p/1", "/p/2", "/p/3"]
    assert (await control.status()).coverage["full"] == 4
    assert await shop.worths() == {Freshness.FRESH: 4}


@sqlite_only
async def test_its_remembered_404s_are_still_answered(
    released_negative, start_control, origin, clock
):
    origin.serve("*")
    control = await start_control(serve={"miss_wait": "0s"}, **released_negative)
    async with Proxy(clock, control.tree) as proxy:
        replies = [await proxy.crawl(path) for path in ("/dead", "/withdrawn", "/desktop-only")]
        assert {reply.cache_status for reply in replies} == {"hit; detail=negative"}
        assert [(reply.status, reply.text) for reply in replies] == [
            (404, "<h1>Not found</h1>"),
            (410, "<h1>Plus en vente, désolé</h1>"),
            (404, "<h1>Not on desktops</h1>"),
        ]
        assert replies[1].headers["X-Robots-Tag"] == "noindex"
        assert (await proxy.crawl("/desktop-only", agent=GOOGLEBOT_PHONE)).status == 200
        await proxy.ask("/dead")
        assert (await proxy.crawl("/dead")).status == 200
