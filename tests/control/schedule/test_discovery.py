from protos.edge_pb2 import Visit
from tests.kit.sitemaps import list_urls


async def refusals(control):
    counters = (await control.status()).counters
    return {name: count for name, count in counters.items() if name.startswith("refused_")}


async def test_only_a_miss_that_the_origin_answered_adds_a_url(control):
    await control.visit("/seen", kind=Visit.KIND_SEEN)
    await control.visit("/gone", kind=Visit.KIND_GONE)
    await control.visit("/page", "/page?utm_source=x", "/logo.png")
    assert await control.render_due() == ["/page"]


async def test_discovery_can_be_turned_off(start_control):
    control = await start_control(discovery={"enabled": False})
    assert (await control.await_render("/a")).reason == "discovery_off"
    assert await control.states() == {}


async def test_what_robots_txt_disallows_is_skipped(control, origin):
    rules = "\ufeffUser-agent: *\r\nDisallow: /cart\r\nDisallow: /*?sort=\r\n"
    origin.serve("/robots.txt", rules, content_type="text/plain")
    await control.visit("/cart/1", "/shoes?sort=price", "/shoes")
    assert await control.render_due() == ["/shoes"]
    assert await refusals(control) == {"refused_robots_txt": 2}
    assert origin.hits("/robots.txt") == 1


async def test_discovery_has_a_rate(start_control, clock):
    control = await start_control(discovery={"per_minute": 4})
    await control.visit(*(f"/a/{n}" for n in range(10)))
    clock.advance("30s")
    await control.visit(*(f"/b/{n}" for n in range(10)))
    assert await control.states() == {"due": 6}
    assert await refusals(control) == {"refused_discovery_rate": 14}


async def test_the_budget_counts_unlisted_urls_across_a_restart(start_control, origin):
    control = await start_control(discovery={"budget": 3})
    await list_urls(control, origin, "/listed/1", "/listed/2")
    await control.visit("/1", "/2")
    await control.restart()
    await control.visit("/3", "/4", "/5", "/listed/1")
    assert (await control.status()).total == 5
    assert await refusals(control) == {"refused_discovery_budget": 2}
