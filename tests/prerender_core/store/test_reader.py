import asyncio
import gc
import gzip
import weakref
from contextlib import closing

from prerender_core.store.body_cache import BodyCache
from prerender_core.store.connection import connect, sqlite_file
from prerender_core.store.reader import (
    READ_MARKDOWN,
    READ_PAGE,
    SqlitePageReader,
    open_page_reader,
    reading_from,
)
from tests.kit.control import SITE
from tests.kit.renderer import page

UNUSUAL = [
    "SELECT 'nothing'",
    "UPDATE targets SET listed = TRUE",
    "UPDATE targets SET generation = 1",
    "UPDATE targets SET strikes = 1",
    "UPDATE targets SET purged_at = 5",
    "UPDATE targets SET standing = 'aged_out'",
    "INSERT INTO verdicts SELECT id, 'desktop', 404, '', 0, 5 FROM targets",
    "INSERT INTO invalidations (scope, at, reason) VALUES ('default', 5, '')",
    "INSERT INTO holds VALUES ('default', 5, '', 0, 5, 0, 0)",
]


async def test_the_short_statement_reads_what_the_full_one_does(start_control):
    control = await start_control()
    await control.render("/a", page("first"))
    asked = {"key": f"{SITE}/a", "device": "desktop", "route": "default"}
    reader, seen = open_page_reader(control.settings.current), set()
    with closing(connect(control.settings.current)) as db:
        for change in UNUSUAL:
            db.run(change)
            for markdown, statement in enumerate((READ_PAGE, READ_MARKDOWN)):
                in_full = reading_from(db.row(statement, **asked))
                assert await reader.read(**asked, markdown=markdown, timeout=1) == in_full, change
            seen.add(reader.read_now(**asked))
            db.run(
                """UPDATE targets SET listed = FALSE, generation = 0, strikes = 0,
                       purged_at = NULL, standing = 'active'"""
            )
            for table in ("verdicts", "invalidations", "holds"):
                db.run(f"DELETE FROM {table}")
    await reader.close()
    assert len(seen) == len(UNUSUAL)


async def test_a_snapshot_lasts_for_one_turn_of_the_loop(control):
    await control.render("/a", page("first"))
    reader, asked = open_page_reader(control.settings.current), (f"{SITE}/a", "desktop", "default")
    assert reader.read_now(*asked).generation == 0
    with closing(connect(control.settings.current)) as db:
        db.run("UPDATE targets SET generation = 1")
    await asyncio.sleep(0)
    assert reader.read_now(*asked).generation == 1
    await reader.close()


async def test_reading_bodies_leaves_nothing_behind(control, monkeypatch):
    def dead_references():
        gc.collect()
        return sum(type(each) is weakref.ref and each() is None for each in gc.get_objects())

    monkeypatch.setattr("prerender_core.store.reader.BLOBS_PER_CONNECTION", 50)
    await control.render("/a", page("first"))
    reader, before = SqlitePageReader(sqlite_file(control.settings.current)), dead_references()
    for device in ("desktop", "mobile") * 500:
        reading = await reader.read(f"{SITE}/a", device, "default", timeout=1)
        assert reading.page.gzip

    assert dead_references() - before < 200
    await reader.close()


async def test_a_page_in_memory_follows_every_write_at_once(control):
    await control.render("/a", page("first"))
    reader, asked = open_page_reader(control.settings.current), (f"{SITE}/a", "desktop", "default")
    first = await reader.read(*asked, timeout=1)
    assert (await reader.read(*asked, timeout=1)).page.gzip is first.page.gzip

    await control.render("/a", page("second"))
    assert gzip.decompress((await reader.read(*asked, timeout=1)).page.gzip) == b"second"
    with closing(connect(control.settings.current)) as db:
        db.run("DELETE FROM pages")
    assert (await reader.read(*asked, timeout=1)).page is None
    await reader.close()


def test_bodies_stay_within_their_budget_and_a_popular_one_gets_in():
    bodies, found = BodyCache(100_000), 0
    for n in range(3000):
        for digest in f"once-{n}", "popular" if n >= 1000 and n % 3 else f"other-{n}":
            if bodies.get(digest):
                found += 1
            else:
                bodies.offer(digest, bytes(1000))
        assert bodies.size <= 100_000
    assert found > 1200  # of 1,333
    bodies.offer("huge", bytes(200_000))
    assert bodies.get("huge") is None
