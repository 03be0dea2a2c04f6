"""A snapshot has the words and the looks of the page, as an ordinary browser judges them."""

import gzip

import pytest
import pytest_asyncio

from renderer.comparison.browser import ReferenceBrowser
from tests.kit.browser import SITE, app

pytestmark = pytest.mark.asyncio(loop_scope="module")

DEFINE = """const define = (name, html, base = HTMLElement) =>
  customElements.define(name, class extends base {
    constructor() { super(); this.attachShadow({mode: 'closed'}).innerHTML = html }
  });"""
BUILD = """const h = (tag, attributes, ...children) => {
  const element = Object.assign(document.createElement(tag), attributes);
  return element.append(...children), element;
};"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def reference(shared_engine):
    async with ReferenceBrowser(shared_engine[1], rest=0.2) as browser:
        yield browser


def markdown_of(seen):
    return gzip.decompress(seen.snapshot.markdown.gzip).decode().partition("\n---\n")[2].strip()


async def compared(studio, reference, page, last_word):
    """Render a page and compare it. `last_word` shows that the visitor saw the whole page."""
    seen = await studio.show(page)
    live = await reference.visit(f"{SITE}/", "desktop")
    assert live.words[-1].text == last_word
    return await reference.compare(live, f"{SITE}/", "desktop", seen.html.encode(), None)


async def test_the_comparison_notices_each_kind_of_loss(studio, reference):
    def page(head, body):
        return f"<!doctype html><title>Mug</title>{head}<h1>Blue mug</h1>{body}"

    head = "<meta name=description content=Blue><style>b { color: red }</style>"
    studio.origin.serve("/", page(head, "<p>one two <b>sale</b> <a href=/cup>cup</a>"))
    live = await reference.visit(f"{SITE}/", "desktop")
    worse = page("", "<p>two <b>sale</b> <a>cup</a> <i hidden>one</i>").encode()
    found = await reference.compare(live, f"{SITE}/", "desktop", worse, "Blue mug one two two cup")
    assert (found.lost_words, found.lost_links) == (["one"], [f"{SITE}/cup"])
    assert found.lost_head_tags == ["description=Blue"]
    assert found.restyled_words[0] == "sale (color is rgb(0, 0, 0), not rgb(255, 0, 0))"
    assert found.markdown_faults == ["lacks sale", "repeats two"]
    assert found.pixel_share > 0.1
    assert not found.keeps_content
    assert not found.keeps_looks


async def test_styles_reach_the_elements_that_they_reach_live(studio, reference, other):
    studio.configure(renderer={"allow_hosts": other.url})
    other.serve("/base.css", "@layer base { * { letter-spacing: 1px } }", content_type="text/css")
    other.serve("/inner.css", "u { color: teal }", content_type="text/css")
    document_css = """@import "base.css"; h2, .label { color: orange } div p { font-weight: bold }
        x-card > p + p { font-style: italic } x-card::part(tag) { color: green }
        x-card:not(:defined) { display: none !important } x-card { font-size: 20px }"""
    other.serve("/page.css", document_css, content_type="text/css")
    script = f"""{DEFINE}
        define('x-tag', '<b part=text>New</b><style>b {{ color: red }}</style>');
        define('x-card', `<style>
            :host {{ display: block; font-size: 9px }} :host([sale]) {{ background: pink }}
            p {{ color: gray }} ::slotted(a) {{ font-weight: bold }}
            slot[name=end]::slotted(*) {{ color: blue !important }}
            .label {{ & > i {{ color: purple }} }} @media print {{ h2 {{ color: red }} }}
            h2::after {{ content: "{{;}}" }} #end {{ text-decoration: underline }}
          </style><link rel=stylesheet href={other.url}/inner.css>
          <h2>Card</h2><div class=label><i>In</i> <u>stock</u> <slot></slot></div><p>Own</p>
          <x-tag exportparts="text: tag"></x-tag> <slot name=end></slot>`);
        customElements.define('x-input', class extends HTMLElement {{
            get childNodes() {{ return [] }}
            get firstChild() {{ return null }}
        }});
        app.outerHTML = `<x-card sale><p>One</p><p>Two <i>three</i></p><a href=/a>Link</a>
            <x-card><p>Nested</p></x-card><s slot=end style="color: red">End</s></x-card>
            <x-input><label>Postcode</label></x-input> <u>Outside</u>`;"""
    page = app(script, head=f"<link rel=stylesheet href={other.url}/page.css>")
    found = await compared(studio, reference, page, "Outside")
    assert list(found.differences()) == []


async def test_what_the_parser_or_the_cssom_would_change_is_kept(studio, reference):
    css = """:root { --paper: wheat; --type: 24px monospace } p { color: teal } li { color: red }
        p div { font-style: italic } table > tr > td { color: navy } td { font-weight: bold }
        a a { color: green } h1 h2 { color: gray } form form { color: blue }
        .written { font: var(--type); font-weight: bold } .written::before { content: "» " }"""
    script = f"""{BUILD}
        css.sheet.insertRule('.given {{ background: var(--paper); background-clip: content-box }}');
        const inline = h('div', {{}}, 'Inline');
        inline.style.background = 'var(--paper)', inline.style.backgroundClip = 'content-box';
        const faded = h('div', {{style: 'opacity: 0'}}, 'Faded');
        const canvas = h('canvas', {{width: 200, height: 100}});
        canvas.getContext('2d').fillRect(16, 16, 160, 64);
        document.head.prepend(h('div', {{}}, 'Unseen'));
        app.replaceChildren(
            h('p', {{}}, 'Before', h('div', {{}}, 'block'), 'after'),
            h('a', {{href: '/a'}}, 'Outer ', h('a', {{href: '/b'}}, 'inner'), ' again'),
            h('table', {{}}, h('tr', {{}}, h('td', {{}}, 'Cell'))),
            h('table', {{}}, h('tbody', {{}}, h('tr', {{}}, h('td', {{}}, 'First')),
                h('x-row', {{}}, h('td', {{}}, 'second')))),
            h('li', {{}}, 'Item', h('li', {{}}, 'nested'), 'rest'),
            h('h1', {{}}, 'Big', h('h2', {{}}, 'small'), 'big'),
            h('form', {{}}, 'Form', h('form', {{}}, 'inside'), 'outside'),
            h('button', {{}}, 'Buy ', h('button', {{}}, 'more'), ' now'),
            h('div', {{className: 'written'}}, 'Written'),
            h('div', {{className: 'given'}}, 'Given'),
            inline, faded, canvas, h('div', {{}}, 'End'));
        faded.animate({{opacity: 1}}, {{duration: 1, fill: 'forwards'}});"""
    page = app(script, head=f"<style id=css>{css}</style>")
    found = await compared(studio, reference, page, "End")
    assert list(found.differences()) == []


async def test_scrolling_only_adds(studio):
    stories = """const canonical = document.querySelector('[rel=canonical]');
        for (const story of document.querySelectorAll('article')) {
            new IntersectionObserver(([{isIntersecting}]) => {
                if (!isIntersecting) return;
                if (story.id === 'next') meta('prerender-status-code', 404), story.append(' more');
                history.replaceState(null, '', canonical.href = `/${story.id}`);
                document.title = reading.textContent = story.id;
            }).observe(story);
        }"""
    tall = "<div style='height: 3000px'></div>"
    window = """const draw = () => rows.innerHTML = [0, 1, 2].map(
            (n) => `<p>A row of the long list, number ${n + Math.floor(scrollY / 50)}</p>`
        ).join('');
        draw();"""
    listing = f"<div id=rows style='position: fixed'></div>{tall}"
    seen = await studio.show_all(
        story=app(
            stories,
            f"<p id=reading></p><article id=story>One{tall}</article>"
            "<article id=next>Two</article>",
            "<link rel=canonical href=/story>",
        ),
        blog=app(
            "onscroll = () => history.replaceState(null, '', '/blog/page/2/')",
            f"<a href=rain>Rain</a>{tall}",
        ),
        windowed=app(f"{window} onscroll = draw", listing),
        forgetful=app(f"{window} onscroll = () => scrollY && (rows.innerHTML = 'Later')", listing),
    )
    facts = seen["story"].snapshot.facts
    assert (facts.title, facts.canonical) == ("story", f"{SITE}/story")
    assert seen["story"].text == "story One Two more"
    assert seen["blog"].tree.xpath("//base | //a/@href") == ["rain"]
    first_rows = " ".join(f"A row of the long list, number {n}" for n in range(3))
    assert seen["windowed"].text == seen["forgetful"].text == first_rows


async def test_a_page_is_captured_at_rest(studio):
    counts = """const began = performance.now();
        (function frame() {
            const share = Math.min(1, (performance.now() - began) / 1800);
            app.textContent = `${Math.round(100 + 899 * share)} sold`;
            if (share < 1) requestAnimationFrame(frame);
        })();"""
    fades = """app.ontransitionend = () => show('Blue mug');
        app.offsetTop, (app.style = 'transition: opacity 1.9s; opacity: 0.5');"""
    slow = "app.animate({opacity: [0, 0.5]}, {duration: 60000, fill: 'both'}); show('Blue mug')"
    studio.origin.serve(
        "/frame", "<script>setTimeout(() => parent.postMessage(1, '*'), 700)</script>"
    )
    starts = "addEventListener('message', () => show('Blue mug'))"
    frame = "<iframe hidden src=/frame></iframe>"
    seen = await studio.show_all(
        counts=app(counts),
        fades=app(fades, "Some early text"),
        slow=app(slow),
        footer=app(starts, f"<footer>Terms</footer>{frame}"),
        plain=app(starts, f"<div>Terms and privacy</div>{frame}"),
    )
    assert seen.pop("counts").text == "999 sold"
    assert {it.text for it in seen.values()} == {"Blue mug"}
    assert seen["slow"].tree.xpath("//div/@style") == ["opacity:0.5;"]


async def test_the_pages_own_tags_come_before_the_shells_defaults(studio):
    head = """<meta property=og:title content=default><meta name=description content=default>
        <meta property=og:image content=/default.png><meta name=twitter:title content=default>"""
    early = "<script>document.head.insertAdjacentHTML('afterbegin', TAG)</script>"
    script = """meta('description', 'own');
        document.head.insertAdjacentHTML('beforeend', `<meta property=og:image content=/own.png>
            <meta property=og:image:width content=9><meta property=og:image content=/more.png>`);
        show('Mug<meta name=twitter:title content=own>');"""
    early = early.replace("TAG", "'<meta property=og:title content=own>'")
    tree = (await studio.show(app(script, head=head + early))).tree

    def values(name):
        return tree.xpath(f"head/meta[starts-with(@property | @name, '{name}')]/@content")

    assert values("og:title") == values("description") == values("twitter") == ["own", "default"]
    assert values("og:image") == ["/own.png", "9", "/more.png", "/default.png"]


async def test_each_device_has_the_media_features_of_a_real_one(studio):
    features = [
        *("hover: hover", "any-hover: hover", "pointer: fine", "pointer: coarse"),
        *("orientation: portrait", "min-resolution: 2dppx"),
    ]
    script = f"show({features}.filter((it) => matchMedia(`(${{it}})`).matches).join(', '))"
    studio.origin.serve("/", app(script, head="<meta name=viewport content=width=device-width>"))
    desktop, mobile, tablet = [
        (await studio.render("/", device)).text for device in ("desktop", "mobile", "tablet")
    ]
    assert desktop == ", ".join(features[:3])
    assert mobile == tablet == ", ".join(features[3:])


async def test_markdown_follows_the_layout(studio):
    css = """x-a, .line { display: block } .row { display: flex } .in { display: inline }
        .gone { display: none } .code { white-space: pre; font-family: monospace }
        .lines { white-space: pre-line } .tag { margin-left: 8px } .letter { display: inline-block }
        .t { display: table } .t > * { display: table-row } .t i { display: table-cell }
        .was { text-decoration: line-through }"""
    body = """<h1><span class=letter>M</span><span class=letter>u</span>g</h1>
        <x-a>One</x-a><x-a>Two</x-a><div class=row><span>Price</span><b>9</b></div>
        <div><div class=in>Hand</div><div class=in>made</div></div><p class=gone>Sold out</p>
        <p><span class=was>12</span><span class=tag>9</span></p><p class=lines>a\nb</p>
        <div class=code><span class=line>if x:</span><span class=line>  y</span></div>
        <div class=t><div><i>S</i><i>200</i></div><div><i>L</i><i>400</i></div></div>
        <div role=tabpanel class=gone>Care</div><canvas><p>Fallback</p></canvas>"""
    seen = await studio.show(app("", body, f"<style>{css}</style>"))
    assert markdown_of(seen).split("\n\n") == [
        *("# Mug", "One", "Two", "Price **9**", "Handmade", "~~12~~ 9", "a  \nb"),
        "```\nif x:\n  y\n```",
        "|  |  |\n| --- | --- |\n| S | 200 |\n| L | 400 |",
        "Care",
    ]
    assert "layout" not in seen.html
    assert "<s>" not in seen.html
    assert seen.tree.xpath("//canvas/p/text()") == ["Fallback"]
