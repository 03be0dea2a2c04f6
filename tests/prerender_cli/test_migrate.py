import json
from contextlib import closing

import pytest

from prerender_cli.data_folder import lock_data_folder
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from prerender_core.store import moving
from prerender_core.store.connection import connect
from tests.kit.control import SITE, Control
from tests.kit.renderer import gone, page
from tests.kit.sitemaps import list_urls
from tests.kit.system import prerender


@pytest.fixture
async def installation(clock, origin, tmp_path, postgres):
    """The settings of a used, stopped installation, with an empty database as `store.url`."""
    tree = {"origin": origin.url, "site": SITE, "data": tmp_path}
    async with Control(clock, **tree) as control:
        await list_urls(control, origin, "/café", "/gone", *(f"/{n}" for n in range(7)))
        await control.render_due(lambda job, device: page(f"{job.url}\t\\N\n{device}"))
        await control.render("/café", page("a second version", headers={"A": "b", "C": "d"}))
        await control.render("/gone", gone(by_script=True))
        await control.mark_changed("/1")
        await control.admin("Pause")
    return tree | {"store": {"url": postgres.new_database()}}


def contents(tree, tables):
    with closing(connect(check_settings(tree))) as db:
        return {table: set(db.rows(f"SELECT {columns} FROM {table}")) for table, columns in tables}


def assert_same_rows(installation):
    embedded = installation | {"store": {"url": None}}
    with closing(connect(check_settings(embedded))) as db:
        tables = db.rows(
            """SELECT t.name, group_concat('"' || c.name || '"') FROM sqlite_schema t,
               pragma_table_info(t.name) c WHERE t.type = 'table' GROUP BY t.name"""
        )
    assert len(tables) > 20
    assert contents(installation, tables) == contents(embedded, tables)


def interrupt(installation, monkeypatch):
    def progress(table, done, size):
        if table == "pages" and done:
            raise KeyboardInterrupt

    monkeypatch.setattr(moving, "BATCH_ROWS", 4)
    with pytest.raises(KeyboardInterrupt):
        moving.move_to_postgres(check_settings(installation), progress)


async def migrate(installation, *flags):
    data, url = installation["data"], installation["store"]["url"]
    return await prerender("migrate", "--data", data, "--to", url, *flags, cwd=data)


async def test_an_installation_moves_whole_and_goes_on(installation, clock):
    finished = await migrate(installation, "--json")
    assert json.loads(finished.stdout)["urls"] == 9
    assert "targets: 9 of 9 rows" in finished.stderr
    assert_same_rows(installation)
    async with Control(clock, **installation) as control:
        assert (await control.explain("/1")).changed
        assert (await control.read("/café")).page.headers == "A: b\nC: d"
        assert (await control.status()).due_changed == 1
        await control.admin("Resume")
        assert (await control.render("/new", page())).outcome == "rendered"
        assert (await migrate(installation)).status == 0
        assert (await control.status()).total == 10


async def test_an_interrupted_move_is_not_served_and_resumes(installation, clock, monkeypatch):
    interrupt(installation, monkeypatch)
    with pytest.raises(OperatorError, match="half copied; run prerender migrate again"):
        await Control(clock, **installation).__aenter__()
    steps = []
    moving.move_to_postgres(check_settings(installation), lambda *step: steps.append(step))
    assert next(done for table, done, _ in steps if table == "pages") == 4
    assert_same_rows(installation)


async def test_it_starts_over_if_the_source_was_used_in_between(installation, clock, monkeypatch):
    interrupt(installation, monkeypatch)
    async with Control(clock, **installation | {"store": {"url": None}}) as control:
        await control.admin("Purge", url="/0")
    moving.move_to_postgres(check_settings(installation), lambda *_: None)
    assert_same_rows(installation)


async def test_a_database_in_use_is_left_alone(installation, clock):
    async with Control(clock, **installation) as control:
        assert "a control plane is running" in (await migrate(installation)).complaint
        await control.visit("/theirs")
        assert "already holds an installation" in (await migrate(installation)).complaint
        assert (await control.status()).total == 1


async def test_what_cannot_be_moved_is_refused_in_one_line(installation, tmp_path):
    with lock_data_folder(tmp_path):
        assert "in use by another prerender" in (await migrate(installation)).complaint
    assert "pass --to URL" in (await prerender("migrate", cwd=tmp_path)).complaint
    (tmp_path / "empty").mkdir()
    assert (
        "holds no store" in (await migrate(installation | {"data": tmp_path / "empty"})).complaint
    )
    with closing(connect(check_settings({"data": tmp_path}))) as db:
        db.run("UPDATE alembic_version SET version_num = '9999'")
    assert "newer than this program" in (await migrate(installation)).complaint
    with closing(connect(check_settings(installation))) as db:
        assert db.value("SELECT to_regclass('targets')") is None
