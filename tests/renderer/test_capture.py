"""What a person sees, a plain HTML parser finds."""

import json
import re

import pytest

from tests.kit.browser import SITE, app

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_cssom_and_adopted_rules_appear_once_in_cascade_order(studio):
    script = """
        const adopted = new CSSStyleSheet();
        adopted.replaceSync('.adopted { color: blue }');
        document.adoptedStyleSheets = [adopted];
        empty.sheet.insertRule('.inserted { color: red }');
        mixed.sheet.insertRule('.added { color: red }', 1);
        show('<style>.body { -moz-unknown: 1 }</style>Mug');"""
    head = "<style id=empty></style><style id=mixed>.written { color: red }</style>"
    seen = await studio.show(app(script, head=head))
    assert re.findall(r"\.(\w+) \{", seen.html) == [
        "inserted",
        "written",
        "added",
        "body",
        "adopted",
    ]
    assert "-moz-unknown" in seen.html


async def test_shadow_trees_are_flattened_in_display_order(studio):
    script = """
        const define = (name, mode, html) => customElements.define(name, class extends HTMLElement {
            connectedCallback() { this.attachShadow({mode}).innerHTML = html }
        });
        define('x-price', 'closed', `<style>:host { color: red }</style>
            <slot></slot> <a href=/vat>VAT</a>`);
        define('x-card', 'open', `<h2>Card</h2><slot name=top></slot><a href=/buy>Buy</a>
            <x-price><slot></slot></x-price><slot name=unfilled>Fallback</slot>`);
        show(`<x-card>12.50<b slot=top>Mug</b><i slot=nowhere>Unseen</i></x-card>
            <x-price></x-price>`);"""
    seen = await studio.show(app(script))
    assert seen.text == "Card Mug Buy 12.50 VAT Fallback VAT"
    assert seen.tree.xpath("//a/@href") == ["/buy", "/vat", "/vat"]
    assert seen.html.count("color: red") == 1


async def test_only_structured_data_survives_of_the_scripts(studio):
    script = """
        const data = document.createElement('script');
        data.type = 'application/ld+json';
        data.text = JSON.stringify({name: '<\\/script><b>Mug & co'});
        document.head.append(data);
        show(`<a href=" javascript:steal()" onclick="steal()" online=yes>&lt;script&gt;</a>
              <svg><script>steal()<\\/script></svg><iframe srcdoc="<b>steal</b>"></iframe>`);"""
    head = """<script>'application/ld+json'</script>
        <link rel=modulepreload href='data:text/javascript,'>"""
    seen = await studio.show(app(script, head=head))
    [data] = seen.tree.xpath("//script")
    assert json.loads(data.text) == {"name": "</script><b>Mug & co"}
    assert "steal" not in seen.html
    assert "modulepreload" not in seen.html
    assert '<a online="yes">&lt;script&gt;</a>' in seen.html


async def test_tags_come_ahead_of_a_megabyte_of_css_and_size_is_warned_of(studio):
    head = f"""<style>/*{"x" * 1_900_000}*/</style><meta property=og:title content=Mug>
        <link rel=canonical href=/mug><meta http-equiv=content-type content=text/html>"""
    seen = await studio.show(app("show('Mug')", head=head))
    assert seen.html.startswith(
        '<!DOCTYPE html><html><head><meta charset="utf-8"><title>Shop</title>'
        '<link rel="canonical" href="/mug"><meta property="og:title" content="Mug"><style>'
    )
    assert "Googlebot reads only the first 2 MB" in seen.snapshot.warnings[0]


async def test_another_encoding_comes_out_as_utf8(studio):
    seen = await studio.show("<meta charset=shift_jis><h1>商品</h1>".encode("shift_jis"))
    assert seen.text == "商品"
    assert seen.tree.xpath("//meta/@charset") == ["utf-8"]


async def test_lazy_images_and_form_state_are_as_a_person_finds_them(studio):
    body = """Mug <img data-src=/a.jpg src="data:,"><img data-src=/zoom.jpg src=/b.jpg>
        <select id=size><option>S<option>L</select><input id=count>"""
    seen = await studio.show(app("size.value = 'L'; count.value = 2", body))
    assert seen.tree.xpath("//img/@src") == ["/a.jpg", "/b.jpg"]
    assert seen.tree.xpath("//option[@selected]/text() | //input/@value") == ["L", "2"]


async def test_links_resolve_as_they_do_after_a_router_adds_a_slash(studio):
    script = "history.replaceState(null, '', '/mugs/?page=1'); show('<a href=blue>Blue</a>')"
    seen = await studio.show(app(script), "/mugs")
    assert seen.tree.xpath("//base/@href") == ["/mugs/"]


async def test_an_unchanged_page_gives_the_same_bytes(studio):
    def page(secret):
        head = f"<style nonce={secret}></style><meta name=csrf-token content={secret}>"
        head += f"<meta name=sentry-trace content={secret}>"
        return app("show(`<p id=${Math.random()}>Mug</p>`)", head=head)

    first, second = await studio.show(page("one")), await studio.show(page("two"))
    assert first.snapshot == second.snapshot


