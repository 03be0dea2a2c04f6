"""Fetches one sitemap file to disk, so that a slow store never stalls the origin's connection."""

import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from urllib.parse import urljoin

import aiohttp

from prerender_core.origin_client import FETCH_ERRORS, OriginClient
from prerender_core.sites import ForeignUrlError, Sites

# The sitemap protocol's own limit, on the uncompressed file.
MAX_BYTES = 52_428_800
MAX_REDIRECTS = 5
TIMEOUT = 300
CHUNK_BYTES = 8192

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


class SitemapError(Exception):
    """A file that cannot be used. The message starts with a short name for the cause."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Download:
    file: IO[bytes]
    etag: str
    last_modified: str

    def chunks(self) -> Iterator[bytes]:
        """The content. Whether it is gzip is judged by its bytes, since names and headers lie."""
        self.file.seek(0)
        zipped = self.file.read(2) == _GZIP_MAGIC
        self.file.seek(0)
        raw = iter(lambda: self.file.read(CHUNK_BYTES), b"")
        size = 0
        for chunk in _unzipped(raw) if zipped else raw:
            size += len(chunk)
            _check_size(size)
            yield chunk


async def download(
    client: OriginClient, sites: Sites, url: str, etag: str = "", last_modified: str = ""
) -> Download | None:
    """None if the file has not changed. The caller closes the file."""
    validators = {"If-None-Match": etag, "If-Modified-Since": last_modified}
    headers = {name: value for name, value in validators.items() if value}
    try:
        for _ in range(MAX_REDIRECTS + 1):
            async with client.request(url, headers=headers, timeout=TIMEOUT) as response:
                if response.status == 200:
                    return await _save(response)
                if response.status == 304 and headers:
                    return None
                if response.status // 100 != 3 or "Location" not in response.headers:
                    raise SitemapError(f"http_status: {response.status}", response.status)
                url = sites.fetchable(urljoin(url, response.headers["Location"]))
    except ForeignUrlError as error:
        raise SitemapError(f"foreign: {error}") from None
    except FETCH_ERRORS as error:
        raise SitemapError(f"unreachable: {str(error) or 'timed out'}") from None
    except ValueError as error:
        raise SitemapError(f"bad_redirect: {error}") from None
    raise SitemapError(f"redirect_loop: more than {MAX_REDIRECTS} redirects")


async def _save(response: aiohttp.ClientResponse) -> Download:
    _check_size(response.content_length or 0)
    file = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
    try:
        async for chunk in response.content.iter_chunked(1 << 16):
            file.write(chunk)
            _check_size(file.tell())
    except BaseException:
        file.close()
        raise
    etag, last_modified = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
    return Download(file, *(v if v.isascii() else "" for v in (etag, last_modified)))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise SitemapError("too_large: over 50 MB; split it and list the parts in an index")


def _unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj(_GZIP_WINDOW)
    try:
        for chunk in chunks:
            while chunk:
                if stream.eof:
                    if not chunk.startswith(_GZIP_MAGIC[:1]):
                        return  # padding after the last member
                    stream = zlib.decompressobj(_GZIP_WINDOW)
                yield stream.decompress(chunk, CHUNK_BYTES)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
    except zlib.error as error:
        raise SitemapError(f"bad_gzip: {error}") from None
    if not stream.eof:
        raise SitemapError("truncated: the gzip stream ends early")
