"""Whole lists as CSV, and the indexable pages as a sitemap. Each is read a batch at a time."""

import csv
import io
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import Any
from xml.sax.saxutils import escape

from google.protobuf.message import Message

from control.db import details, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.reports.crawlers import list_fetches
from control.reports.search import search
from control.reports.site import FindingPlace, list_findings
from prerender_core.clock import iso_time
from prerender_core.documents import as_document
from prerender_core.errors import BadRequestError, OperatorError
from prerender_core.settings.sites import Site
from prerender_core.urls import MAX_KEY_LENGTH
from protos.operations_pb2 import SearchUrlsRequest, UrlSummary
from protos.site_pb2 import (
    ExportChunk,
    ExportCsvRequest,
    LastFetch,
    ListFetchesRequest,
    ListFindingsRequest,
    UrlFinding,
)

ROWS_PER_CHUNK = 250
# The sitemap protocol's limits for one file.
MOST_ENTRIES = 50_000
MOST_BYTES = 50_000_000

# Where a formula could start. In some countries, a spreadsheet ends a cell at a semicolon.
_FORMULA = re.compile('(^|[;\t\r\n])(?=[\\s"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])')
_XML = '<?xml version="1.0" encoding="UTF-8"?>\n<{} xmlns="{}">\n'
_NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"

type Batch = tuple[Sequence[Message], Any]
"""Some items of a list, and the place to go on from, which is None at its end."""


async def export_csv(store: Store, request: ExportCsvRequest) -> AsyncIterator[ExportChunk]:
    read: Callable[[Transaction, Any], Batch]
    item: type[Message]
    place: object
    match name := request.WhichOneof("list"):
        case "findings":
            read, item, place = partial(_findings, request.findings), UrlFinding, FindingPlace()
        case "urls":
            read, item, place = partial(_urls, request.urls), UrlSummary, ""
        case "fetches":
            read, item, place = partial(_fetches, request.fetches), LastFetch, 0
        case _:
            raise BadRequestError("name the list to export: findings, urls or fetches")
    # The heading waits for the first batch, so that a bad request writes nothing.
    heading = as_csv([[field.name for field in item.DESCRIPTOR.fields]])
    while place is not None:
        text, rows, place = await store.read(_csv_batch, read, place)
        yield ExportChunk(file=f"{name}.csv", text=heading + text, urls=rows)
        heading = ""


async def export_sitemap(store: Store, site: Site) -> AsyncIterator[ExportChunk]:
    """Yield sitemap.xml. If that cannot hold every page, further files and an index follow."""
    files: list[str] = []
    last_id, entries_left, bytes_left = 0, 0, 0
    while batch := await store.read(_sitemap_entries, site, last_id):
        entries, last_id = batch
        while entries:
            if not entries_left or sum(map(len, entries)) > bytes_left:
                if files:
                    yield ExportChunk(file=files[-1], text="</urlset>\n")
                files.append(f"sitemap-{len(files) + 1}.xml" if files else "sitemap.xml")
                entries_left, bytes_left = MOST_ENTRIES, MOST_BYTES
                yield ExportChunk(file=files[-1], text=_XML.format("urlset", _NAMESPACE))
            fitting, entries = entries[:entries_left], entries[entries_left:]
            text = "".join(fitting)
            entries_left, bytes_left = entries_left - len(fitting), bytes_left - len(text)
            yield ExportChunk(file=files[-1], text=text, urls=len(fitting))
    if not files:
        raise OperatorError(f"{site.url} has no indexable page yet; run prerender crawl / --wait")
    yield ExportChunk(file=files[-1], text="</urlset>\n")
    if len(files) > 1:
        parts = "".join(f"<sitemap><loc>{site.url.text}/{it}</loc></sitemap>\n" for it in files)
        text = f"{_XML.format('sitemapindex', _NAMESPACE)}{parts}</sitemapindex>\n"
        yield ExportChunk(file="sitemap-index.xml", text=text)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Write rows so that a spreadsheet runs none of their text as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " | ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def _csv_batch(
    tx: Transaction, read: Callable[[Transaction, Any], Batch], place: object
) -> tuple[str, int, object]:
    items, following = read(tx, place)
    return as_csv(as_document(item).values() for item in items), len(items), following


def _findings(asked: ListFindingsRequest, tx: Transaction, after: FindingPlace) -> Batch:
    found = list_findings(tx, asked, after, ROWS_PER_CHUNK)
    return [finding for _, finding in found], found[-1][0] if found else None


def _urls(asked: SearchUrlsRequest, tx: Transaction, after: str) -> Batch:
    found, _ = search(tx, asked, after, ROWS_PER_CHUNK)
    return found, found[-1].key if found else None


def _fetches(asked: ListFetchesRequest, tx: Transaction, after: int) -> Batch:
    return list_fetches(tx, asked, after, ROWS_PER_CHUNK)


def _sitemap_entries(tx: Transaction, site: Site, after: int) -> tuple[list[str], int] | None:
    if not (urls := details.urls_after(tx, after, targets.EVERY)):
        return None
    prefix = f"{site.url.text}/"
    entries = [
        f"<url><loc>{escape(url.key, {"'": '&apos;'})}</loc>"
        f"<lastmod>{iso_time(url.content_changed_at)}</lastmod></url>\n"
        for url in urls
        if url.is_indexable_page and url.content_changed_at
        if url.key.startswith(prefix) and len(url.key) < MAX_KEY_LENGTH
    ]
    return entries, urls[-1].id
