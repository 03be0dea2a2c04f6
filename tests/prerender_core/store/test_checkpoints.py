"""On a SQLite with the WAL-reset bug, no checkpoint may overlap a write."""

import sqlite3
import threading
from contextlib import closing

import pytest

from control.db import store as store_module
from prerender_core.negative import node_store
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import has_wal_reset_bug
from tests.kit.waiting import eventually


@pytest.fixture
def checkpoints(monkeypatch):
    """Each checkpoint's thread, and whether a write could have begun beside it."""
    seen, connect = [], sqlite3.connect

    def traced(file, **options):
        def note(statement):
            if "wal_checkpoint" in statement:
                seen.append((threading.current_thread().name, can_write(file)))

        (db := connect(file, **options)).set_trace_callback(note)
        return db

    def can_write(file):
        with closing(connect(file, timeout=0, autocommit=True)) as db:
            try:
                return bool(db.execute("BEGIN IMMEDIATE"))
            except sqlite3.OperationalError:
                return False

    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 40, 1))
    monkeypatch.setattr(sqlite3, "connect", traced)
    return seen


def test_the_versions_that_have_it():
    affected = [(3, 40, 1), (3, 44, 5), (3, 46, 1), (3, 50, 6), (3, 51, 2)]
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    assert list(filter(has_wal_reset_bug, affected + fixed)) == affected


async def test_the_store_is_checkpointed_by_its_one_writer(
    checkpoints, monkeypatch, tmp_path, clock
):
    monkeypatch.setattr(store_module, "CHECKPOINT_INTERVAL", 0.01)
    async with store_module.Store(LiveSettings(check_settings({"data": tmp_path})), clock):
        await eventually(lambda: checkpoints)
    assert {thread for thread, _ in checkpoints} == {"store-writer_0"}


async def test_the_negative_file_is_checkpointed_under_the_write_lock(
    checkpoints, monkeypatch, tmp_path, clock
):
    monkeypatch.setattr(node_store, "_TIDY_SECONDS", 0.01)
    monkeypatch.setattr(node_store, "_LONG_LOG_BYTES", 0)
    file = tmp_path / "negative.sqlite"
    store = node_store.NodeStore(file, clock)
    await store.find("https://shop.example/a", "desktop")
    await eventually(lambda: file.stat().st_size > 4096)
    await store.close()
    assert {could_write for _, could_write in checkpoints} == {False}
