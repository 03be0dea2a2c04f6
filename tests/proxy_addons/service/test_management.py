"""Prerender.io's management calls, and Rendertron's /invalidate."""

import json
from urllib.parse import quote

import pytest

from control.invalidation.purging import Purger
from tests.kit.control import SITE, TOKEN
from tests.kit.service import SERVICE_TOKEN
from tests.kit.sitemaps import urlset
from tests.kit.waiting import eventually

PATHS = ("/news/a_1", "/news/ab1", "/shop/caf%C3%A9")


@pytest.fixture
async def service(start_service):
    service = await start_service(service={"token": SERVICE_TOKEN})
    await fill(service)
    return service


async def fill(service):
    """Every path gets a page, and then nothing more is rendered."""
    for path in PATHS:
        await service.proxy.crawl(path)
    await service.control.admin("Pause")


async def cached(service, **fields):
    reply = await service.post("/search", adaptiveType="desktop", **fields)
    return [found["url"].removeprefix(SITE) for found in json.loads(reply.text)]


async def cleared(service):
    async def is_idle():
        return (await service.ask(f"/cache-clear-status/{SERVICE_TOKEN}")).status == 200

    await eventually(is_idle)


async def test_recache_files_known_and_new_urls_and_names_those_it_refuses(service):
    urls = [SITE + PATHS[0], f"{SITE}/new", "https://other.example/", f"{SITE}/a.css"]
    reply = await service.post("/recache", urls=urls, adaptiveType="mobile")
    done = json.loads(reply.text)
    assert (reply.status, done["queued"], set(done["refused"])) == (200, 2, set(urls[2:]))
    assert await service.control.states() == {"due": 2, "fresh": 2}
    assert (await service.proxy.crawl(PATHS[0])).cache_status == "hit; detail=stale"

    for fields in ({}, {"url": urls[2]}, {"urls": "x"}, {"urls": urls[:1] * 1001}, {"url": 1}):
        assert (await service.post("/recache", **fields)).status == 400
    assert "render.max_per_second" in (await service.post("/change-recache-speed")).text


async def test_a_sitemap_is_followed(service, origin):
    origin.serve("/sitemap.xml", urlset("/one", "/two"), content_type="application/xml")
    assert (await service.post("/sitemap", url=f"{SITE}/sitemap.xml")).status == 200
    await service.control.reaches("/two", "due")
    assert (await service.post("/sitemap", url="https://other.example/s.xml")).status == 400


async def test_pages_are_searched_and_cleared_by_pattern(start_service, store_settings):
    service = await start_service(service={"token": SERVICE_TOKEN}, **store_settings)
    await fill(service)
    assert await cached(service) == list(PATHS)
    assert await cached(service, query="NEWS", start=1) == ["/news/ab1"]
    assert await cached(service, query="café") == [PATHS[2]]
    assert await cached(service, exactMatch=f"{SITE}/news/ab1?utm_source=x") == ["/news/ab1"]
    assert len(json.loads((await service.post("/search", query="a_1")).text)) == 2

    assert (await service.post("/cache-clear", query=f"{SITE}/%/a_1")).status == 200
    await cleared(service)
    assert await cached(service) == list(PATHS[1:])
    assert (await service.post("/cache-clear")).status == 400


async def test_a_clearing_says_403_while_it_runs_and_outlives_a_restart(service):
    # Asked of a control plane that stopped before it could begin.
    await Purger(service.control.plane.store, service.control.clock).start_pattern("%")
    assert (await service.ask(f"/cache-clear-status/{SERVICE_TOKEN}")).status == 403
    await service.control.restart()
    await cleared(service)
    assert await cached(service) == []


async def test_invalidate_takes_one_page_or_all(service):
    as_operator = {"agent": "curl", "x_prerender_token": SERVICE_TOKEN}
    for path in (PATHS[0], "/never-seen", "/a.css"):
        target = f"/invalidate/{quote(SITE + path, safe='')}"
        assert (await service.ask(target, **as_operator)).status == 200
    assert await cached(service) == list(PATHS[1:])
    assert (await service.ask(f"/invalidate?url={SITE}/a", **as_operator)).status == 400
    assert (await service.proxy.crawl(PATHS[1])).cache_status == "hit"
    assert (await service.ask("/invalidate", **as_operator)).status == 200
    assert (await service.proxy.crawl(PATHS[1])).cache_status == "fwd=miss; detail=invalidated"


async def test_even_an_open_listener_manages_nothing_without_a_token(start_service):
    service = await start_service()
    await fill(service)
    for call in ("/recache", "/sitemap", "/search", "/cache-clear"):
        assert (await service.post(call, token=None, query="%")).status == 403
        assert (await service.post(call, token="wrong", query="%")).status == 401
    for call in ("/invalidate", f"/invalidate/{SITE}{PATHS[0]}"):
        assert (await service.ask(call, agent="curl")).status == 403
    assert await cached(service, token=TOKEN) == list(PATHS)
    assert (await service.proxy.crawl(PATHS[0])).cache_status == "hit"


async def test_without_a_control_plane_pages_are_served_and_calls_say_why_not(service):
    await service.control.__aexit__()
    hit = await service.ask(f"/render/{SITE}{PATHS[0]}?refreshCache=true", x_prerender_token=TOKEN)
    assert hit.cache_status == "hit"
    refused = await service.post("/recache", url=SITE)
    assert (refused.status, "control plane" in refused.text) == (503, True)


@pytest.mark.parametrize("query", [f"{SITE}/%/soon", f"{SITE}/launch/soon"])
async def test_a_clearing_ends_a_remembered_404(service, origin, clock, query):
    origin.serve("/launch/soon", status=404)
    for _ in range(2):
        await service.proxy.crawl("/launch/soon")
    assert origin.hits("/launch/soon") == 1
    clock.advance(1)
    await service.post("/cache-clear", query=query)
    await service.proxy.crawl("/launch/soon")
    assert origin.hits("/launch/soon") == 2
