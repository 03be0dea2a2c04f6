import json

from prerender_core.markup import MAX_TEXT, parse_html
from protos.render_pb2 import Facts
from renderer.links import resolve
from renderer.markdown.blocks import Blocks, heading, table
from renderer.markdown.content import main_content
from renderer.markdown.inline import escape, printable

_OFFER_COLUMNS = ("SKU", "Price", "Currency", "Availability")


def as_markdown(html: bytes, url: str, facts: Facts) -> str:
    """Nothing in it tells of the render, so an unchanged page gives the same text."""
    page = parse_html(html)
    base = next((resolve(url, href) for href in page.xpath("//base/@href")), None) or url
    about = {
        "title": facts.title,
        "description": page.xpath("string(head/meta[@name='description']/@content)")[:MAX_TEXT],
        "canonical": facts.canonical or url,
        "lang": facts.lang,
    }
    # A JSON string is a YAML string.
    front_matter = [
        f"{name}: {json.dumps(printable(value).strip(), ensure_ascii=False)}"
        for name, value in about.items()
        if value
    ]
    content = main_content(page)
    blocks = Blocks(base).inside(content)
    if content.find(".//h1") is None:
        blocks.insert(0, heading("#", escape(facts.h1 or facts.title)))
    if offers := [(o.sku, o.price, o.currency, o.availability) for o in facts.offers]:
        blocks += "## Offers", table([_OFFER_COLUMNS, *([*map(escape, o)] for o in offers)])
    return "\n\n".join(filter(None, ("\n".join(["---", *front_matter, "---"]), *blocks))) + "\n"
