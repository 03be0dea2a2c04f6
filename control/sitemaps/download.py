"""Fetches one sitemap or robots.txt whole, so that a slow store never stalls its server."""

import asyncio
import gzip
import io
import zlib
from typing import NamedTuple
from urllib.parse import urljoin

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prerender_core.egress import Upstreams
from prerender_core.origin_client import FETCH_ERRORS, USER_AGENT, read_bounded
from prerender_core.sites import Sites
from prerender_core.text_files import decode_text

# The sitemap protocol's own limit, on the uncompressed file.
MAX_BYTES = 52_428_800
MAX_REDIRECTS = 5
TIMEOUT = aiohttp.ClientTimeout(total=300, connect=30)

_GZIP_MAGIC = b"\x1f\x8b"
_TOO_LARGE = "too_large: over 50 MB; split it and list the parts in an index"


class SitemapError(Exception):
    """A file cannot be used. The message starts with a short name for the cause."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        """The server's last status, if that is what was wrong."""


class Download(NamedTuple):
    text: str
    fault: SitemapError | None = None
    """Why the text is only the start of the file, if it is."""
    etag: str = ""
    last_modified: str = ""


async def download(
    upstreams: Upstreams, sites: Sites, url: str, etag: str = "", last_modified: str = ""
) -> Download | None:
    """Fetch a file from any host that egress allows, or return None if it has not changed."""
    validators = {"If-None-Match": etag, "If-Modified-Since": last_modified}
    conditions = {name: value for name, value in validators.items() if value}
    headers, status = CIMultiDict({"User-Agent": USER_AGENT} | conditions), 0
    try:
        for _ in range(MAX_REDIRECTS + 1):
            session, address, options = upstreams.dial(URL(url, encoded=True), headers)
            request = session.get(address, allow_redirects=False, timeout=TIMEOUT, **options)
            async with request as response:
                if (status := response.status) in (200, 203, 204):
                    return await _read(response)
                if status == 304 and conditions:
                    return None
                if status // 100 != 3 or "Location" not in response.headers:
                    raise SitemapError(f"http_status: {status}", status)
                url = sites.fetchable_anywhere(urljoin(url, response.headers["Location"]))
    except FETCH_ERRORS as error:
        raise SitemapError(f"unreachable: {str(error) or 'timed out'}") from None
    except ValueError as error:
        raise SitemapError(f"bad_redirect: {error}", status) from None
    raise SitemapError(f"redirect_loop: more than {MAX_REDIRECTS} redirects", status)


async def _read(response: aiohttp.ClientResponse) -> Download:
    if (response.content_length or 0) > MAX_BYTES:
        raise SitemapError(_TOO_LARGE)
    body = await read_bounded(response.content, MAX_BYTES)
    if len(body) > MAX_BYTES:
        raise SitemapError(_TOO_LARGE)
    text, fault, _, _ = await asyncio.to_thread(unpack, body)
    validators = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
    return Download(text, fault, *(value if value.isascii() else "" for value in validators))


def unpack(body: bytes) -> Download:
    """Turn a body into text. Its bytes say whether it is gzip, since names and headers lie."""
    fault = None
    if body.startswith(_GZIP_MAGIC):
        body, fault = _unzip(body)
    return Download(decode_text(body), fault)


def _unzip(body: bytes) -> tuple[bytes, SitemapError | None]:
    """Unzip as much as is sound and within the limit, and say why the rest is missing."""
    content, fault = io.BytesIO(), None
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while content.tell() <= MAX_BYTES and (chunk := file.read1(1 << 16)):
                content.write(chunk)
        fault = _TOO_LARGE if content.tell() > MAX_BYTES else None
    except EOFError:
        fault = "truncated: the gzip stream ends early"
    except (gzip.BadGzipFile, zlib.error) as error:
        # What a cache or a plugin appended to a whole stream is of no interest.
        fault = None if "Not a gzipped file" in str(error) else f"bad_gzip: {error}"
    return content.getvalue(), SitemapError(fault) if fault else None
