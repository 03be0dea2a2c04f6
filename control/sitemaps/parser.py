"""Reads a sitemap, an index, RSS, Atom or a list of URLs, a chunk at a time."""

import itertools
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from control.sitemaps.download import SitemapError

# No line or entry of a real sitemap comes near this.
MAX_ENTRY = 1 << 20
MAX_TITLE_LINES = 100
CHUNK = 8192

_CONTENT = re.compile("[^\ufeff \t\r\n\0]")


class Entry(NamedTuple):
    url: str
    lastmod: str = ""
    changefreq: str = ""
    is_sitemap: bool = False
    in_feed: bool = False


def parse(text: str) -> Iterator[list[Entry]]:
    """Yield the entries a chunk at a time, so that the caller can pause. Raises SitemapError."""
    if (first := _CONTENT.search(text)) is None:
        raise SitemapError("empty: the file has no content")
    start = first.start()
    if text[start : start + 14].lower() == "<!doctype html":
        raise SitemapError("not_a_sitemap: it is an HTML page, perhaps the app's own shell")
    chunks = (text[at : at + CHUNK] for at in range(start, len(text), CHUNK))
    yield from _read_xml(chunks) if first[0] == "<" else _read_lines(chunks)


def _read_lines(texts: Iterator[str]) -> Iterator[list[Entry]]:
    """Read a URL from each line. A title above them is an entry too, and so counts as invalid."""
    rest, held, seen_url = "", list[str](), False
    for text in itertools.chain(texts, ["\n"]):
        *lines, rest = re.split(r"[\r\n]", rest + text)
        _check_length(len(rest))
        urls = [url for line in lines if (url := line.strip(' \t"\ufeff\x1a')) and url[0] != "#"]
        seen_url = seen_url or any(url.lower().startswith(("http://", "https://")) for url in urls)
        held += urls
        if seen_url:
            yield [Entry(url) for url in held]
            held = []
        elif len(held) > MAX_TITLE_LINES:
            break
        else:
            yield []
    if not seen_url:
        raise SitemapError("not_a_sitemap: neither XML nor a list of URLs")


# Sites forget to escape the & in a query. Escaping it for them also leaves no entity to expand.
_CDATA_OR_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9A-Fa-f]+);)", re.DOTALL
)


# What XML forbids and sites send anyway: a declaration that is not first, and control characters.
_FORBIDDEN = (
    re.compile(r"<\?xml [^<>]*>"),
    re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]"),
    re.compile(r"&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8BbCcEeFf]|1[0-9A-Fa-f]));"),
)


def _read_xml(texts: Iterator[str]) -> Iterator[list[Entry]]:
    reader, rest = _XmlReader(), ""
    for text in texts:
        text = rest + text
        cut = text.rfind(">") + 1
        if (cdata := text.rfind("<![CDATA[")) > text.rfind("]]>"):
            cut = cdata
        text, rest = text[:cut], text[cut:]
        _check_length(len(rest))
        for forbidden in _FORBIDDEN:
            text = forbidden.sub("", text)
        if "&" in text:
            text = _CDATA_OR_BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", text)
        yield from reader.feed(text)
        if reader.finished:
            return
    yield from reader.feed("", last=True)


def _check_length(length: int) -> None:
    if length > MAX_ENTRY:
        raise SitemapError("too_large: one entry is over 1 MB")


# By root element: the element that holds one entry.
_ENTRY_ELEMENTS = {
    "urlset": "url",
    "sitemapindex": "sitemap",
    "rss": "item",
    "rdf": "item",
    "feed": "entry",
}
_DATE_FIELDS = ("lastmod", "updated", "pubdate", "date", "published")


class _XmlReader:
    """Lets expat build elements without calling back into Python, and takes each as it ends."""

    def __init__(self) -> None:
        builder = TreeBuilder()
        self._document = builder.start("document", {})
        self._builder = builder
        self.finished = False
        self._unharvested = 0
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.specified_attributes = True  # a DTD's defaults would multiply like entities
        self._parser.StartElementHandler = builder.start
        self._parser.EndElementHandler = builder.end
        self._parser.CharacterDataHandler = builder.data
        self._parser.EntityDeclHandler = _refuse_entity

    def feed(self, text: str, *, last: bool = False) -> Iterator[list[Entry]]:
        """Yield the entries that came before any fault, and then raise it."""
        fault = None
        try:
            self._parser.Parse(text.encode(errors="replace"), last)
        except expat.ExpatError as error:
            fault = error
        # Whatever a cache or a plugin appended to a whole document is of no interest.
        self.finished = self._close_document() if fault else last
        entries = self._harvest()
        self._unharvested = 0 if entries else self._unharvested + len(text)
        yield entries
        if fault and not self.finished:
            raise SitemapError("truncated: the XML ends early" if last else f"malformed: {fault}")
        _check_length(self._unharvested)

    def _close_document(self) -> bool:
        """Say whether the root had ended, so that nothing but our own wrapper was open."""
        return len(self._document) > 0 and self._builder.end("document") is self._document

    def _harvest(self) -> list[Entry]:
        if not len(self._document):
            return []
        holder = self._document[0]
        root = _local(holder.tag)
        if root not in _ENTRY_ELEMENTS:
            raise SitemapError(f"not_a_sitemap: its root element is <{root[:40]}>")
        if root == "rss" and len(holder):
            holder = holder[0]
        # The last element may still be open.
        complete = len(holder) if self.finished else max(0, len(holder) - 1)
        name = _ENTRY_ELEMENTS[root]
        children = (child for child in holder[:complete] if _local(child.tag) == name)
        entries = [entry for child in children for entry in _entries(child, name)]
        del holder[:complete]
        return entries


def _entries(element: Element, kind: str) -> list[Entry]:
    """Read an element's entry. Each further <loc> gives an empty one, which counts as invalid."""
    fields = {_local(child.tag): text.strip() for child in element[::-1] if (text := child.text)}
    url = fields.get("loc") or fields.get("link") or _atom_link(element) or fields.get("guid", "")
    lastmod = next(filter(None, map(fields.get, _DATE_FIELDS)), "")
    changefreq = fields.get("changefreq", "")
    entry = Entry(url, lastmod, changefreq, kind == "sitemap", in_feed=kind in ("item", "entry"))
    if len(fields) == len(element):
        return [entry]
    further = sum(_local(child.tag) == "loc" for child in element) - 1
    return [entry, *[entry._replace(url="")] * further]


def _atom_link(element: Element) -> str:
    links = (child for child in element if _local(child.tag) == "link")
    pages = (link for link in links if link.get("rel", "alternate") == "alternate")
    return next((link.get("href", "") for link in pages), "")


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    """Return a tag's local name, since real files get their namespaces wrong."""
    return tag.rpartition(":")[2].lower()


def _refuse_entity(*_: object) -> None:
    raise SitemapError("entity_declaration: a sitemap has no use for XML entities")
