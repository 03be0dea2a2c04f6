"""The site report and a crawl, on a site whose pages are all made by a script in Chromium."""

import re
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from control.model.fault_kinds import FaultKind
from renderer.engine import Engine
from tests.kit.control import SITE
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually
from tests.kit.website import PROSE, html, product

SHELL = """<!doctype html><html lang=en><meta name=viewport content="width=device-width">
<link rel=stylesheet href=/shop.css><body><script type=module src=/shop.js></script>"""
SCRIPT = """
const answer = await fetch(`/api${location.pathname}`);
const page = answer.ok && (await answer.json());
if (page) {
  const made = new DOMParser().parseFromString(page.html, "text/html");
  document.head.append(...made.head.children);
  document.body.append(...made.body.children);
  if (innerWidth < 600) document.querySelector(".wide")?.remove();
  if (location.pathname === "/reviews") fetch("/api/reviews/7");
  if (location.pathname === "/live") document.body.append(await (await fetch("/stock")).text());
  if (location.pathname === "/throws") page.basket.show();
}
"""
ALTERNATES = "<link rel=alternate hreflang=en href=/en><link rel=alternate hreflang=de href=/de>"
CLEAN = {
    "/mug": html("Mug", "/", head=product(), body=f"{PROSE} <i class=was>€15</i> 12,50 €"),
    "/en": html("Kettle", head=ALTERNATES),
    "/de": html("Kessel", head=ALTERNATES),
}
# A path's faults, and its page or the origin's status for it.
PLANTED = {
    "/bare": (
        "missing_title missing_description missing_h1",
        html("A", title=None, description=None, h1=None),
    ),
    "/twin-1": ("duplicate_title duplicate_description duplicate_h1", html("Twin")),
    "/twin-2": (
        "duplicate_title duplicate_description duplicate_h1",
        html("Twin", body=PROSE * 2),
    ),
    "/thin": ("near_empty", html("G", body="This page is coming soon.")),
    "/huge": ("near_size_limit", html("H", head=f"<meta name=state content={'x' * 1_900_000}>")),
    "/throws": ("script_error", html("I")),
    "/reviews": ("failed_request", html("J")),
    "/live": ("unwatched", html("L")),
    "/withdrawn": ("soft_404 sitemap_gone", None),
    "/broken": ("render_failing", 500),
    "/links": ("broken_link redirected_link", html("K", "/removed", "/moved")),
    "/orphan": ("orphan", html("M")),
    "/moved": ("sitemap_redirect", 301),
    "/removed": ("sitemap_gone", 410),
    "/private": ("sitemap_noindex", html("N", head="<meta name=robots content=noindex>")),
    "/copy": ("sitemap_canonical", html("O", head="<link rel=canonical href=/mug>")),
    "/one-way": ("hreflang_one_way", html("P", head="<link rel=alternate hreflang=de href=/de>")),
    "/bad-json": ("invalid_json_ld", html("Q", head=product().replace('"EUR"', "EUR"))),
    "/no-stock": ("incomplete_product", html("R", head=product(availability=None))),
    "/sale": (
        "price_mismatch",
        html("S", head=product(), body=f"{PROSE} <i class=was>12.50</i> €9"),
    ),
    "/less": ("device_mismatch", html("T", body=f"{PROSE} <span class=wide>{PROSE * 4}</span>")),
}
UNLINKED = {"/orphan", "/moved", "/removed", "/withdrawn"}


@pytest.fixture
async def start_shop(start_control, origin):
    """Starts a control plane and a browser for a site, given the HTML that each path shows."""

    async def start(html_of, **settings):
        async def answer(request):
            if not request.path.startswith("/api/"):
                return web.Response(text=SHELL, content_type="text/html")
            found = html_of(request.path.removeprefix("/api"))
            return web.json_response({"html": found}, status=200 if found else 404)

        async def render(job, device):
            return (await engine.render(job.url, device)).result

        origin.handle("*", answer)
        origin.serve("/robots.txt", status=404)
        origin.serve("/shop.js", SCRIPT, content_type="text/javascript")
        origin.serve("/shop.css", ".was {text-decoration: line-through}", content_type="text/css")
        control = await start_control(renderer={"timeout": "60s"}, **settings)
        engine = await stack.enter_async_context(Engine(control.settings))
        await control.renderer(slots=2, script=render)
        return control

    async with AsyncExitStack() as stack:
        yield start


async def test_every_planted_fault_is_found_and_nothing_on_the_clean_pages(start_shop, origin):
    pages = CLEAN | {path: page for path, (_, page) in PLANTED.items()}
    pages["/"] = html("Home", *(pages.keys() - UNLINKED))
    control = await start_shop(
        pages.get, guard={"hold_routes": False}, probe={"never_repeat": ["*/stock"]}
    )
    origin.serve("/stock", "Only 17 left in stock", content_type="text/plain")
    for path, page in pages.items():
        if isinstance(page, int):
            origin.serve(path, status=page, headers={"Location": "/mug"})
    await list_urls(control, origin, *pages)

    async def is_rendered():
        return all(it.outcome for it in (await control.admin("SearchUrls")).urls)

    await eventually(is_rendered, 150)
    await control.admin("GetSiteReport")
    found = (await control.admin("ListFindings")).findings
    planted = {(path, kind) for path, (kinds, _) in PLANTED.items() for kind in kinds.split()}
    assert {(it.url.removeprefix(SITE), it.kind) for it in found} == planted
    assert {kind for _, kind in planted} == set(FaultKind)
    templates = {it.kind: it.template for it in found}
    assert templates["orphan"] == templates["near_empty"] != templates["unwatched"]
    said = {it.kind: (*it.causes, it.detail) for it in found}
    assert said["price_mismatch"] == ("offers 12.50 EUR, shows €9",)
    assert said["script_error"][0].startswith("TypeError: Cannot read properties of undefined")


async def test_a_site_with_no_sitemap_and_an_endless_calendar_is_crawled(start_shop, monkeypatch):
    monkeypatch.setattr("control.model.crawling.FRUITLESS_PER_SHAPE", 6)
    pages = {
        "/": html("Home", "/shop", "/calendar/2027/1"),
        "/shop": html("Shop", "/products/mug", "/products/bowl"),
        "/products/mug": html("Mug", "/products/jug"),
        "/products/bowl": html("Bowl", "/"),
        "/products/jug": html("Jug", "/shop"),
        "/events/fair": html("Fair"),
    }

    def html_of(path):
        if month := re.fullmatch(r"/calendar/(\d+)/(\d+)", path):
            number = int(month[1]) * 12 + int(month[2]) - 1
            near = (f"/calendar/{n // 12}/{n % 12 + 1}" for n in (number - 1, number + 1))
            return html(path, *near, *(["/events/fair"] if path == "/calendar/2027/3" else []))
        return pages.get(path)

    control = await start_shop(html_of, devices={"default": ["desktop"]})
    crawl = await control.admin("Crawl", url="/")
    assert (crawl.done, crawl.failed, crawl.skipped) == (True, 0, {"endless": 2})
    listed = [it.key for it in (await control.admin("SearchUrls")).urls if it.listed]
    assert {key for key in listed if "calendar" not in key} == {SITE + path for path in pages}
