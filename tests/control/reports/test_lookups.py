"""Search, a URL's history, and what a crawler would get."""

from contextlib import AsyncExitStack

import grpc
import pytest

from control.db.history import KEPT_CHARACTERS
from tests.kit.control import SITE
from tests.kit.proxy import Proxy
from tests.kit.renderer import failure, page
from tests.kit.services import RedisServer
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import sqlite_only


async def test_search_by_prefix_text_state_route_and_mark(start_control, origin):
    control = await start_control(routes=[{"name": "news", "prefix": "/news/"}])
    await list_urls(control, origin, "/news/Rain", "/news/sun", "/p/1_a", "/p/12a", "/p/商品")
    await control.render("/p/12a", page())
    await control.render("/news/sun", failure())
    await control.mark_changed("/p/1_a")

    async def found(**asked):
        answer = await control.admin("SearchUrls", **asked)
        return [url.key.removeprefix(SITE) for url in answer.urls]

    assert await found(query="/p/1") == ["/p/12a", "/p/1_a"]
    assert await found(query="rAIN") == ["/news/Rain"]
    assert await found(query="1_a") == await found(changed=True) == ["/p/1_a"]
    assert await found(query="商") == ["/p/%E5%95%86%E5%93%81"]
    assert await found(query="' OR 1=1 --") == []
    assert await found(state="fresh") == ["/p/12a"]
    assert await found(state="retrying") == ["/news/sun"]
    assert await found(state="due", route="news") == ["/news/Rain"]
    assert await found(state="held") == []
    with pytest.raises(grpc.aio.AioRpcError, match="'late' is not a state"):
        await found(state="late")
    with pytest.raises(grpc.aio.AioRpcError, match="no route 'new'; did you mean news"):
        await found(route="new")

    keys, token = [], ""
    while not keys or token:
        answer = await control.admin("SearchUrls", page_size=2, page_token=token)
        keys, token = [*keys, *(url.key for url in answer.urls)], answer.next_page_token
    assert keys == [SITE + path for path in await found()]


async def test_a_history_is_newest_first_and_stops_growing(control):
    await control.render("/a", page())
    await control.mark_changed("/a")
    await control.render("/a", failure("timeout"))

    events = (await control.admin("GetUrlHistory", url="/a")).events
    assert [it.event for it in events] == ["failed", "change_found", "rendered", "first_seen"]
    assert "timeout" in events[0].reason

    for _ in range(30):
        await control.admin("Revalidate", url="/a")
    *kept, _ = (await control.admin("GetUrlHistory", url="/a")).events
    assert {(it.event, it.reason) for it in kept} == {("revalidated", "operator")}
    assert len(kept) == KEPT_CHARACTERS // len("1800000000 revalidated operator\n")


@sqlite_only
async def test_prospects_follow_the_page_and_the_rollout(start_control):
    control = await start_control(serve={"rollout": [{"crawlers": "bingbot", "mode": "shadow"}]})
    await control.render("/a", page())

    async def gets(path, crawler=""):
        prospect = (await control.admin("Explain", url=path, crawler=crawler)).prospects[0]
        return prospect.decision, prospect.reason

    assert await gets("/a") == ("hit", "fresh")
    assert await gets("/a", "Bingbot") == ("shadow", "fresh")
    assert await gets("/a", "Mozilla/5.0 (compatible; bingbot/2.0)") == ("shadow", "fresh")
    with pytest.raises(grpc.aio.AioRpcError, match="no crawler 'bngbot'; did you mean bingbot"):
        await gets("/a", "bngbot")
    assert await gets("/app.js") == ("bypass", "asset")
    await control.mark_changed("/a")
    assert await gets("/a") == ("miss", "changed")


@sqlite_only
@pytest.mark.parametrize("shared", [False, True], ids=["node_file", "redis"])
async def test_explain_sees_the_404_that_a_proxy_remembers(start_control, origin, clock, shared):
    async with AsyncExitStack() as stack:
        settings = {"negative": {"timeout": "10s", "replicate": shared}}
        if shared:
            settings["redis"] = {"url": stack.enter_context(RedisServer()).url}
        control = await start_control(**settings)
        proxy = await stack.enter_async_context(Proxy(clock, control.tree))
        origin.serve("/dead", "<h1>Gone</h1>", status=410)

        async def explained():
            prospect = (await control.admin("Explain", url="/dead")).prospects[0]
            return prospect.decision, prospect.reason, "410" in prospect.detail

        assert await explained() == ("miss", "new", False)
        await proxy.crawl("/dead")
        assert (await proxy.crawl("/dead")).cache_status == "hit; detail=negative"
        assert await explained() == ("hit", "negative", True)

        clock.advance("7h")
        assert await explained() == ("miss", "new", False)
        await proxy.crawl("/dead")
        clock.advance("1s")
        await control.admin("Purge", url="/dead")
        assert await explained() == ("miss", "new", False)


@sqlite_only
async def test_explain_promises_no_render_while_discovery_is_off(start_control):
    control = await start_control(discovery={"enabled": False}, serve={"on_miss": "retry_later"})
    detail = (await control.admin("Explain", url="/a")).prospects[0].detail
    assert "discovery is off" in detail
    assert "503" not in detail
