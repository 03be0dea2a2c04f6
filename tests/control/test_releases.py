"""What a release stored opens whole in every later one.

Each file in releases/ was written by the release that it names, through scripts/record_release.py.
The page stores of 0.1.0 are older than that script. They hold four listed products, of which the
last has changed; a dead URL; and an override.
"""

import asyncio
import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest
import redis

from prerender_core.freshness import Freshness
from prerender_core.settings.loading import check_settings
from prerender_core.settings.values import DAY
from prerender_core.store.connection import connect, sqlite_file
from prerender_core.store.migrations import upgrade_store
from tests.kit import releases
from tests.kit.clock import FakeClock
from tests.kit.live_shop import CHANGED, PATCHED, LiveShop
from tests.kit.proxy import GOOGLEBOT_PHONE, Proxy
from tests.kit.releases import FOLDER
from tests.kit.services import RedisServer
from tests.kit.storefront import PROBE, Storefront, sqlite_only
from tests.kit.waiting import eventually

RELEASES = releases.releases_with(".sqlite.sql")
POSTGRES_SCHEMA = """
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
"""

every_release = pytest.mark.parametrize("release", RELEASES)
first_release = pytest.mark.parametrize("release", RELEASES[:1])
later_releases = pytest.mark.parametrize("release", RELEASES[1:])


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


@every_release
def test_it_is_upgraded_to_the_schema_of_a_new_store(released, migrated, tmp_path):
    (tmp_path / "new").mkdir()
    new = {"data": tmp_path / "new", "store": {"url": released.store.url and migrated}}
    assert schema_of(released) == schema_of(check_settings(new))


@first_release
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


@first_release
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


@pytest.fixture
async def reopened(released, store_settings):
    """The release's shop, a minute after it was recorded and with no renderer."""
    with closing(connect(released)) as db:
        clock = FakeClock(db.value("SELECT max(rendered_at) FROM pages") + 60)
    store = store_settings["store"]
    shop = LiveShop(released.data, clock, renders=False, store=store, **releases.SETTINGS)
    shop.offer("p", [{"price": price} for price in releases.PRICES], releases.SCRIPT)
    for path, values in (releases.RENDERED_AGAIN | releases.PATCHED).items():
        shop.products[path] |= values
    async with shop:
        yield shop


@later_releases
async def test_its_pages_are_served_and_its_records_are_shown(reopened):
    control = reopened.control
    served = [await reopened.crawl(path) for path in reopened.products]
    assert [it.status for it in served] == ["hit", PATCHED, CHANGED, "hit", "hit"]
    assert "26,90" in served[1].html
    assert "26,90" in served[1].markdown
    assert "55,50" in (await reopened.proxy.crawl("/p/5", agent=GOOGLEBOT_PHONE)).text
    assert control.settings.current.serve.stale_for == 2 * DAY
    assert (await control.status()).coverage["full"] == 5
    assert [it.urls for it in (await control.admin("ListSitemaps")).sitemaps] == [5]
    report = await control.admin("GetSiteReport")
    assert {it.kind: it.urls for it in report.findings}["missing_description"] == 5
    fetches = (await control.admin("ListFetches", crawler="googlebot")).fetches
    assert control.key("/p/2") in {it.url for it in fetches}

    await control.admin("Rollback", url="/p/1")

    async def is_rolled_back():  # on PostgreSQL, the news takes a moment to reach a proxy
        return "12,50" in (await reopened.crawl("/p/1")).html

    await eventually(is_rolled_back)


@later_releases
async def test_what_its_experiments_learned_still_checks_and_patches(reopened):
    report = await reopened.change({"/p/4": {"price": 49.75}})
    assert (report.unknown, report.errors) == (0, 0)
    patched, untouched = await reopened.crawl("/p/4"), await reopened.crawl("/p/5")
    assert (patched.status, "49,75" in patched.html, untouched.status) == (PATCHED, True, "hit")


@every_release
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
