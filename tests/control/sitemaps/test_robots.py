import asyncio

import pytest
from aiohttp import web

from control.sitemaps import robots as robots_module
from control.sitemaps.download import unpack
from control.sitemaps.robots import MAX_LENGTH, Robots, read_robots
from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from tests.kit.control import SITE
from tests.kit.origin import ScriptedOrigin
from tests.kit.waiting import eventually

NO_CART = "User-agent: *\nDisallow: /cart"


@pytest.fixture
async def allowed(origin, clock, monkeypatch):
    """Lists which of /cart and /shoes robots.txt allows."""
    monkeypatch.setattr(robots_module, "LONGEST_WAIT", 30)
    tree = {"site": SITE, "origin": origin.url, "renderer": {"allow_hosts": ["127.0.0.1"]}}
    settings = LiveSettings(check_settings(tree))
    locate = settings.current.served.locate_claimed
    async with Upstreams(settings) as upstreams, Robots(upstreams, settings, clock) as robots:

        async def allowed():
            return [path for path in ("/cart", "/shoes") if await robots.allows(locate(path))]

        yield allowed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_robots_txt_as_people_save_it(encoding):
    robots = read_robots(unpack("User-agent: *\r\nDisallow: /café/\r\n".encode(encoding)).text)
    assert not robots.can_fetch(f"{SITE}/caf%C3%A9/1", "*")
    assert robots.can_fetch(f"{SITE}/tea/1", "*")


def test_the_size_limit_leaves_no_half_of_a_rule():
    start, cut_off = b"User-agent: *\nDisallow: /cart\n", b"\nDisallow: /"
    content = start.ljust(MAX_LENGTH - len(cut_off), b"#") + cut_off + b"account\n"
    robots = read_robots(content.decode())
    assert not robots.can_fetch(f"{SITE}/cart", "*")
    assert robots.can_fetch(f"{SITE}/account", "*")


@pytest.mark.parametrize("status", [204, 400, 401, 403, 404, 410, 301])
async def test_without_a_robots_txt_everything_is_allowed(allowed, origin, clock, status):
    origin.serve("/robots.txt", NO_CART)
    assert await allowed() == ["/shoes"]
    origin.serve("/robots.txt", "", status=status, headers={"Location": "/robots.txt"})
    clock.advance("1h")
    assert await allowed() == ["/cart", "/shoes"]


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_a_server_in_trouble_allows_nothing_but_what_it_did(allowed, origin, clock, status):
    origin.serve("/robots.txt", status=status)
    assert await allowed() == []
    origin.serve("/robots.txt", NO_CART)
    clock.advance("10s")
    assert await allowed() == ["/shoes"]
    origin.serve("/robots.txt", status=status)
    clock.advance("2d")
    assert (await allowed(), origin.hits("/robots.txt")) == (["/shoes"], 3)


async def test_five_redirects_are_followed_even_to_another_host(allowed, origin):
    async with ScriptedOrigin() as other:
        origin.serve("/robots.txt", status=301, headers={"Location": f"{other.url}/1"})
        for hop in range(1, 5):
            other.serve(f"/{hop}", status=302, headers={"Location": f"/{hop + 1}"})
        other.serve("/5", NO_CART)
        assert await allowed() == ["/shoes"]


async def test_a_slow_robots_txt_holds_up_nobody_and_counts_once_it_comes(
    allowed, origin, monkeypatch
):
    async def slowly(_):
        await may_answer.wait()
        return web.Response(text=NO_CART)

    may_answer = asyncio.Event()
    monkeypatch.setattr(robots_module, "LONGEST_WAIT", 0.01)
    origin.handle("/robots.txt", slowly)
    assert await allowed() == []
    may_answer.set()
    assert (await eventually(allowed), origin.hits("/robots.txt")) == (["/shoes"], 1)
