import json
from xml.etree import ElementTree

import pytest

from prerender_cli.check.output import as_junit
from prerender_cli.check.results import CheckedPage, PageSummary, Problem, losses, read_baseline
from prerender_cli.check.sampling import choose, sample_sitemap
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from tests.kit.browser import app
from tests.kit.system import prerender

SHELL = app("""
    const page = await (await fetch(location.pathname + '.json')).json();
    document.querySelector('title').remove();
    document.head.insertAdjacentHTML('beforeend', page.head);
    show(page.text);
""")
OFFER = '<script type="application/ld+json">{"@type": "Offer", "price": "%s"}</script>'
WORDS = "A mug of blue stoneware. " * 10


def page(path, price="9", extra=""):
    canonical = f"<link rel=canonical href=https://shop.example{path}>"
    return {"head": f"<title>Mug</title>{canonical}{OFFER % price}{extra}", "text": WORDS}


def build(dist, pages):
    dist.mkdir(exist_ok=True)
    (dist / "index.html").write_text(SHELL)
    (dist / "sitemap.txt").write_text("\n".join(f"https://shop.example{it}" for it in pages))
    for path, data in pages.items():
        (dist / f"{path[1:]}.json").write_text(json.dumps(data))


async def test_a_good_build_is_saved_and_a_bad_one_fails_for_each_of_its_faults(tmp_path):
    async def check(*arguments):
        flags = ("--origin", "dist", "--device", "mobile")
        return await prerender("check", *flags, *arguments, cwd=tmp_path)

    dist, saved = tmp_path / "dist", tmp_path / "seo.json"
    build(dist, {path: page(path) for path in ("/repriced", "/stripped", "/broken")})
    good = await check("--sitemap", "/sitemap.txt", "--save-baseline", saved)
    assert (good.status, good.stderr) == (0, "")
    assert "ok    /broken (mobile): 50 words, 1 offer\n" in good.stdout
    before = saved.read_text()

    pages = {
        "/repriced": page("/repriced", "12", "<script type=application/ld+json>{</script>"),
        "/stripped": {"head": "", "text": "Mug"},
        "/gone": page("/gone", extra="<meta name=prerender-status-code content=404>"),
        "/lost": {"head": "<title>Page not found</title>", "text": "Sorry, there is no such page."},
        "/hidden": page("/hidden", extra="<meta name=robots content=noindex>"),
    }
    build(dist, pages)
    (dist / "broken.json").unlink()
    files = ("--baseline", saved, "--save-baseline", saved, "--junit", "out/junit.xml")
    bad = await check(*pages, "/broken", "--json", *files)
    assert "5 of 6 pages failed, so no baseline was saved" in bad.complaint
    found = json.loads(bad.stdout)["pages"]
    assert {it["page"]: [problem["kind"] for problem in it["problems"]] for it in found} == {
        "/repriced": [],
        "/stripped": ["lost_title", "lost_canonical", "lost_offers", "lost_text"],
        "/gone": ["gone"],
        "/lost": ["soft_404"],
        "/hidden": ["noindex"],
        "/broken": ["soft_404"],
    }
    assert found[0]["warnings"][-1].startswith("invalid_json_ld: ")
    assert saved.read_text() == before
    assert len(ElementTree.parse(tmp_path / "out/junit.xml").findall(".//testcase/failure")) == 5

    other = await check("/hidden", "--allow-noindex", "--baseline", saved)
    assert "ok    /hidden (mobile): 50 words, 1 offer, not in the baseline" in other.stdout
    assert "nothing was compared" in other.complaint


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"title": "Cup", "words": 50, "offers": 1}, []),
        ({"words": 49}, ["lost_text"]),
        ({"canonical": "https://staging.example/mug"}, ["lost_canonical"]),
        ({"noindex": True}, ["noindex"]),
    ],
)
def test_only_a_loss_is_a_problem(change, kinds):
    before = PageSummary(title="Mug", canonical="/mug", noindex=False, offers=3, words=100)
    assert [it.kind for it in losses(before, before.model_copy(update=change))] == kinds


def test_a_sample_has_every_section_and_hardly_changes_with_the_sitemap():
    def sample(origin, products):
        sites = check_settings({"origin": origin}).served
        paths = ["/", "/help/returns", *(f"/products/{n}" for n in products)]
        return {it.path for it in choose(map(sites.locate_claimed, paths), 10)}

    first = sample("http://127.0.0.1:1", range(500))
    assert (len(first), {"/", "/help/returns"} <= first) == (10, True)
    assert len(first & sample("http://127.0.0.1:2", range(500, 0, -1))) >= 9


async def test_an_index_is_followed_and_a_bad_sitemap_is_named(origin):
    live = LiveSettings(check_settings({"origin": origin.url, "site": "https://shop.example"}))
    children = "".join(f"<sitemap><loc>https://shop.example/{n}.xml</loc></sitemap>" for n in "ia")
    origin.serve("/i.xml", f"<sitemapindex>{children}</sitemapindex>")
    origin.serve("/a.xml", "https://shop.example/a\nhttps://shop.example/a.pdf\nhttps://b.example/")
    assert [it.path for it in await sample_sitemap(live, "/i.xml", 5)] == ["/a"]
    origin.serve("/a.xml", "https://b.example/")
    with pytest.raises(OperatorError, match="lists no page of https://shop"):
        await sample_sitemap(live, "/i.xml", 5)
    with pytest.raises(OperatorError, match=r"sitemap /none\.xml: http_status: 404"):
        await sample_sitemap(live, "/none.xml", 5)


def test_a_baseline_may_have_a_byte_order_mark_but_must_be_a_baseline(tmp_path):
    file = tmp_path / "seo.json"
    file.write_text('{"pages": {"/é": {}}}', "utf-8-sig")
    assert list(read_baseline(file).pages) == ["/é"]
    for text, complaint in (("<<<<<<< HEAD", "is not JSON"), ('{"pages": []}', "not a baseline")):
        file.write_text(text)
        with pytest.raises(OperatorError, match=complaint):
            read_baseline(file)


def test_a_pages_text_stays_text_in_junit():
    checked = CheckedPage("/?a&b", "mobile", [Problem("lost_title", "</failure>\x00\uffff é")])
    case = ElementTree.fromstring(as_junit([checked])).find(".//testcase")
    assert (case.get("name"), case[0].text) == ("/?a&b", "lost_title: </failure>\\x00\ufffd é")
