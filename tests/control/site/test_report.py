"""The site report, on a site with one planted fault of each kind."""

import csv
import io

import grpc
import pytest

from control.db import templates
from control.model.fault_kinds import FaultKind
from control.model.site_faults import common_cause
from control.reports.exports import as_csv
from prerender_core.rpc import bearer
from protos import site_pb2 as pb
from protos.admin_pb2_grpc import AdminStub
from protos.baseline_pb2 import Template
from protos.render_pb2 import Job
from tests.kit.control import SITE, TOKEN
from tests.kit.renderer import failure, gone, page, redirect
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually
from tests.kit.website import PROSE, html, product, rendered, script_for

ALTERNATES = "<link rel=alternate hreflang=en href=/en><link rel=alternate hreflang=de href=/de>"
CLEAN = {
    "/mug": html("Mug", "/", head=product(), body=f"{PROSE} <s>€15</s> 12,50 €"),
    "/en": html("Kettle", head=ALTERNATES),
    "/de": html("Kettle", head=ALTERNATES, description="Ein Kessel.").replace("=en>", "=de>", 1),
    "/fr": html("Bouilloire"),
    "/mugs": html("Mugs"),
    "/mugs?page=2": html("Mugs"),
    "/logo": html("Logo", h1=None, body=f"<h1><img alt=Shop></h1>{PROSE}"),
    "/new": html("Only reached through a redirect"),
}
PLANTED = {
    "/no-title": ("missing_title", html("A", title=None)),
    "/no-description": ("missing_description", html("B", description=None)),
    "/no-h1": ("missing_h1", html("C", h1=None)),
    "/title-1": ("duplicate_title", html("D1", title="=Shop")),
    "/title-2": ("duplicate_title", html("D2", title="=shop")),
    "/description-1": ("duplicate_description", html("E1", description="Welcome")),
    "/description-2": ("duplicate_description", html("E2", description="Welcome")),
    "/h1-1": ("duplicate_h1", html("F1", h1="Offers")),
    "/h1-2": ("duplicate_h1", html("F2", h1="Offers")),
    "/thin": ("near_empty", html("G", *["/mug"] * 30, body="Coming soon.")),
    "/huge": ("near_size_limit", html("H", head=f"<style>{' ' * 1_900_000}</style>")),
    "/throws": ("script_error", rendered(f"{SITE}/throws", html("I"), error="TypeError: x")),
    "/reviews": (
        "failed_request",
        rendered(f"{SITE}/reviews", html("J"), failed=[f"GET {SITE}/api/7?v=2: status 500"]),
    ),
    "/lost": ("soft_404", html("Page not found", body="Sorry.")),
    "/slow": ("render_failing", failure()),
    "/links-dead": ("broken_link", html("K", "/dead", "/mug", "/never-rendered", "/terms.pdf")),
    "/links-old": ("redirected_link", html("L", "/old")),
    "/orphan": ("orphan", html("M", "/orphan")),
    "/moved": ("sitemap_redirect", redirect(f"{SITE}/mug")),
    "/removed": ("sitemap_gone", gone(410)),
    "/private": ("sitemap_noindex", html("Mug", head="<meta name=robots content=noindex>")),
    "/copy": ("sitemap_canonical", html("Mug", head="<link rel=canonical href=/mug>")),
    "/one-way": ("hreflang_one_way", html("N", head="<link rel=alternate hreflang=fr href=/fr>")),
    "/bad-json": ("invalid_json_ld", html("O", head=product().replace('"EUR"', "EUR"))),
    "/no-stock": ("incomplete_product", html("P", head=product(availability=None))),
    "/old-price": ("price_mismatch", html("Q", head=product(), body=f"{PROSE} <s>12.50</s> €9")),
    "/less": ("device_mismatch", {"desktop": html("R", body=PROSE * 5), "mobile": html("R")}),
}
UNLINKED = {"/lost", "/orphan", "/moved", "/removed", "/new"}


