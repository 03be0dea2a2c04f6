"""Markdown is checked as text, and by reading it back with a CommonMark parser."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from prerender_core.facts import read_facts
from prerender_core.markup import parse_html
from renderer.markdown.document import as_markdown

URL = "https://shop.example/kitchen/mug"
READER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def convert(page):
    return as_markdown(page.encode(), URL, read_facts(page.encode(), URL))


def content_of(body):
    return convert(f"<body>{body}</body>").partition("\n---\n")[2].strip()


def test_a_product_page():
    page = """<html lang=en><head><title>Mug: "blue"</title>
    <meta name=description content="A mug."><link rel=canonical href=/mug>
    <script type=application/ld+json>{"@type": "Product", "sku": "M|1", "offers":
      {"price": 9.5, "priceCurrency": "EUR", "availability": "https://schema.org/InStock"}}</script>
    </head><body><header>Basket</header><main><nav>Home</nav>
    <h1>Blue <em>mug</em></h1><p>Was <s>12</s>, <b>now </b>9.50. <a href="cup (tall)">Cup</a></p>
    <img src=/m.jpg alt="The mug"><style>p {}</style><p hidden>Sold out</p>
    <table><caption>Sizes</caption><tr><th>Size<th>ml<tr><td>S<td>200</table>
    </main><footer>Terms</footer></body></html>"""
    assert convert(page) == (
        '---\ntitle: "Mug: \\"blue\\""\ndescription: "A mug."\n'
        'canonical: "https://shop.example/mug"\nlang: "en"\n---\n\n'
        "# Blue *mug*\n\n"
        "Was ~~12~~, **now** 9.50. [Cup](https://shop.example/kitchen/cup%20%28tall%29)\n\n"
        "![The mug](https://shop.example/m.jpg)\n\n"
        "Sizes\n\n| Size | ml |\n| --- | --- |\n| S | 200 |\n\n"
        "## Offers\n\n| SKU | Price | Currency | Availability |\n| --- | --- | --- | --- |\n"
        "| M\\|1 | 9.5 | EUR | InStock |\n"
    )


@pytest.mark.parametrize(
    ("body", "markdown"),
    [
        ("<header>Site</header><article><header>By Ann</header>Text</article>", "By Ann\n\nText"),
        ("<header><h1>Mug</h1></header><p>Text<aside>Adverts</aside>", "# Mug\n\nText"),
        ("<main></main><p>Outside<p style='display: none'>No<dialog>No</dialog>", "Outside"),
        ("<x-card><h2>Mug</h2><span>9</span></x-card>", "## Mug\n\n9"),
        ("<a href=/a><h3>Mug</h3><p>9 €</p></a>", "[Mug 9 €](https://shop.example/a)"),
        ("<a href='javascript:x'>No</a> <a href=tel:1>Call</a>", "No [Call](tel:1)"),
        ("<img src='data:,x' alt=Logo><img src=/spacer.gif>", "Logo"),
        ("<ol start=9><li>a<ul><li>b</ul><li><li>c</ol>", "9. a\n\n   - b\n10. c"),
        ("<ul>Loose<li>a</ul><nav>No</nav>b\x08c", "Loose\n\na\n\nb c"),
        ("<blockquote><p>a<br>b<p>c</blockquote>", "> a  \n> b\n> \n> c"),
        ("<pre><code class=language-sh>a\n  ```</code></pre>", "````sh\na\n  ```\n````"),
        ("<button>S</button><button>M</button><select><option>a<option>b</select>", "S M a, b"),
        ("<p>snake_case, 3 &lt; 4, R&amp;D, -5 °C", "snake_case, 3 < 4, R&D, -5 °C"),
        ("<p>$9<sup>99</sup> per m<sup>2</sup><sub> </sub>", "$9<sup>99</sup> per m<sup>2</sup>"),
        (
            "<table><tr><th rowspan=2 colspan=2>S<th>a<tr><td>b</table>",
            "| S |  | a |\n| --- | --- | --- |\n| S |  | b |",
        ),
        ("<pre><code><div>a</div><div></div><div>  b<br></div></code></pre>", "```\na\n\n  b\n```"),
        ("<div role=heading aria-level=3>A</div><p role=list><i role=listitem>b", "### A\n\n- b"),
        (
            """<span class=katex><math><semantics><mn>103</mn>
            <annotation encoding=application/x-tex>10^3 &lt;b % c</annotation></semantics></math>
            <span>103</span></span> ml""",
            "$10^3 < b$ ml",
        ),
        (
            "Half<math display=block><mfrac><msup><mi>x</mi><mn>2</mn></msup><mn>2</mn></math>",
            "Half\n\n$$\\frac{x^{2}}{2}$$",
        ),
        (
            """<div role=grid><div role=row aria-rowindex=3><i role=gridcell>L</i></div>
            <div role=row aria-rowindex=1><b role=columnheader>Size</b></div>
            <div role=row aria-rowindex=3><i role=gridcell>400</i></div>Page 1</div>""",
            "| Size |  |\n| --- | --- |\n| L | 400 |\n\nPage 1",
        ),
        (
            "<p role=row><i role=gridcell>a</i><p role=row><i role=gridcell>b</i>",
            "|  |\n| --- |\n| a |\n| b |",
        ),
        ("<table role=presentation><tr><td><h2>A</h2><td>b</table>", "## A\n\nb"),
        (
            "<table><tr><th rowspan=2>S<td>a<td>b<tr><td>c<td>d<tr><td colspan=2>e<td>f</table>",
            "|  |  |  |\n| --- | --- | --- |\n| S | a | b |\n| S | c | d |\n| e |  | f |",
        ),
    ],
)
def test_each_kind_of_content(body, markdown):
    assert content_of(body) == markdown


def test_a_very_deep_page_keeps_its_text():
    assert content_of("<b><span>" * 500 + "Mug<script>no</script>") == "**Mug**"
    assert content_of("<ul><li>" * 500 + "Mug").endswith("- Mug")


PUNCTUATION = [*"\\`*_[]()<>!#+-=|~&;.:1a\"' ", "&amp;", "<b>", "1. ", "---", "```", "\x7f", "é"]


@given(st.lists(st.sampled_from(PUNCTUATION), min_size=1, max_size=12).map("".join))
def test_a_pages_text_stays_text(text):
    escaped, words = html.escape(text), " ".join(text.replace("\x7f", " ").split())
    document = convert(
        f"<title>{escaped}</title><h1>{escaped}</h1><p>{escaped}<br>{escaped}</p>"
        f"<ul><li>{escaped}</ul><table><tr><th>x<tr><td>{escaped}</table>"
        f"<p>{escaped}<a href=/a>{escaped}</a>"
    )
    front_matter, _, content = document.removeprefix("---\n").partition("\n---\n")
    assert YAML(typ="safe").load(front_matter).get("title", "") == words
    if words:
        read = parse_html(READER.render(content).encode())
        tags = "h1 p br ul li table thead tr th tbody tr td p a"
        assert " ".join(element.tag for element in read.body.iterdescendants()) == tags
        assert {read.findtext(f".//{tag}") for tag in ("h1", "p", "li", "td", "a")} == {words}
