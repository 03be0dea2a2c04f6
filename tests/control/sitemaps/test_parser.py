import gzip

import pytest

from control.sitemaps import parser
from control.sitemaps.dates import read_lastmod
from control.sitemaps.download import MAX_BYTES, SitemapError, unpack
from control.sitemaps.parser import Entry, parse
from tests.kit.clock import START
from tests.kit.sitemaps import urlset

A, B = "https://shop.example/a?x=1&y=2", "https://shop.example/café"
XML = urlset(A.replace("&", "&amp;"), B)
IMAGE = "<image:image><image:loc>https://shop.example/a.jpg</image:loc></image:image>"

SAME_TWO_URLS = {
    "plain": XML.encode(),
    "gzip": gzip.compress(XML.encode()),
    "gzip in two members, padded": gzip.compress(XML[:99].encode())
    + gzip.compress(XML[99:].encode())
    + b"\0",
    "gzip and then junk": gzip.compress(XML.encode()) + b"<!-- cached -->",
    "UTF-16 with no mark": XML.encode("utf-16-be"),
    "byte order mark and CRLF": XML.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines first": b"\n\n  " + XML.encode(),
    "comment first": b"<!-- cached -->" + XML.encode(),
    "control characters": XML.replace("</loc>", "</loc><title>\x0b&#11;</title>").encode(),
    "declared nonsense": XML.replace("UTF-8", "idna").encode(),
    "falsely declared UTF-32": XML.replace("UTF-8", "UTF-32").encode(),
    "UTF-16": XML.encode("utf-16"),
    "declared Latin-1": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "undeclared Latin-1": XML.encode("latin-1"),
    "falsely declared UTF-16": XML.replace("UTF-8", "UTF-16").encode(),
    "bare ampersand": urlset(A, B).encode(),
    "CDATA and padding": urlset(
        f"<url><loc><![CDATA[{A}]]></loc></url>", f"<url><loc>\n {B} \n</loc></url>"
    ).encode(),
    "images": XML.replace("<url>", f"<url>{IMAGE}").encode(),
    "prefixed": XML.replace("<url", "<s:url")
    .replace("</url", "</s:url")
    .replace("loc>", "s:loc>")
    .encode(),
    "junk after the end": XML.encode() + b"Cached in 0.2s <br>",
    "text": f"{A}\r\n\r\n  {B}".encode("utf-8-sig"),
    "rss": f"<rss><channel><link>https://shop.example/</link><item><link>{A}</link></item>"
    f"<item><guid>{B}</guid></item></channel></rss>".encode(),
    "atom": f'<feed><link href="/"/><entry><link rel="edit" href="/e"/><link href="{A}"/></entry>'
    f'<entry><link rel="alternate" href="{B}"/></entry></feed>'.encode(),
}


def entries_in(content):
    text, fault, *_ = unpack(content)
    if fault:
        raise fault
    return [entry for found in parse(text) for entry in found]


@pytest.mark.parametrize("form", SAME_TWO_URLS)
def test_a_file_is_judged_by_its_bytes(form):
    assert [entry.url for entry in entries_in(SAME_TWO_URLS[form])] == [A, B]


@pytest.mark.parametrize("form", ["bare ampersand", "CDATA and padding", "UTF-16", "text"])
def test_it_does_not_matter_where_chunks_end(form, monkeypatch):
    monkeypatch.setattr(parser, "CHUNK", 1)
    assert [entry.url for entry in entries_in(SAME_TWO_URLS[form])] == [A, B]


def test_a_declared_encoding_is_used():
    url = "https://shop.example/чайник"
    content = urlset(url).replace("UTF-8", "windows-1251").encode("cp1251")
    assert entries_in(content) == [Entry(url)]


def test_feeds_carry_their_dates():
    rss = b"<rss><channel><item><link>/a</link><pubDate>1 Jan 2024</pubDate></item></channel></rss>"
    assert entries_in(rss) == [Entry("/a", "1 Jan 2024", in_feed=True)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty", b" \n"),
        ("not_a_sitemap", b"<!doctype html><html><div id=app></div></html>"),
        ("not_a_sitemap", b"<html lang='en'></html>"),
        ("not_a_sitemap", b'{"error": "not found"}'),
        ("entity_declaration", b'<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><urlset/>'),
        ("truncated", XML.encode()[:-20]),
        ("truncated", gzip.compress(urlset(*(f"/{n}" for n in range(999))).encode())[:-200]),
        ("malformed", b"<urlset><url></urlset>"),
        ("too_large", b"<urlset>" + b"<a>" * 400_000),
        ("too_large", b"<urlset><url><loc>" + b"a" * 1_100_000),
        ("too_large", gzip.compress(b" " * (MAX_BYTES + 1), 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(name, content):
    with pytest.raises(SitemapError, match=f"^{name}: "):
        entries_in(content)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-01",
        "2024-03",
        "2024/3/1",
        "2024-03-01T00:00Z",
        "2024-03-01 00:00:00 UTC",
        "2024-03-01T02:00:00.000+0200",
        "Fri, 01 Mar 2024 00:00:00 GMT",
    ],
)
def test_lastmod_as_sites_write_it(text):
    assert read_lastmod(text, START) == 1709251200


@pytest.mark.parametrize(
    "text", ["", "0001-01-01", "1970-01-01", "2099-01-01", "01/02/2024", "now"]
)
def test_a_lastmod_that_cannot_be_believed_is_none(text):
    assert read_lastmod(text, START) is None


def test_a_dtd_cannot_add_text_to_every_element():
    dtd = b'<!DOCTYPE feed [<!ATTLIST link href CDATA "/from-the-dtd">]>'
    assert [entry.url for entry in entries_in(dtd + b"<feed><entry><link/></entry></feed>")] == [""]
