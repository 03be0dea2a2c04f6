import asyncio
import json

import pytest

from control.db import targets
from prerender_cli import data_commands
from prerender_cli.data_commands import backup, restore
from prerender_cli.data_folder import lock_data_folder
from prerender_core.errors import OperatorError
from tests.kit.renderer import page
from tests.kit.sitemaps import list_urls


async def test_a_backup_taken_during_writes_restores_one_moment(
    start_control, origin, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(data_commands, "PAGES_PER_STEP", 1)
    control, copy = await start_control(data=tmp_path / "live"), tmp_path / "shop ?#.sqlite"
    await list_urls(control, origin, *(f"/p/{n}" for n in range(2000)))
    await control.render("/p/0", page("<h1>Kept</h1>"))
    await control.admin("UpdateSettings", set={"serve.miss_wait": "1s"})

    def add_two(tx, n):
        for side in "ab":
            targets.lock_or_add(tx, tx.settings.served.locate_claimed(f"/{side}/{n}"), "test")

    copying = asyncio.create_task(asyncio.to_thread(backup, copy, data=tmp_path / "live"))
    pairs = 0
    while not copying.done():
        await control.plane.store.write(add_two, pairs := pairs + 1)
    await copying
    await control.admin("Purge", url="/p/0")
    capsys.readouterr()
    restore(copy, data=tmp_path / "restored", as_json=True)
    report = json.loads(capsys.readouterr().out)

    restored = await start_control(data=tmp_path / "restored")
    assert (await restored.status()).total == report["urls"] in range(2000, 2001 + 2 * pairs, 2)
    assert (await restored.admin("GetSnapshot", url="/p/0")).html == "<h1>Kept</h1>"
    assert restored.settings.current.serve.miss_wait == 1
    assert copy.stat().st_mode & 0o077 == 0


async def test_nothing_is_replaced_by_mistake(control, tmp_path):
    copy, junk, other = tmp_path / "copy", tmp_path / "junk", tmp_path / "other"
    backup(copy, data=tmp_path)
    restore(copy, data=other)
    junk.write_bytes(copy.read_bytes()[:8192])
    kept = (other / "store.sqlite").read_bytes()

    for words, mistake in {
        "exists; pass --force": lambda: backup(copy, data=tmp_path),
        "is the store itself": lambda: backup(tmp_path, data=tmp_path, force=True),
        "there is no store": lambda: backup(copy, data=tmp_path / "typo"),
        "cannot write": lambda: backup(tmp_path / "no/folder", data=tmp_path),
        "store.sqlite exists": lambda: restore(copy, data=other),
        "nothing was replaced": lambda: restore(junk, data=other, force=True),
    }.items():
        with pytest.raises(OperatorError, match=words):
            mistake()
    with lock_data_folder(other), pytest.raises(OperatorError, match="in use"):
        restore(copy, data=other, force=True)

    assert (other / "store.sqlite").read_bytes() == kept
    assert not list(tmp_path.rglob(".copying-*"))