async def test_facts_and_safe_headers_are_reported(studio):
    script = """
        meta('robots', 'noindex');
        meta('prerender-header', 'Content-Language: de');
        meta('prerender-header', 'Set-Cookie: a=1');
        document.head.insertAdjacentHTML('beforeend', '<link rel=canonical href=mug>');
        show('<h1>Blue mug</h1>');"""
    headers = {"Set-Cookie": "session=1", "X-Robots-Tag": "noarchive", "ETag": '"shell"'}
    headers |= {"X-Frame-Options": "DENY", "Link": "</a.js>; rel=preload, </de>; rel=alternate"}
    studio.origin.serve("/", app(script), headers=headers)
    seen = await studio.render()
    facts = seen.snapshot.facts
    assert (facts.title, facts.h1, facts.words) == ("Shop", "Blue mug", 2)
    assert (facts.canonical, facts.canonical_by_script) == (f"{SITE}/mug", True)
    assert (facts.robots, facts.noindex_by_script) == ("noindex, noarchive", True)
    assert [(header.name, header.value) for header in seen.snapshot.headers] == [
        ("X-Robots-Tag", "noarchive"),
        ("Link", "</de>; rel=alternate"),
        ("Content-Language", "de"),
        ("X-Frame-Options", "DENY"),
    ]
    assert "prerender-header" not in seen.html


async def test_a_site_and_its_routes_set_up_the_visit(studio):
    script = """await fetch('/chat/widget').catch(() => {});
        show([document.cookie, localStorage.consent, navigator.language,
            Intl.DateTimeFormat().resolvedOptions().timeZone,
            '<p class=banner>Cookies?</p>'].join(' '))"""
    site = {"cookies": {"a": 1}, "local_storage": {"consent": True}, "block": "/chat/*"}
    route = {"language": "de-DE", "timezone": "Europe/Berlin", "remove": ".banner"}
    studio.configure({"page": site}, routes=[{"name": "de", "prefix": "/de", "page": route}])
    seen = await studio.show_all(de=app(script), en=app(script))
    assert seen["de"].text == "a=1 true de-DE Europe/Berlin"
    assert seen["en"].text == "a=1 true en-US UTC Cookies?"
    asked = {it.target: it.headers["Accept-Language"][:5] for it in studio.origin.requests}
    assert asked == {"/de": "de-DE", "/en": "en-US"}


async def test_a_selector_that_only_the_browser_can_fault_is_named(studio):
    studio.configure({"page": {"remove": "div:hoover"}})
    seen = await studio.show(app("show('Mug')"))
    assert seen.kind == "page_error"
    assert "'div:hoover' is not a valid selector" in seen.result.failure.detail


async def test_head_tags_left_in_the_body_come_early_unless_the_head_has_its_own(studio):
    body = """Mug<title>Second</title><meta property=og:title content=Mug>
        <link rel=canonical href=/mug><svg><title>Icon</title></svg>"""
    seen = await studio.show(app("", body))
    assert [tag.tag for tag in seen.tree.head] == ["meta", "title", "link", "meta"]
    assert (seen.snapshot.facts.title, seen.snapshot.facts.canonical) == ("Shop", f"{SITE}/mug")
    assert seen.tree.xpath("//body//meta | //body//link") == []


async def test_a_page_may_use_the_browsers_names_for_its_own_things(studio):
    head = """<script>function Node() {}; function Set() {}; var URL = '/api';
        Array.from = (items) => [...items];
        document.getElementsByTagName = document.querySelectorAll = () => ({});</script>"""
    assert (await studio.show(app("show('<img name=images>Mug')", head=head))).text == "Mug"


async def test_a_shadow_tree_from_the_server_is_searched_and_keeps_its_media(studio):
    studio.configure({"page": {"remove": ".banner"}})
    body = """<x-card><template shadowrootmode=open><style media=print>p { color: red }</style>
        <p>Mug</p><p class=banner>Cookies?</p></template></x-card>"""
    seen = await studio.show(app("", body))
    assert seen.text == "Mug"
    assert re.search(r"@media print\{[^{}]*\{color: red\}", seen.html)


async def test_the_data_behind_a_page_is_observed(studio):
    script = """
        const post = (query) => get('/graphql', {method: 'POST', body: JSON.stringify({query})});
        await get('/api/mug', {headers: {'X-Shop': 'north'}});
        await Promise.all([post('{ price }'), post('mutation { view }'), get('/analytics')]);
        show('Mug');"""
    studio.configure({"headers": {"X-Bypass": "secret"}})
    studio.origin.serve("*", {"price": 1250}, headers={"ETag": '"v1"'})
    studio.origin.serve("/a.js", "", content_type="text/javascript")
    studio.origin.serve("/a.css", "", content_type="text/css")
    head = "<script src=/a.js></script><link rel=stylesheet href=/a.css>"
    observed = (await studio.show(app(script, head=head))).result.observations
    document, mug, query = observed.requests
    assert (document.is_document, document.response.decode()) == (True, app(script, head=head))
    assert (mug.url, mug.etag, mug.response) == (f"{SITE}/api/mug", '"v1"', b'{"price": 1250}')
    assert {h.name.lower() for h in mug.headers} == {"x-shop", "accept", "accept-language"}
    assert query.body == b'{"query":"{ price }"}'
    assert [*observed.scripts, *observed.stylesheets] == [f"{SITE}/a.js", f"{SITE}/a.css"]
    assert not observed.incomplete


async def test_an_answer_too_large_to_observe_is_owned_up_to(studio):
    studio.origin.serve("/api/all", ["x" * 600_000])
    observed = (await studio.show(app("await get('/api/all'); show('Mug')"))).result.observations
    assert (len(observed.requests), observed.incomplete) == (1, True)


async def test_a_form_field_may_be_named_like_a_method(studio):
    seen = await studio.show(app("show('<form><input name=matches>Matches only</form>')"))
    assert '<form><input name="matches">Matches only</form>' in seen.html
