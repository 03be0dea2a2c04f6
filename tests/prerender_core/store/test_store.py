import asyncio
import shutil
import signal

import psutil
import pytest

from prerender_core.errors import OperatorError
from prerender_core.freshness import Reading
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import StoreError, connect
from prerender_core.store.migrations import known_revisions, upgrade_store
from prerender_core.store.reader import open_page_reader
from tests.kit.renderer import page
from tests.kit.services import free_port


@pytest.fixture
def settings(store_settings):
    return check_settings(store_settings)


@pytest.fixture
def db(settings):
    upgrade_store(settings)
    connection = connect(settings)
    yield connection
    connection.close()


@pytest.fixture
async def reader(settings):
    reader = open_page_reader(settings)
    yield reader
    await reader.close()


def test_upgrading_twice_is_harmless(settings, db):
    db.run("INSERT INTO notes VALUES ('kept', '100%')")
    upgrade_store(settings)
    assert db.value("SELECT version_num FROM alembic_version") == known_revisions()[-1]
    assert db.column("SELECT value FROM notes WHERE name IN :names", names=["kept"]) == ["100%"]


def test_a_newer_store_is_refused_untouched(settings, db):
    db.run("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(OperatorError, match="newer than this program"):
        upgrade_store(settings)
    assert db.value("SELECT version_num FROM alembic_version") == "9999"


@pytest.mark.parametrize(("free", "remedy"), [(0, "its disk is full"), (1 << 30, "check --data")])
def test_a_store_that_does_not_open_names_a_full_disk(tmp_path, monkeypatch, free, remedy):
    (tmp_path / "store.sqlite").mkdir()
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OperatorError, match=remedy):
        upgrade_store(check_settings({"data": tmp_path}))


def test_a_failed_transaction_leaves_nothing(db):
    def write_twice():
        with db.transaction(writes=True):
            db.run_many("INSERT INTO notes VALUES (:name, '')", [{"name": "a"}, {"name": "a"}])

    with pytest.raises(StoreError):
        write_twice()
    assert db.rows("SELECT * FROM notes") == []


def test_a_store_that_cannot_be_opened_is_one_line(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    away = f"postgresql://u:hunter2@127.0.0.1:{free_port()}/x"
    for url, fix in ((None, "check --data"), (away, "check store.url")):
        with pytest.raises(OperatorError, match=fix) as refusal:
            upgrade_store(check_settings({"data": tmp_path, "store": {"url": url}}))
        assert "hunter2" not in str(refusal.value)


async def test_a_reader_can_start_before_its_store(settings, reader):
    with pytest.raises(StoreError):
        await reader.read("key", "desktop", "default", timeout=30)
    await asyncio.to_thread(upgrade_store, settings)
    assert await reader.read("key", "desktop", "default", timeout=30) == Reading()


async def test_one_read_gives_page_body_and_invalidation(start_control, store_settings, db):
    control = await start_control(**store_settings)
    seen = page("hello", headers={"X-Robots-Tag": "noarchive"})
    await control.render("/a", seen)
    db.run(
        "INSERT INTO invalidations (scope, at, reason) VALUES"
        " ('all', 5, ''), ('default', 7, ''), ('other', 9, '')"
    )
    reading = await control.read("/a")
    assert reading.page[:4] == (
        seen.snapshot.gzip,
        seen.snapshot.digest,
        5,
        "X-Robots-Tag: noarchive",
    )
    assert (reading.standing, reading.invalidated_at) == ("active", 7)


@pytest.mark.parametrize("store_settings", ["sqlite"], indirect=True)  # PostgreSQL allows no such
async def test_a_missing_body_is_a_miss_until_the_next_render(start_control, store_settings, db):
    control = await start_control(**store_settings)
    await control.render("/a", page())
    db.run("DELETE FROM bodies")
    assert (await control.read("/a")).page is None
    await control.render("/a", page())
    assert (await control.read("/a")).page is not None


@pytest.mark.parametrize("store_settings", ["postgresql"], indirect=True)
async def test_a_frozen_database_costs_no_more_than_the_deadline(db, reader):
    await reader.read("key", "desktop", "default", timeout=30)
    others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
    backends = [psutil.Process(pid) for pid in db.column(others)]
    for backend in backends:
        backend.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(StoreError, match="no answer within"):
            await reader.read("key", "desktop", "default", timeout=0.05)
    finally:
        for backend in backends:
            backend.send_signal(signal.SIGCONT)
    assert await reader.read("key", "desktop", "default", timeout=30) == Reading()