@pytest.fixture
async def control(start_control):
    """These renders record no inputs, so the probe could watch none of their pages."""
    return await start_control(probe={"enabled": False})


@pytest.fixture
async def planted(control, origin):
    pages = CLEAN | {path: seen for path, (_, seen) in PLANTED.items()}
    pages["/"] = html("Home", *(pages.keys() - UNLINKED))
    await list_urls(control, origin, *(pages.keys() - {"/lost"}))
    await control.visit("/dead", "/old", "/lost")
    await render_all(control, pages | {"/old": redirect(f"{SITE}/new")})
    return pages


def note_a_deploy(tx, name):
    with templates.editing(tx, []) as known:
        known[name] = Template(id=name, deploy_noticed_at=tx.now)


async def render_all(control, pages):
    script = script_for(pages.get)
    grants = await control.claim(1000)
    alike = {}
    for grant in grants:
        job = Job(url=grant.key)
        if isinstance(pages.get(grant.key.removeprefix(SITE)), dict):
            await control.deliver(grant, **{it: script(job, it) for it in grant.devices})
        else:
            alike[grant] = script(job, "desktop")
    await control.deliver_all(alike)


async def findings(control, **filters):
    await control.admin("GetSiteReport")
    listed = await control.admin("ListFindings", **filters)
    return {(it.url.removeprefix(SITE), it.kind) for it in listed.findings}


async def test_every_planted_fault_is_found_and_nothing_else(control, planted):
    assert {kind for kind, _ in PLANTED.values()} == set(FaultKind) - {"unwatched"}
    assert await findings(control) == {(path, kind) for path, (kind, _) in PLANTED.items()}

    report = await control.admin("GetSiteReport")
    by_kind = {it.kind: it for it in report.findings}
    assert list(by_kind) == [kind for kind in FaultKind if kind in by_kind]
    assert (by_kind["duplicate_h1"].urls, by_kind["duplicate_h1"].causes[0].name) == (2, "Offers")
    assert by_kind["failed_request"].causes[0].name == f"GET {SITE}/api/*: status 500"
    assert by_kind["broken_link"].examples == [f"{SITE}/links-dead"]
    assert (report.unchecked_links, report.pages_without_details) == (1, 0)
    assert await findings(control, cause=f"{SITE}/dead") == {("/links-dead", "broken_link")}
    assert await findings(control, cause=f"{SITE}/dea") == set()

    pages, token = [], ""
    while token or not pages:
        listed = await control.admin("ListFindings", page_size=7, page_token=token)
        pages, token = [*pages, *listed.findings], listed.next_page_token
    request = pb.ExportCsvRequest(findings=pb.ListFindingsRequest())
    chunks = AdminStub(control.channel).ExportCsv(request, metadata=bearer(TOKEN))
    rows = list(csv.DictReader(io.StringIO("".join([it.text async for it in chunks]))))
    assert [row["url"] for row in rows] == [it.url for it in pages]
    assert len(rows) == len(PLANTED)
    assert "'=Shop" in [row["causes"] for row in rows]


async def test_what_is_new_since_yesterday_or_a_deploy_and_what_has_been_mended(
    control, origin, clock
):
    pages = {"/": html("Home", "/a", "/b"), "/a": html("A", h1=None), "/b": html("B", title=None)}
    await list_urls(control, origin, *pages)
    await render_all(control, pages)
    assert len(await findings(control, since="24h")) == 2
    with pytest.raises(grpc.aio.AioRpcError, match="no deploy has been noticed"):
        await control.admin("GetSiteReport", since="deploy")

    clock.advance("2d")
    await control.plane.store.write(note_a_deploy, "products")
    clock.advance("1m")
    await render_all(control, pages | {"/b": html("B", h1=None)})
    clock.advance("1m")
    await control.plane.store.write(note_a_deploy, "categories")
    clock.advance("1h")
    for since, new in {"": 1, "deploy": 1, "30m": 0, "3d": 2}.items():
        [finding] = (await control.admin("GetSiteReport", since=since)).findings
        assert (finding.kind, finding.urls, finding.new_urls) == ("missing_h1", 2, new)
    assert await findings(control, since="deploy") == {("/b", "missing_h1")}


