"""The endpoint is always a mock on loopback."""

import json

import pytest
from aiohttp import web

from control.db import announcements
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from tests.kit.control import SITE
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import Proxy
from tests.kit.renderer import failure, gone, page
from tests.kit.waiting import eventually

KEY = "0123456789abcdef"


@pytest.fixture
async def engine():
    async with ScriptedOrigin() as engine:
        engine.serve("/indexnow", "")
        yield engine


@pytest.fixture
async def control(start_control, engine):
    return await start_control(indexnow={"key": KEY, "endpoint": f"{engine.url}/indexnow"})


async def change(control, *paths):
    for price in (9, 8):
        for path in paths:
            await control.render(path, page(f"<p>{price}", markdown=str(price)))


async def waiting(control):
    query = "SELECT key FROM announcements ORDER BY key"
    keys = await control.plane.store.read(lambda tx: tx.db.column(query))
    return [key.removeprefix(SITE) for key in keys]


async def reaches(control, counter, total):
    """Lets time pass, a second at a time, until then."""

    async def is_reached():
        control.clock.advance(1)
        return (await control.status()).counters[counter] == total

    await eventually(is_reached)


async def test_only_a_real_change_that_is_live_is_announced(control, engine):
    await control.render("/same", page("<p nonce=1>9", markdown="9"))
    await control.render("/same", page("<p nonce=2>9", markdown="9"))
    await control.mark_changed("/same")
    await control.render("/same", failure())
    await control.render("/sold", page())
    assert await waiting(control) == []

    await change(control, "/mug")
    await control.render("/sold", gone())
    await reaches(control, "indexnow_announced", 2)
    [sent] = [json.loads(seen.body) for seen in engine.requests]
    assert sorted(sent.pop("urlList")) == [f"{SITE}/mug", f"{SITE}/sold"]
    assert sent == {"host": "shop.example", "key": KEY, "keyLocation": f"{SITE}/{KEY}.txt"}
    assert await waiting(control) == []

    await control.admin("Rollback", url="/mug")
    assert await waiting(control) == ["/mug"]


async def test_a_refused_batch_waits_ever_longer_even_across_a_restart(control, engine):
    async def next_try_in():
        at = await control.plane.store.read(
            lambda tx: tx.db.value("SELECT next_at FROM announcers")
        )
        return at - control.clock.now()

    engine.serve("/indexnow", "", status=429, headers={"Retry-After": "3600"})
    await change(control, "/mug")
    await reaches(control, "indexnow_refusals", 1)
    assert 3000 < await next_try_in() <= 3600

    await control.restart()
    await engine.stop()
    control.clock.advance("1h")
    await reaches(control, "indexnow_refusals", 2)
    assert 120 < await next_try_in() <= 240

    engine.serve("/indexnow", "", status=202)
    await engine.start()
    control.clock.advance("4m")
    await reaches(control, "indexnow_announced", 1)
    assert len(engine.requests) == 2


@pytest.mark.parametrize(
    ("status", "at_fault", "rejected", "most_requests"), [(400, "/p/3", 1, 7), (422, "/p/", 6, 3)]
)
async def test_what_will_never_be_accepted_holds_up_nothing(
    control, engine, status, at_fault, rejected, most_requests
):
    async def answer(request):
        return web.Response(status=status if at_fault in await request.text() else 200)

    engine.handle("/indexnow", answer)
    await change(control, *(f"/p/{n}" for n in range(6)))
    await reaches(control, "indexnow_rejected", rejected)
    assert await waiting(control) == []
    assert len(engine.requests) <= most_requests

    await change(control, "/mug")
    control.clock.advance("1m")
    await reaches(control, "indexnow_announced", 7 - rejected)


async def test_batches_are_bounded_and_keep_a_url_that_changes_meanwhile(control, monkeypatch):
    monkeypatch.setattr(announcements, "BATCH_URLS", 2)
    await change(control, "/a", "/b", "/c")
    store = control.plane.store
    batch = await store.write(announcements.take)
    assert (len(batch.changes), await store.write(announcements.take)) == (2, None)
    again, sent = batch.changes
    await change(control, again)
    await store.write(announcements.accepted, batch)
    assert {"/a", "/b", "/c"} - set(await waiting(control)) == {sent.removeprefix(SITE)}


async def test_nothing_is_queued_without_a_key_or_in_shadow_mode(control):
    control.change_settings(serve={"mode": "shadow"})
    await change(control, "/mug")
    control.change_settings(serve={"mode": "on"}, indexnow={"key": None})
    await change(control, "/cup")
    assert await waiting(control) == []


async def test_the_proxy_serves_the_key_file_to_anyone(control, clock):
    async with Proxy(clock, control.tree) as proxy:
        assert (await proxy.ask(f"/{KEY}.txt")).text == KEY
        assert (await proxy.ask("/fedcba9876543210.txt")).status == 404


def test_it_is_off_by_default_and_a_bad_key_is_refused():
    assert check_settings({}).indexnow.key is None
    with pytest.raises(OperatorError, match="8 to 128"):
        check_settings({"indexnow": {"key": "a/b"}})
