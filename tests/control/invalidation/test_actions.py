from control.model.decision import Outcome
from prerender_core.freshness import Freshness, freshness
from prerender_core.settings.values import DAY
from tests.kit.renderer import page
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually


async def worth(control, path, device="desktop"):
    reading = await control.read(path, device)
    return reading.page and freshness(reading.page, reading, 7 * DAY, control.clock.now())


async def test_revalidate_only_ever_shortens_a_pages_life(control, clock):
    await control.render("/a", page())
    assert (await control.admin("Revalidate", url="/a")).pages == 2
    assert await worth(control, "/a") is Freshness.STALE
    clock.advance("8d")
    await control.admin("Revalidate", url="/a")
    assert await worth(control, "/a") is Freshness.EXPIRED


async def test_only_a_render_granted_after_the_change_ends_it(control):
    await control.render("/a", page("old"))
    await control.admin("Revalidate", url="/a")
    [early] = await control.claim()
    await control.mark_changed("/a")
    await control.admin("Revalidate", url="/a")
    assert await control.deliver(early, page("also old")) is Outcome.SUPERSEDED
    assert await worth(control, "/a") is Freshness.CHANGED
    assert (await control.admin("GetSnapshot", url="/a")).html == "old"
    assert await control.render_due() == ["/a"]
    assert await worth(control, "/a") is Freshness.FRESH
    assert (await control.status()).due_changed == 0


async def test_a_revalidate_during_a_render_is_not_lost(control):
    await control.visit("/a")
    [grant] = await control.claim()
    await control.admin("Revalidate", url="/a")
    await control.deliver(grant, page())
    assert await worth(control, "/a") is Freshness.STALE
    assert await control.states() == {"due": 1}


async def test_a_purge_deletes_pages_and_beats_a_render_in_flight(control, clock):
    await control.render("/a", page())
    await control.admin("Revalidate", url="/a")
    [grant] = await control.claim()
    assert (await control.admin("Purge", url="/a")).pages == 2
    await control.deliver(grant, page())
    reading = await control.read("/a")
    assert (reading.page, reading.purged_at) == (None, clock.now())
    assert await control.states() == {"due": 1}


async def test_purge_by_prefix(control):
    await control.visit("/shoes/1", "/shoes/2", "/shoes_")
    await control.render_due()
    purged = await control.admin("Purge", url="/shoes/", prefix=True)
    assert (purged.urls, purged.pages) == (2, 4)
    assert await worth(control, "/shoes_") is Freshness.FRESH


async def test_new_routes_apply_to_known_urls(control, origin):
    await list_urls(control, origin, "/news/1", "/account/1")
    await control.render_due()
    news = {"name": "news", "prefix": "/news/", "interval": "1h"}
    await control.restart(routes=[news, {"name": "account", "prefix": "/account/", "mode": "pass"}])
    await control.reaches("/account/1", "suppressed")
    row = await control.row("/news/1")
    assert (row.route, row.cadence) == ("news", 3600)
    assert row.due_at <= control.clock.now() + 3600


async def test_a_start_with_the_wrong_site_loses_no_page(control):
    await control.render("/a", page())
    right = control.tree["site"]
    await control.restart(site="https://typo.example")

    async def parked():
        return await control.states() == {"suppressed": 1}

    await eventually(parked)
    assert await control.claim() == []
    await control.restart(site=right)
    await control.reaches("/a", "due")
    assert await worth(control, "/a") is Freshness.FRESH
    assert (await control.status()).unserved == 0
