"""Every site here is a server of the test's own: the doctor dials the public URL too."""

import asyncio

import pytest
from aiohttp import web

from prerender_cli.doctor import Diagnosis
from prerender_cli.doctor.command import find_running
from prerender_cli.doctor.services import check_browser, check_redis, check_store
from prerender_cli.doctor.sites import check_site
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from prerender_core.settings.sites import Site
from tests.kit.control import TOKEN
from tests.kit.origin import ScriptedOrigin
from tests.kit.services import free_port

OURS = {"Cache-Status": "prerender; hit"}


async def levels(origin_url, public_url=None, **site):
    site = Site(url=public_url or origin_url, origin=origin_url, **site)
    return {found.name: found.level async for found in check_site(site, "/")}


def is_crawler(request):
    return "Googlebot" in request.headers["User-Agent"]


async def test_the_origin(origin):
    origin.serve("/")
    all_well = {"origin": "ok", "bypass_secret": "ok", "render_loop": "ok", "cdn": "skipped"}
    assert await levels(origin.url) == all_well
    origin.serve("/", status=502)
    assert (await levels(origin.url))["origin"] == "bad"
    await origin.stop()
    assert await levels(origin.url) == {"origin": "bad", "cdn": "skipped"}
    found = await anext(check_site(Site(url=origin.url, origin=origin.url), "/"))
    assert found.detail == f"{origin.url}: Connection refused; check --origin"


@pytest.mark.parametrize(
    ("headers", "level"), [({}, "bad"), ({"Key": "stale"}, "bad"), ({"Key": "right"}, "ok")]
)
async def test_the_bypass_secret(origin, headers, level):
    async def firewall(request):
        return web.Response(status=200 if request.headers.get("Key") == "right" else 403)

    origin.handle("/", firewall)
    assert (await levels(origin.url, headers=headers))["bypass_secret"] == level


@pytest.mark.parametrize(("heeds_marker", "level"), [(True, "watch"), (False, "bad")])
async def test_an_origin_that_leads_back_to_us(origin, heeds_marker, level):
    async def middleware(request):
        is_let_through = heeds_marker and "X-Prerender" in request.headers
        return web.Response(headers=OURS if is_crawler(request) and not is_let_through else {})

    origin.handle("/", middleware)
    assert (await levels(origin.url))["render_loop"] == level


@pytest.mark.parametrize(
    ("keeps", "level"),
    [((), "ok"), (("shell",), "bad"), (("snapshot",), "bad")],
)
async def test_a_cdn_that_caches_by_url_alone(origin, keeps, level):
    cache = {}

    async def answer(request):
        kind = cache.get(request.path_qs) or ("snapshot" if is_crawler(request) else "shell")
        if kind in keeps:
            cache[request.path_qs] = kind
        return web.Response(headers=OURS if kind == "snapshot" else {})

    origin.serve("/")
    async with ScriptedOrigin() as cdn:
        cdn.handle("/", answer)
        assert (await levels(origin.url, cdn.url, headers={"Key": "secret"}))["cdn"] == level
    assert not any("Key" in seen.headers for seen in cdn.requests)


async def test_redis_the_store_and_the_browser(redis_server, start_control, origin, tmp_path):
    def settings(**tree):
        return check_settings({"origin": origin.url, "data": tmp_path / "new"} | tree)

    nobody = f"127.0.0.1:{free_port()}"
    assert (await check_redis(settings())).level == "skipped"
    assert (await check_redis(settings(redis={"url": redis_server.url}))).level == "ok"
    assert (await check_redis(settings(redis={"url": f"redis://{nobody}"}))).level == "bad"

    assert "will be created" in check_store(settings()).detail
    assert not (tmp_path / "new").exists()
    away = check_store(settings(store={"url": f"postgresql://u:hunter2@{nobody}/db"}))
    assert (away.level, "hunter2" in away.detail) == ("bad", False)
    control = await start_control()
    await control.plane.store.write(
        lambda tx: tx.db.run("UPDATE alembic_version SET version_num = '9999'")
    )
    assert "is newer" in check_store(settings(data=tmp_path)).detail

    missing = await check_browser(settings(renderer={"browser": tmp_path / "chromium"}), "/")
    assert (missing.level, "no browser at" in missing.detail) == ("bad", True)


async def test_a_control_plane_elsewhere_names_its_sites(
    start_control, origin, tmp_path, monkeypatch
):
    async def running_at(address):
        ours = check_settings({"control": {"address": str(address)}, "data": tmp_path / "none"})
        return await asyncio.to_thread(find_running, ours, insist=True), ours

    monkeypatch.setenv("PRERENDER_TOKEN", TOKEN)
    control = await start_control(redis={"url": f"redis://127.0.0.1:{free_port()}"})
    running, ours = await running_at(control.plane.address)
    assert (running.diagnosis.level, running.sites()["origin"]) == ("ok", origin.url)
    for name, words in {"store": "reads it", "redis": "--config", "cdn": "as found"}.items():
        assert words in running.correct(Diagnosis(name, "ok", "as found"), ours).detail

    keyed = {"url": origin.url, "origin": origin.url, "headers": {"Key": "secret"}}
    await control.restart(site=None, origin=None, sites=[keyed])
    for address, words in {control.plane.address: "have secrets", free_port(): "answers"}.items():
        with pytest.raises(OperatorError, match=words):
            (await running_at(address))[0].sites()
