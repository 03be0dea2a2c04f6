"""A real browser in front of a scripted origin, whose public URL is https://shop.test."""

import asyncio
import gzip
from functools import cached_property

from prerender_core.markup import parse_html
from prerender_core.settings.loading import check_settings

SITE = "https://shop.test"


def app(script, body="Loading…", head=""):
    """A shell whose module script can `await`, and fills the page with `show(html)`."""
    return f"""<!doctype html><html><head><title>Shop</title>{head}</head>
<body><div id=app>{body}</div><script type=module>
const show = (html) => (app.innerHTML = html);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const get = async (url, options) => (await fetch(url, options)).json();
const meta = (name, content) =>
  document.head.append(Object.assign(document.createElement("meta"), {{name, content}}));
{script}
</script></body></html>"""


async def never_answer(_):
    await asyncio.Event().wait()


async def reset_connection(request):
    request.transport.abort()
    await asyncio.Event().wait()


class Seen:
    """One rendering. Asking a failure for its HTML fails the test with the reason."""

    def __init__(self, rendering):
        self.rendering = rendering
        self.result = rendering.result

    @property
    def kind(self):
        """The outcome's name, or a failure's reason."""
        return self.result.failure.reason or self.result.WhichOneof("outcome")

    @property
    def snapshot(self):
        assert self.kind == "snapshot", self.result.failure or self.kind
        return self.result.snapshot

    @property
    def redirect(self):
        assert self.kind == "redirect", self.result.failure or self.kind
        redirect = self.result.redirect
        return redirect.status, redirect.location, redirect.by_script

    @cached_property
    def html(self):
        return gzip.decompress(self.snapshot.gzip).decode()

    @cached_property
    def tree(self):
        return parse_html(self.html.encode())

    @property
    def text(self):
        return " ".join(" ".join(self.tree.xpath("//body//text()[not(parent::style)]")).split())


class Studio:
    def __init__(self, engine, settings, origin):
        self.engine = engine
        self.origin = origin
        self._settings = settings
        self.configure()

    def configure(self, site=None, **tree):
        """`site` adds to the site's entry, and the rest are top-level settings."""
        entry = {"url": SITE, "origin": self.origin.url} | (site or {})
        self.url = entry["url"]
        self._settings.replace(check_settings({"sites": [entry], **tree}))

    async def render(self, path="/", device="desktop"):
        return Seen(await self.engine.render(self.url + path, device))

    async def show(self, html, path="/"):
        self.origin.serve(path, html)
        return await self.render(path)

    async def show_all(self, **pages):
        """Render several pages side by side, each at /NAME."""
        seen = await asyncio.gather(*(self.show(html, f"/{name}") for name, html in pages.items()))
        return dict(zip(pages, seen, strict=True))
