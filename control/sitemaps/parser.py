"""Reads a sitemap, an index, RSS, Atom or a list of URLs, a chunk at a time."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.parsers import expat

from control.sitemaps.download import SitemapError

# No tag, line or field of a real sitemap comes near this.
MAX_TOKEN = 1 << 18
MAX_DEPTH = 64


class Entry(NamedTuple):
    url: str
    lastmod: str = ""
    changefreq: str = ""
    is_sitemap: bool = False


def parse(chunks: Iterable[bytes]) -> Iterator[list[Entry]]:
    """Yields once per chunk, so that the caller can pause. Raises SitemapError."""
    texts = _decoded(iter(chunks))
    for text in texts:
        if start := text.lstrip("\ufeff \t\r\n"):
            read = _read_xml if start.startswith("<") else _read_lines
            yield from read(itertools.chain([start], texts))
            return
        yield []
    raise SitemapError("empty: the file has no content")


_BYTE_ORDER_MARKS = ((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not the UTF-8 they claim to be are nearly always Windows-1252."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-text", _as_windows_text)


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    head = b""
    while len(head) < 256 and (chunk := next(chunks, None)) is not None:
        head += chunk
    decoder = codecs.getincrementaldecoder(_encoding_of(head))("windows-text")
    for chunk in itertools.chain([head], chunks):
        yield decoder.decode(chunk)
    yield decoder.decode(b"", final=True)


def _encoding_of(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" in head[:2]:
        return "utf-16-be" if head.startswith(b"\0") else "utf-16-le"
    if declared := _DECLARED_ENCODING.match(head):
        encoding = declared[1].decode()
        try:
            # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
            if b"<?xml".decode(encoding) == "<?xml":
                return encoding
        except (LookupError, ValueError):
            pass
    return "utf-8"


def _read_lines(texts: Iterator[str]) -> Iterator[list[Entry]]:
    rest, seen_url = "", False
    for text in itertools.chain(texts, ["\n"]):
        *lines, rest = re.split(r"[\r\n]", rest + text)
        _check_length(rest)
        urls = [url for line in lines if (url := line.strip(' \t"\ufeff\x1a')) and url[0] != "#"]
        seen_url = seen_url or any(url.lower().startswith(("http://", "https://")) for url in urls)
        if urls and not seen_url:
            break
        yield [Entry(url) for url in urls]
    if not seen_url:
        raise SitemapError("not_a_sitemap: neither XML nor a list of URLs")


# Sites forget to escape the & in a query. Escaping it for them also leaves no entity to expand.
_CDATA_OR_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9A-Fa-f]+);)", re.DOTALL
)


def _read_xml(texts: Iterator[str]) -> Iterator[list[Entry]]:
    reader, rest = _XmlReader(), ""
    for text in texts:
        text = rest + text
        cut = text.rfind(">") + 1
        if (cdata := text.rfind("<![CDATA[")) > text.rfind("]]>"):
            cut = cdata
        text, rest = text[:cut], text[cut:]
        _check_length(rest)
        yield from reader.feed(_CDATA_OR_BARE_AMPERSAND.sub(lambda m: m[1] or "&amp;", text))
        if reader.finished:  # whatever a cache or a plugin appended is of no interest
            return
    raise SitemapError("truncated: the XML ends early")


def _check_length(token: str) -> None:
    if len(token) > MAX_TOKEN:
        raise SitemapError("malformed: a line or field is over 256 KB")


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
    """Goes by local names, because real files get their namespaces wrong."""

    def __init__(self) -> None:
        self.finished = False
        self._entries: list[Entry] = []
        self._entry_element = ""
        self._entry_prefix = ""
        self._entry_depth = 0
        self._depth = 0
        self._fields: dict[str, str] = {}
        self._text = ""
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._characters
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._parser.EntityDeclHandler = self._entity

    def feed(self, text: str) -> Iterator[list[Entry]]:
        """Yields the entries that came before any fault, and then raises it."""
        fault = None
        try:
            self._parser.Parse(text.encode(errors="replace"))
        except expat.ExpatError as error:
            fault = error
        entries, self._entries = self._entries, []
        yield entries
        if fault and not self.finished:
            if not self._entry_element and text[:15].lower() == "<!doctype html>":
                self._doctype("html")
            raise SitemapError(f"malformed: {fault}")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._text = ""
        if self._depth > MAX_DEPTH:
            raise SitemapError(f"malformed: elements nest more than {MAX_DEPTH} deep")
        if self._entry_depth:
            is_link = self._entry_element == "entry" and self._depth == self._entry_depth + 1
            if (
                is_link
                and "href" in attributes
                and attributes.get("rel", "alternate") == "alternate"
            ):
                self._fields.setdefault("link", attributes["href"])
            return
        prefix, _, local = name.lower().rpartition(":")
        if self._depth == 1:
            self._doctype(local)
            if local not in _ENTRY_ELEMENTS:
                raise SitemapError(f"not_a_sitemap: its root element is <{name[:40]}>")
            self._entry_element = _ENTRY_ELEMENTS[local]
        elif local == self._entry_element:
            self._entry_depth, self._entry_prefix, self._fields = self._depth, prefix, {}

    def _characters(self, text: str) -> None:
        if len(self._text) < MAX_TOKEN:
            self._text += text

    def _end(self, name: str) -> None:
        self._depth -= 1
        if self._depth == self._entry_depth > 0:
            prefix, _, local = name.lower().rpartition(":")
            # An extension may have a <loc> or <link> too, but its dates are welcome.
            if (text := self._text.strip()) and (prefix == self._entry_prefix or local != "loc"):
                self._fields.setdefault(local, text)
        elif self._depth == self._entry_depth - 1:
            self._entry_depth = 0
            self._entries.append(self._entry())
        self._text = ""
        self.finished = self._depth == 0

    def _entry(self) -> Entry:
        fields = self._fields
        return Entry(
            fields.get("loc") or fields.get("link") or fields.get("guid", ""),
            next((fields[name] for name in _DATE_FIELDS if name in fields), ""),
            fields.get("changefreq", ""),
            is_sitemap=self._entry_element == "sitemap",
        )

    def _doctype(self, name: str, *_: object) -> None:
        if name.lower() == "html":
            raise SitemapError("not_a_sitemap: it is an HTML page, perhaps the app's own shell")

    def _entity(self, *_: object) -> None:
        raise SitemapError("entity_declaration: a sitemap has no use for XML entities")
