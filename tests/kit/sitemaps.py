"""Sitemaps for a scripted origin to serve."""

from prerender_core.clock import iso_time
from tests.kit.control import SITE

NAMESPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


def entry(path, lastmod=None, changefreq=None):
    """`lastmod` is a timestamp, or text to be served as it is."""
    if isinstance(lastmod, float):
        lastmod = iso_time(lastmod)
    fields = {"loc": SITE + path if path.startswith("/") else path}
    fields |= {"lastmod": lastmod, "changefreq": changefreq}
    return f"<url>{''.join(f'<{k}>{v}</{k}>' for k, v in fields.items() if v)}</url>"


def urlset(*entries):
    """Each entry is a path, or comes from `entry`."""
    urls = "\n".join(e if e.startswith("<") else entry(e) for e in entries)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<urlset {NAMESPACE}>\n{urls}\n</urlset>\n'


def index(*paths):
    urls = (SITE + path if path.startswith("/") else path for path in paths)
    children = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex {NAMESPACE}>{children}</sitemapindex>"


async def list_urls(control, origin, *entries, at="/sitemap.xml", **options):
    """Serve a sitemap, have the control plane read it, and return the walk's summary."""
    origin.serve(at, urlset(*entries), content_type="application/xml")
    return await control.admin("AddSitemap", url=at, **options)
