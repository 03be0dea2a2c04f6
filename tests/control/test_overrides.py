import grpc
import pytest

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.telemetry.uplink import Uplink
from prerender_core.tokens import token_for
from tests.kit.control import TOKEN
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually


async def listed(control, key):
    [setting] = (await control.admin("ListSettings", prefix=key)).settings
    return setting


async def test_an_override_reaches_other_processes_and_outlives_restarts(control):
    renderer = LiveSettings(check_settings(control.tree))
    async with Uplink(renderer, token_for("renderer", TOKEN)):
        await control.admin("UpdateSettings", set={"serve.mode": "off", "serve.miss_wait": "2s"})
        assert control.settings.current.serve.mode == "off"
        await eventually(lambda: renderer.current.serve.miss_wait == 2)

        await control.restart()
        setting = await listed(control, "serve.mode")
        assert (setting.value, setting.source, setting.overridden_by) == (
            "off",
            "override",
            "admin",
        )
        await control.admin("UpdateSettings", clear=["serve.miss_wait"])
        await eventually(lambda: renderer.current.serve.miss_wait == 8)

    await control.__aexit__()
    started_alone = LiveSettings(check_settings(control.tree))
    async with Uplink(started_alone, TOKEN):
        assert started_alone.current.serve.mode == "off"


@sqlite_only
async def test_an_invalid_change_is_refused_whole_and_by_name(control):
    before = control.settings.current
    for key, value, words in [
        ("devices.default", "[]", "devices.default: needs at least one"),
        (
            "negative.expiry_timezone",
            "Mars/Olympus",
            "negative.expiry_timezone: .* not a time zone",
        ),
        ("serve.mis_wait", "1s", "did you mean miss_wait"),
        ("serve.rollout", "[{routes: nope, mode: on}]", "there is no route 'nope'"),
        ("routes", "[", "routes, line 1"),
        ("serve.mode", " ", "serve.mode= needs a key and a value"),
        ("serve", "3", "serve is a section"),
        ("proxy.workers", "4", "proxy.workers needs a restart"),
        ("proxy.tls.certificate", "site.pem", "proxy.tls.certificate needs a restart"),
        ("proxy", "{workers: 4}", "proxy needs a restart"),
        ("redis.url", "redis://127.0.0.1:1", "redis.url holds a secret"),
        ("sitemaps.urls", "https://other.example/", "sitemaps.urls"),
    ]:
        with pytest.raises(grpc.aio.AioRpcError, match=words):
            await control.admin("UpdateSettings", set={"serve.miss_wait": "1s", key: value})

    await control.admin("UpdateSettings", set={"serve.miss_wait": "1s"}, dry_run=True)
    assert control.settings.current is before
    assert (await listed(control, "serve.miss_wait")).source == "default"


@sqlite_only
async def test_an_override_of_a_key_that_is_gone_warns_until_it_is_cleared(control):
    async def check():
        checks = (await control.admin("GetHealth")).checks
        return next(it for it in checks if it.name == "settings")

    together = {"negative.expiry": "midnight", "negative.expiry_timezone": "Asia/Tokyo"}
    await control.admin("UpdateSettings", set=together)
    from_an_older_version = "INSERT INTO overrides VALUES (:key, '1', 'admin', 0)"
    for key in ("serve.retired", "zz"):
        await control.plane.store.write(
            lambda tx, key: tx.db.run(from_an_older_version, key=key), key
        )
    await control.restart()
    await control.admin("UpdateSettings", set={"serve.mode": "shadow"})

    assert "midnight in Asia/Tokyo" in (await control.admin("GetNegativeCache")).policy[0]
    assert "no such key" in (await listed(control, "serve.retired")).warning
    assert ((await check()).level, (await check()).figure) == ("watch", "2")
    await control.admin("UpdateSettings", clear=["serve.retired", "zz"])
    assert (await check()).level == "ok"


@sqlite_only
async def test_secrets_are_masked_in_the_list(start_control):
    control = await start_control(redis={"url": "redis://:hunter2@127.0.0.1:1"})
    assert "hunter2" not in str(await control.admin("ListSettings", page_size=1000))
    assert (await listed(control, "redis.url")).source == "file"
    assert (await listed(control, "control.listen")).needs_restart