async def test_a_fact_that_was_not_recorded_is_no_fault(control, origin, clock):
    pages = {"/": page("old renderer", title="Home"), "/a": html("A"), "/b": page(title="")}
    await list_urls(control, origin, *pages)
    await render_all(control, pages)
    assert await findings(control) == {("/b", "missing_title")}
    report = await control.admin("GetSiteReport")
    assert (report.pages, report.pages_without_details, report.orphans_withheld) == (3, 2, True)

    clock.advance("1m")
    await control.render("/a", rendered(f"{SITE}/a", html("A", description=None)))
    assert ("/a", "missing_description") in await findings(control)
    await control.admin("Rollback", url="/a")
    assert await findings(control) == {("/b", "missing_title")}


@sqlite_only
async def test_a_large_site_is_analysed_in_the_background(control, origin, clock, monkeypatch):
    monkeypatch.setattr("control.site.analyst.SMALL_STORE", 0)
    await list_urls(control, origin, "/")
    await render_all(control, {"/": html("Home", h1=None)})
    assert not (await control.admin("GetSiteReport")).HasField("analysed_at")

    async def counted():
        return (await control.admin("GetSiteReport")).findings

    clock.advance("5m")
    assert [it.kind for it in await eventually(counted)] == ["missing_h1"]
    await control.render("/", rendered(f"{SITE}/", html("Home")))
    assert await counted()
    assert not (await control.admin("GetSiteReport", refresh=True)).findings


@sqlite_only
async def test_bad_requests_name_their_cause(control):
    for method, fields, complaint in [
        ("ListFindings", {"kind": "broken_links"}, "did you mean broken_link"),
        ("ListFindings", {"cause": "a\0"}, "one line"),
        ("ListFindings", {"page_token": "YWZ0ZXI6eA=="}, "page_token"),
        ("GetSiteReport", {"since": "tuesday"}, "neither `deploy` nor a duration"),
        ("ListFetches", {"crawler": "yandexbot"}, "not in crawlers.tracked"),
        ("ListFetches", {"only": "never"}, "never_fetched"),
        ("ExportCsv", {}, "name the list"),
        ("ExportSitemap", {}, "no indexable page"),
        ("Crawl", {"url": "https://other.example/"}, "not one of the configured sites"),
        ("RemoveCrawl", {"url": "/"}, "no crawl starts from"),
    ]:
        with pytest.raises(grpc.aio.AioRpcError, match=complaint):
            await control.admin(method, **fields)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            "GET https://a.test/api/v2/blue-mug: status 404",
            "GET https://a.test/api/v2/*: status 404",
        ),
        (
            "POST https://a.test:81/p/7/stock?x=1:2: reset",
            "POST https://a.test:81/p/*/stock: reset",
        ),
        ("GET https://a.test/r/blue-mug.json: reset", "GET https://a.test/r/*: reset"),
        ("Failed to fetch https://a.test/4f2a.js", "Failed to fetch https://a.test/4f2a.js"),
        ("Minified React error #418", "Minified React error #418"),
    ],
)
def test_a_cause_is_the_same_on_every_page(message, cause):
    assert common_cause(message, f"{SITE}/products/blue-mug") == cause


def test_no_text_can_start_a_formula():
    cells = ["=1+1", " +1", "-1", "@SUM(A1)", "\t=1", "a;=1", 'a;"=1', "a\n=1", "a-b=c", -1]
    [row] = csv.reader(io.StringIO(as_csv([cells]), newline=""))
    assert row[:5] == ["'=1+1", "' +1", "'-1", "'@SUM(A1)", "'\t'=1"]
    assert row[5:] == ["a;'=1", "a;'\"=1", "a\n'=1", "a-b=c", "-1"]
