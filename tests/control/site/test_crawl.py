"""Crawls, and the sitemap that is exported from what they find."""

import asyncio
import re
from collections import Counter, deque
from itertools import combinations

import pytest
from lxml import etree

from control.model.crawling import FRUITLESS_PER_SHAPE, CrawledUrl, choose_links
from prerender_core.clock import iso_time
from prerender_core.rpc import bearer
from protos import site_pb2 as pb
from protos.admin_pb2_grpc import AdminStub
from tests.kit.control import SITE, TOKEN
from tests.kit.renderer import page, redirect
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually
from tests.kit.website import html, rendered, script_for

NOINDEX = "<meta name=robots content=noindex>"
PAGES = {
    "/": html(
        "Home",
        *("/a?utm_source=nav#top", "/old", "/hub", "/dead", "/secret/x", "/account/", "/a.pdf"),
        *("https://other.example/", "mailto:a@shop.example", "<a rel=nofollow href=/cart>Cart</a>"),
    ),
    "/a": html("A", "/", "/a/deep", "/unsubscribe?token=1"),
    "/a/deep": html("Deep", "/lost"),
    "/lost": html("Page not found", body="Sorry."),
    "/old": redirect(f"{SITE}/new", 302),
    "/new": html("New"),
    "/hub": html("Hub", "/behind-hub", head=NOINDEX),
    "/behind-hub": html("Behind", "/hidden", head="<meta name=robots content=index,nofollow>"),
}
INDEXABLE = {"/", "/a", "/a/deep", "/new", "/behind-hub"}


async def known(control, **filters):
    found = await control.admin("SearchUrls", page_size=1000, **filters)
    return {it.key.removeprefix(SITE): it.listed for it in found.urls}


async def listed(control):
    return {path for path, is_listed in (await known(control)).items() if is_listed}


async def exported(control):
    files = {}
    stub = AdminStub(control.channel)
    async for chunk in stub.ExportSitemap(pb.ExportSitemapRequest(), metadata=bearer(TOKEN)):
        files[chunk.file] = files.get(chunk.file, "") + chunk.text
    return {
        name: [[field.text for field in entry] for entry in etree.fromstring(text.encode())]
        for name, text in files.items()
    }


async def test_a_crawl_stays_within_the_rules_and_keeps_its_pages(start_control, origin, clock):
    origin.serve("/robots.txt", "User-agent: *\nDisallow: /secret/", content_type="text/plain")
    routes = [{"name": "me", "prefix": "/account/", "mode": "pass"}]
    control = await start_control(routes=routes, probe={"enabled": False})
    await control.renderer(slots=8, script=script_for(PAGES.get))
    done = await control.admin("Crawl", url="/")
    assert (done.done, done.found, done.added, done.failed, done.problem) == (True, 9, 9, 0, "")
    assert done.skipped == {"nofollow": 2, "not_a_page": 2, "private_link": 1, "robots_txt": 1}
    assert (await known(control)).keys() == INDEXABLE | {"/old", "/hub", "/dead", "/lost"}
    assert await listed(control) == INDEXABLE
    assert {loc for loc, _ in (await exported(control))["sitemap.xml"]} == {
        SITE + path for path in INDEXABLE
    }
    # They are in no sitemap, so a sitemap can neither lose them nor be blamed for them.
    await list_urls(control, origin, "/a")
    await control.admin("RemoveSitemap", url="/sitemap.xml")
    report = await control.admin("GetSiteReport")
    assert [it.kind for it in report.findings] == ["soft_404", "broken_link", "redirected_link"]
    assert report.findings[1].examples == [f"{SITE}/", f"{SITE}/a/deep"]

    async def only_pages_are_left():
        clock.advance("2h")
        return (await known(control)).keys() == INDEXABLE

    clock.advance("31d")
    await eventually(only_pages_are_left)
    assert (await control.admin("RemoveCrawl", url="/")).unlisted == len(INDEXABLE)
    assert not (await control.admin("ListCrawls")).crawls


