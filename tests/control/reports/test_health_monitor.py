import re
import subprocess
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from control.reports.health.checks import CHECKS
from prerender_core.telemetry.catalogue import CATALOGUE
from tests.kit.nodes import ScriptedNode
from tests.kit.renderer import page
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually

ROOT = Path(__file__).parents[3]


async def test_the_queue_puts_changed_classes_first_and_judges_their_wait(start_control, clock):
    control = await start_control(render={"max_per_second": 2})
    await control.visit("/a", "/b", "/c")
    await control.mark_changed("/a")
    clock.advance("3h")

    queue = await control.admin("GetQueue")

    assert [(it.changed, it.due) for it in queue.classes] == [(True, 1), (False, 2)]
    assert (queue.classes[0].late_seconds, queue.backlog_seconds) == (3 * 3600, 1.5)
    assert (queue.changed.level, queue.changed.figure) == ("watch", "1")


@sqlite_only
async def test_one_scrape_has_the_cluster_worker_by_worker(start_control):
    control = await start_control(console={"listen": "127.0.0.1:0"})
    await control.render("/a", page())
    await ScriptedNode(control, "proxy-a").served(3)
    await ScriptedNode(control, "proxy-b").served(4)
    await control.admin("GetHealth")

    async with aiohttp.request("GET", f"{control.plane.console_url}/metrics") as response:
        families = list(text_string_to_metric_families(await response.text()))

    def values(name, by):
        samples = (sample for family in families for sample in family.samples)
        return {sample.labels[by]: sample.value for sample in samples if sample.name == name}

    assert values("prerender_requests_total", "node") == {"proxy-a": 3, "proxy-b": 4}
    assert values("prerender_urls", "state")["fresh"] == 1
    assert values("prerender_health", "check")["cache_share"] == 0
    buckets = values("prerender_render_seconds_bucket", "le")
    assert buckets["0.1"] == buckets["+Inf"] == 1


@sqlite_only
async def test_a_scrape_succeeds_while_the_store_does_not(start_control):
    control = await start_control(console={"listen": "127.0.0.1:0"})
    await control.admin("GetHealth")
    await control.plane.store.write(lambda tx: tx.db.run("ALTER TABLE nodes RENAME TO away"))

    async with aiohttp.request("GET", f"{control.plane.console_url}/metrics") as response:
        assert "prerender_surveyed_timestamp_seconds" in await response.text()


@sqlite_only
async def test_the_health_line_keeps_its_period_and_re_arms(control, clock):
    def health_lines():
        return [line for line in lines if line["event"] == "health"]

    with capture_logs() as lines:
        clock.advance("1m")
        [line] = await eventually(health_lines)
        await control.admin("UpdateSettings", set={"monitoring.health_line": "2s"})
        clock.advance("2s")
        await eventually(lambda: len(health_lines()) == 2)

    assert line["log_level"] == "warning"
    assert (line["health"], line["not_ok"]["renderers"]) == ("bad", "bad")


@sqlite_only
@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("rm store.sqlite*", "was deleted"),
        ("cp store.sqlite copy && mv copy store.sqlite", "replaced"),
        ("tr '\\0' x < /dev/zero | dd of=store.sqlite bs=4096 count=1 conv=notrunc", "is corrupt"),
        ("dd if=/dev/zero of=store.sqlite bs=4096 seek=2 count=40 conv=notrunc", "is corrupt"),
    ],
    ids=["deleted", "replaced", "header overwritten", "pages zeroed"],
)
async def test_a_damaged_store_is_bad_and_not_ready(start_control, tmp_path, harm, words):
    async def store_check():
        health = await control.admin("GetHealth")
        return next(check for check in health.checks if check.name == "store")

    control = await start_control(console={"listen": "127.0.0.1:0"})
    await control.render("/a", page())
    await control.restart()  # which moves everything from SQLite's log into the file
    assert (await store_check()).level == "ok"

    # In another process, since closing the file in this one would release SQLite's locks.
    subprocess.run(harm, shell=True, cwd=tmp_path, check=True, capture_output=True)  # noqa: ASYNC221

    check = await store_check()
    assert (check.level, words in check.detail) == ("bad", True)
    async with aiohttp.request("GET", f"{control.plane.console_url}/readyz") as response:
        assert response.status == 503
    async with aiohttp.request("GET", f"{control.plane.console_url}/metrics") as response:
        assert re.search(r'prerender_health\{check="store".*\} 3', await response.text())


def test_the_alerts_and_the_manual_name_only_what_exists():
    alerts = (ROOT / "deploy/alerts.yml").read_text()
    assert set() < set(re.findall(r"\bprerender_\w+", alerts)) <= set(CATALOGUE)
    assert set(re.search(r'check=~"(.*?)"', alerts)[1].split("|")) <= set(CHECKS)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in CHECKS if f"| `{name}` |" not in manual] == []
