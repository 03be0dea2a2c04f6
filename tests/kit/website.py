"""Pages written as HTML, and what a renderer would report of them."""

import json
from html import escape

from prerender_core.facts import read_facts
from prerender_core.settings.loading import check_settings
from renderer.details import read_details
from tests.kit.control import SITE
from tests.kit.renderer import gone, page

SITES = check_settings({"site": SITE, "origin": "http://127.0.0.1:9"}).served
PROSE = "Thrown by hand and glazed twice, this keeps its colour through years of daily washing up."


def html(name, *links, head="", body=PROSE, **texts):
    """A sound page. Each of `title`, `description` and `h1` may be replaced, or None."""
    own = {"title": f"{name} | Shop", "description": f"All about {name}.", "h1": name} | texts
    tags = {
        "title": "<title>{}</title>",
        "description": '<meta name=description content="{}">',
        "h1": "<h1>{}</h1>",
    }
    title, description, h1 = (tags[k].format(escape(v)) if v else "" for k, v in own.items())
    anchors = "".join(it if it.startswith("<") else f'<a href="{it}">more</a>' for it in links)
    return (
        f"<!doctype html><html lang=en><head>{title}{description}{head}</head>"
        f"<body><nav>{anchors}</nav><main>{h1}<p>{body}</p></main></body></html>"
    )


def product(price="12.50", **offer):
    """A Product in JSON-LD. A field of its offer that is None is left out."""
    fields = {"price": price, "priceCurrency": "EUR", "availability": "InStock"} | offer
    data = {"@type": "Product", "offers": {k: v for k, v in fields.items() if v is not None}}
    return f"<script type=application/ld+json>{json.dumps(data)}</script>"


def rendered(url, text, *, markdown=None, error="", failed=()):
    result, facts = page(text, markdown=markdown), read_facts(text.encode(), url)
    result.snapshot.facts.CopyFrom(facts)
    result.snapshot.details.CopyFrom(read_details(text.encode(), url, facts, SITES, error, failed))
    return result


def script_for(pages):
    """A renderer's script. `pages` gives a path's HTML, result, or a dict of those by device."""

    def script(job, device):
        found = pages(job.url.removeprefix(SITE))
        found = found[device] if isinstance(found, dict) else found
        return rendered(job.url, found) if isinstance(found, str) else found or gone()

    return script