@sqlite_only
async def test_an_endless_calendar_ends_and_a_restart_loses_nothing(control):
    def pages(path):
        if month := re.fullmatch(r"/calendar/(\d+)/(\d+)", path):
            number = int(month[1]) * 12 + int(month[2]) - 1
            near = (f"/calendar/{n // 12}/{n % 12 + 1}" for n in (number - 1, number + 1))
            return html(path, *near, *(["/events/fair"] if path == "/calendar/2027/3" else []))
        return html(path, "/calendar/2027/1")

    first = await control.renderer()
    call = asyncio.create_task(control.admin("Crawl", url="/"))
    job = await first.next_job()
    await first.finish(job, rendered(job.url, pages("/")))
    await first.next_job()
    call.cancel()
    await control.restart()
    await control.renderer(slots=8, script=script_for(pages))

    async def finished():
        [crawl] = (await control.admin("ListCrawls")).crawls
        return crawl if crawl.done else None

    done = await eventually(finished, 120)
    assert "/events/fair" in await listed(control)
    assert done.skipped["endless"] == 2
    assert FRUITLESS_PER_SHAPE < done.found < FRUITLESS_PER_SHAPE + 10


@sqlite_only
@pytest.mark.parametrize(
    ("limit", "settings", "found", "skipped"),
    [
        ({"max_depth": 0}, {}, 1, {"max_depth": 300}),
        ({"max_pages": 4}, {}, 4, {"max_pages": 297}),
        ({}, {"discovery": {"budget": 3}}, 3, {"discovery_budget": 298}),
        ({}, {}, 301, {}),
    ],
)
async def test_each_limit_is_counted_by_name(start_control, limit, settings, found, skipped):
    control = await start_control(guard={"hold_routes": False}, **settings)
    pages = {"/": html("Home", *(f"/p/{n}" for n in range(300)))}
    await control.renderer(slots=100, script=script_for(pages.get))
    done = await control.admin("Crawl", url="/", **limit)
    assert (done.found, done.added, done.skipped) == (found, found, skipped)


async def test_a_crawl_that_is_kept_on_follows_the_site_as_it_changes(control, clock):
    pages = {"/": html("Home", "/a", "/b"), "/a": html("A"), "/b": html("B"), "/c": html("C")}
    await control.renderer(slots=8, script=script_for(pages.get))
    await control.admin("Crawl", url="/", follow=True)

    async def lists(*paths):
        async def has_them():
            clock.advance(2)
            return await listed(control) == set(paths)

        await eventually(has_them)

    pages["/"] = html("Home", "/a", "/c")
    clock.advance(1)
    await control.admin("RenderNow", url="/")
    await lists("/", "/a", "/b", "/c")
    del pages["/a"]
    await control.admin("RenderNow", url="/a")
    await lists("/", "/b", "/c")
    clock.advance("1d")
    await lists("/", "/c")


@sqlite_only
async def test_a_crawl_says_why_it_cannot_go_on(control, origin):
    await list_urls(control, origin, "/a")
    await control.render("/a", page())  # as an earlier release would have stored it
    call = asyncio.create_task(control.admin("Crawl", url="/missing"))

    async def problem():
        return "".join(it.problem for it in (await control.admin("ListCrawls")).crawls)

    assert "no renderer" in await eventually(problem)
    await control.renderer(script=script_for(PAGES.get))
    assert "the origin says 404" in (await call).problem
    await control.admin("Crawl", url="/")
    assert "/a/deep" in await listed(control)


