"""The admin commands, against a real control plane."""

import asyncio
import json
import re
from datetime import datetime
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from prerender_cli.admin.actions import parse_moment
from prerender_cli.main import PANELS, build_app
from prerender_core.errors import OperatorError
from prerender_core.tokens import token_for
from tests.kit.control import SITE, TOKEN, Control
from tests.kit.nodes import ScriptedNode
from tests.kit.renderer import failure, page
from tests.kit.sitemaps import entry, urlset
from tests.kit.storefront import Storefront


@pytest.fixture
async def control(clock, origin, tmp_path):
    with capture_logs():  # its log would share this process's stdout with the commands
        async with Control(clock, site=SITE, origin=origin.url, data=tmp_path) as control:
            yield control


@pytest.fixture
def run(control):
    app = build_app([name for commands in PANELS.values() for name in commands])

    async def run(command, token=TOKEN):
        words = [*command.split(), "--control", str(control.plane.address)]
        options = {"env": {"PRERENDER_TOKEN": token}, "catch_exceptions": False}
        result = await asyncio.to_thread(CliRunner().invoke, app, words, **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return run


async def test_json_has_zero_values_numbers_and_nulls(run):
    status = await run("status --json")
    assert (status["total"], status["paused"], status["holds"]) == (0, False, [])
    assert (status["states"]["due"], status["oldest_changed_at"]) == (0, None)
    assert type(status["store_bytes"]) is int


async def test_explain_shows_a_sites_text_as_text(control, run):
    await control.render("/a", page(title="[red]Sale[/b] :smile: \x1b[2J"))
    assert r"[red]Sale[/b] :smile: \x1b[2J" in await run("explain /a")

    document = await run("explain /a --json")
    assert (document["key"], document["changed"]) == (f"{SITE}/a", False)
    assert datetime.fromisoformat(document["due_at"]).timestamp() > control.clock.now()


async def test_a_failed_render_fails_the_command(control, run):
    await control.renderer(script=lambda job, device: failure("timeout"))
    with pytest.raises(OperatorError, match=r"/a: failed.*timeout"):
        await run("render /a")
    assert (await run("render /b --json"))["outcome"] == "failed"


async def test_a_change_can_be_seen_and_rolled_back(control, run):
    await control.render("/a", page("<h1>Tee</h1><p>£10</p>"))
    with pytest.raises(OperatorError, match="no previous snapshot"):
        await run("diff /a")
    await control.render("/a", page("<h1>Tee</h1><p>£12</p>"))

    assert "-<p>£10</p>\n+<p>£12</p>" in await run("diff /a")
    assert "Would put back 2 previous snapshots.\n" in await run("rollback /a --dry-run")
    assert "Put back 2 previous snapshots.\n" in await run("rollback /a")
    assert await run("snapshot /a") == "<h1>Tee</h1><p>£10</p>"


async def test_each_action_says_what_it_did(control, run):
    await control.render("/shoes/1", page())
    assert "made 2 pages stale" in await run("revalidate /shoes/1")
    assert "Deleted 2 pages of 1 URL under" in await run("purge /shoes/ --prefix")
    assert "No previous snapshot" in await run("rollback /shoes/1")
    await run("pause")
    assert "paused" in await run("status")
    assert "waits for rendering to be resumed" in await run("explain /shoes/1")
    assert await run("resume --json") == {"paused": False}
    assert await run("release default") == "default was not held.\n"
    assert await run("backfill --limit 5") == "Filed 0 URLs for rendering.\n"


async def test_a_sitemap_is_tried_added_refreshed_and_removed(control, origin, run):
    origin.serve("/map.xml", urlset(entry("/a"), entry("/b")))
    url = f"{SITE}/map.xml"
    assert "4 renders" in await run(f"sitemap add {url} --dry-run")
    assert "No sitemap" in await run("sitemap list")

    await run(f"sitemap add {url}")
    await control.reaches("/b", "due")
    assert (await run("sitemap refresh --json"))["listed"] == 2
    assert url in await run("sitemap list")
    assert "unlisted 2 URLs" in await run(f"sitemap remove {url}")


async def test_a_refresh_reports_on_every_sitemap_and_a_failed_one_keeps_its_urls(origin, run):
    for name, paths in {"/1.xml": ["/a", "/b"], "/2.xml": ["/c"], "/3.xml": ["/d"]}.items():
        origin.serve(name, urlset(*map(entry, paths)))
        await run(f"sitemap add {name} --wait")
    origin.serve("/1.xml", status=404)

    report = await run("sitemap refresh --json")
    assert (report["listed"], report["failed"], len(report["errors"])) == (2, 1, 1)
    assert [it["urls"] for it in (await run("sitemap list --json"))["sitemaps"]] == [2, 1, 1]


@pytest.mark.parametrize(
    ("command", "token", "complaint"),
    [
        ("status", "wrong", "refused the token; set PRERENDER_TOKEN"),
        ("explain https://other.example/", TOKEN, "not one of the configured sites"),
        ("traffic --last 0s", TOKEN, "longer than 0s"),
        ("rollback --route default", TOKEN, "--since"),
        ("rollback /a --since yesterday", TOKEN, "not a time"),
    ],
)
async def test_a_mistake_is_named(run, command, token, complaint):
    with pytest.raises(OperatorError, match=complaint):
        await run(command, token)


async def test_purging_a_prefix_asks_first_on_a_terminal(control, run, monkeypatch):
    terminal = SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("prerender_cli.admin.actions.sys", terminal)
    await control.render("/a", page())
    with pytest.raises(AssertionError, match="Delete every page under /"):
        await run("purge / --prefix")
    assert "Deleted 2 pages" in await run("purge / --prefix --yes")


def test_a_token_is_printed_as_json_too(tmp_path):
    words, env = ["token", "proxy", "--json", "--data", str(tmp_path)], {"PRERENDER_TOKEN": TOKEN}
    printed = CliRunner().invoke(build_app(["token"]), words, env=env).stdout
    assert json.loads(printed) == {"holder": "proxy", "token": token_for("proxy", TOKEN)}


def test_a_moment_is_a_time_or_a_while_ago():
    assert parse_moment("2h", now=10_000).seconds == 2800
    assert parse_moment("2027-01-15T08:00Z", now=0).seconds == 1_800_000_000


async def test_the_commands_that_look(control, run):
    await control.render("/a", page())
    await control.visit("/b", "/c", negative_answers=12)
    await control.mark_changed("/a", "/b")
    await ScriptedNode(control).served(1234)

    for command, words in {
        "queue": "changed",
        "traffic --last 5m": "1,234",
        "negative": "answers for 1h",
        "nodes": "proxy-a",
        "search --changed": f"{SITE}/a",
        "search --limit 2": "There are more",
        "history /a": "change_found",
        "explain /a": "the page has changed since its render",
        "explain /b": ", and waits for a render\n",
        "explain /c": "(noted hourly)",
        "audit": "(127.0.0.1)  RenderNow",
    }.items():
        assert words in await run(command)
        assert await run(f"{command} --json")
    assert re.search("All requests.*By crawler.*By decision", await run("traffic"), re.S)
    assert (await run("health --json"))["level"] == "bad"
    with pytest.raises(OperatorError, match="unhealthy: renderers"):
        await run("health")
    with pytest.raises(OperatorError, match="a proxy's token cannot make this call"):
        await run("status", token_for("proxy", TOKEN))


async def test_settings_are_set_listed_and_cleared(control, run, monkeypatch):
    monkeypatch.setattr("prerender_cli.admin.command.LARGEST_PAGE", 7)
    await run(
        "settings set serve.mode=shadow urls.drop_params=[a,b]", token_for("operator:ana", TOKEN)
    )
    listed = await run("settings list --changed")
    assert "override by operator:ana" in listed
    assert '["a", "b"]' in listed
    with pytest.raises(OperatorError, match="KEY=VALUE"):
        await run("settings set serve.mode")

    await run("settings clear serve.mode")
    await run("settings set serve.miss_wait 1s")
    serve = control.settings.current.serve
    assert (serve.mode, serve.miss_wait) == ("on", 1)


async def test_a_pass_lists_its_urls_over_several_pages(control, origin, run, monkeypatch):
    async def running(**settings):
        control.change_settings(**settings)
        return control

    monkeypatch.setattr("prerender_cli.admin.command.LARGEST_PAGE", 2)
    shop = Storefront(origin)
    await shop.open(running)
    shop.change(0, 1, 2)
    assert re.search(r"Would act on +3", await run("probe run --dry-run"))
    assert (await run("probe urls 1 --only changed")).count("price moved") == 3
    listed = await run("probe urls 1 --json")
    assert (len(listed["urls"]), len(listed["probe_pass"]["examples"])) == (3, 3)
