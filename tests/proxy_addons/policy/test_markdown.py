"""Markdown through the proxy, and in the store."""

import pytest

from proxy_addons.policy.messages import prefers_markdown
from tests.kit.control import SITE, Control
from tests.kit.origin import SHELL
from tests.kit.proxy import Proxy
from tests.kit.renderer import page

MARKDOWN = {"accept": "text/markdown"}
MUG = page("<h1>Mug</h1>", markdown="# Mug\n")


@pytest.mark.parametrize(
    ("accept", "is_preferred"),
    [
        ("text/markdown", True),
        ("Text/Markdown; charset=utf-8", True),
        ("text/html, text/markdown", True),
        ("text/markdown;q=0.9, text/html;q=0.8, */*", True),
        ("text/markdown;q=0.5, text/html", False),
        ("text/markdown;q=0.5, */*", False),
        ("text/markdown;q=0", False),
        ("text/markdown;q=high", False),
        ("text/*", False),
        ("*/*", False),
        ("", False),
    ],
)
def test_markdown_has_to_be_named_and_not_outranked(accept, is_preferred):
    assert prefers_markdown(accept.encode()) is is_preferred


async def test_it_has_its_own_validator_and_the_pages_freshness(plane, proxy, clock):
    await plane.render("/mug", MUG)
    html, text = await proxy.crawl("/mug"), await proxy.crawl("/mug", **MARKDOWN)
    assert (html.text, text.text) == ("<h1>Mug</h1>", "# Mug\n")
    assert text.headers["content-type"] == "text/markdown; charset=utf-8"
    assert all("Accept" in reply.headers["vary"].split(", ") for reply in (html, text))

    async def status_with(reply):
        return (await proxy.crawl("/mug", if_none_match=reply.headers["etag"], **MARKDOWN)).status

    assert (await status_with(html), await status_with(text)) == (200, 304)
    await plane.render("/mug", page("<h1 class=new>Mug</h1>", markdown="# Mug\n"))
    assert await status_with(text) == 304

    await plane.admin("Revalidate", url="/mug")
    assert (await proxy.crawl("/mug", **MARKDOWN)).cache_status == "hit; detail=stale"
    await plane.mark_changed("/mug")
    wrong = await proxy.crawl("/mug", **MARKDOWN)
    assert (wrong.text, wrong.cache_status) == (SHELL, "fwd=miss; detail=changed")


async def test_any_client_may_ask_for_it_unless_it_is_turned_off(plane, proxy):
    await plane.renderer(script=lambda job, device: MUG)
    wire = await proxy.connect()
    assert (await wire.ask("/mug", agent="curl", **MARKDOWN)).text == "# Mug\n"
    assert (await wire.ask("/mug", agent="curl")).text == SHELL
    assert (await wire.ask("/mug", agent="curl", x_prerender="1", **MARKDOWN)).text == SHELL
    proxy.change_settings(serve={"markdown": False})
    assert (await wire.ask("/mug", agent="curl", **MARKDOWN)).text == SHELL
    assert (await proxy.crawl("/mug", **MARKDOWN)).text == "<h1>Mug</h1>"


async def test_it_is_shared_rolled_back_and_deleted_with_its_page(clock, origin, store_settings):
    async with Control(clock, site=SITE, origin=origin.url, **store_settings) as control:

        async def bodies():
            return await control.plane.store.read(
                lambda tx: len(tx.db.rows("SELECT 1 FROM bodies"))
            )

        for version in ("1", "2", "3", "3"):
            desktop, mobile = (page(f"<{tag}>{version}", markdown=version) for tag in "bi")
            await control.render("/mug", desktop=desktop, mobile=mobile)
        assert await bodies() == 2 * 3  # this and the last: two pages and one Markdown each

        await control.admin("Rollback", url="/mug")
        async with Proxy(clock, control.tree) as proxy:
            assert (await proxy.crawl("/mug", **MARKDOWN)).text == "2"
        assert await bodies() == 3
        await control.admin("Purge", url="/mug")
        assert await bodies() == 0