async def test_lastmod_moves_only_with_the_content(control, clock, monkeypatch):
    async def render(path, nonce, text):
        seen = rendered(
            SITE + path, html(path, head=f"<meta name=n content={nonce}>"), markdown=text
        )
        await control.render(path, seen)

    began = iso_time(clock.now())
    for path in ("/a?x=1&y='", "/b", "/c"):
        await render(path, 1, "Mug")
    clock.advance("1h")
    await render("/b", 2, "Mug")
    await control.admin("Purge", url="/b")
    await render("/b", 3, "Mug")
    await render("/c", 2, "Mug, now blue")
    entries = [
        [f"{SITE}/a?x=1&y=%27", began],
        [f"{SITE}/b", began],
        [f"{SITE}/c", iso_time(clock.now())],
    ]
    assert await exported(control) == {"sitemap.xml": entries}
    monkeypatch.setattr("control.reports.exports.MOST_ENTRIES", 2)
    assert await exported(control) == {
        "sitemap.xml": entries[:2],
        "sitemap-2.xml": entries[2:],
        "sitemap-index.xml": [[f"{SITE}/sitemap.xml"], [f"{SITE}/sitemap-2.xml"]],
    }


def walk(links_of, is_empty=lambda path: False):
    """Apply the rule alone to a site, from its home page, with no limit on depth."""
    places, spent, waiting = {f"{SITE}/": CrawledUrl(0)}, Counter(), deque([f"{SITE}/"])
    while waiting and len(places) < 5000:
        key = waiting.popleft()
        links = dict.fromkeys(SITE + path for path in links_of(key.removeprefix(SITE)))
        new = [link for link in links if link not in places]
        chosen = choose_links(
            key, places[key], new, spent, depth=1, has_offers=False, is_empty=is_empty(key)
        )
        spent.update(place.shape for place in chosen.values())
        places |= chosen
        waiting += chosen
    return {key.removeprefix(SITE) for key in places}


MONTHS = "january february march april may june july august september october november december"


@pytest.mark.parametrize(
    ("month", "day"),
    [
        ("/calendar/{y}/{m:02}", "/calendar/{y}/{m:02}/{d:02}"),
        ("/calendar?month={m}&year={y}", "/day?date={y}-{m:02}-{d:02}"),
        ("/events/{name}-{y}", "/events/{d}-{name}-{y}"),
        ("/agenda?offset={n}", "/agenda?offset={n}&show={d}"),
    ],
)
def test_calendars_end_however_they_are_spelt(month, day):
    def spelt(pattern, n, d=1):
        return pattern.format(y=2027 + n // 12, m=n % 12 + 1, name=MONTHS.split()[n % 12], n=n, d=d)

    months = {spelt(month, n): n for n in range(-900, 900)}

    def links_of(path):
        if (n := months.get(path)) is None:
            return [spelt(month, 0)]
        return [spelt(month, n - 1), spelt(month, n + 1), *(spelt(day, n, d) for d in range(1, 29))]

    assert len(walk(links_of)) < 150


def test_a_long_list_is_followed_to_its_end_through_a_thicket_of_facets():
    facets = [f"{name}={value}" for name in "abcdefgh" for value in range(4)]

    def links_of(path):
        if not path.startswith("/shop"):
            return ["/shop"]
        chosen = [it for it in path.partition("?")[2].split("&") if it in facets]
        number = int(path.partition("page=")[2] or 1)
        narrower = [sorted({*chosen, facet}) for facet in facets]
        wider = combinations(chosen, max(0, len(chosen) - 1))
        return [
            *(f"/shop?{'&'.join(it)}".rstrip("?") for it in (*narrower, *wider)),
            *(f"/products/{number * 10 + n}" for n in range(10)),
            *([f"/shop?page={number + 1}"] if number < 200 and not chosen else []),
        ]

    found = walk(links_of)
    assert sum(path.startswith("/products/") for path in found) == 2000
    assert len(found) < 2400


def test_a_list_is_not_paged_far_past_its_end():
    def number(path):
        return int(path.partition("page=")[2] or 1)

    def links_of(path):
        products = [f"/products/{n}"] if 0 < (n := number(path)) <= 80 else []
        return [f"/?page={n - 1}", f"/?page={n + 1}", *products] if "products" not in path else []

    found = walk(links_of, is_empty=lambda path: not 0 < number(path) <= 80)
    assert "/products/80" in found
    assert len(found) < 170


def test_a_relative_link_on_a_page_that_answers_anywhere_ends():
    assert len(walk(lambda path: [f"{path}help/"])) == 3
