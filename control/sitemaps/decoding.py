"""The text of a sitemap or a robots.txt, in whatever encoding it was saved."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from control.sitemaps.download import SitemapError

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yields once per chunk, after the first few. Raises SitemapError."""
    head, rest = b"", iter(chunks)
    while len(head) < 256 and (chunk := next(rest, None)) is not None:
        head += chunk
    encoding = _encoding_of(head)
    decoder = codecs.getincrementaldecoder(encoding)("windows-text")
    try:
        for chunk in itertools.chain([head.removeprefix(codecs.BOM_UTF8)], rest):
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise SitemapError(f"malformed: it is not in {encoding}, as it claims to be") from None


def _encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in head[:2]:
        return "utf-16-be" if head.startswith(b"\0") else "utf-16-le"
    if declared := _DECLARED_ENCODING.match(head):
        encoding = declared[1].decode()
        # A declaration that can be read as ASCII is not in UTF-16 or UTF-32, whatever it says.
        with suppress(LookupError, ValueError):
            if b"<?xml".decode(encoding, "replace") == "<?xml":
                return encoding
    return "utf-8"


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not the UTF-8 they claim to be are nearly always Windows-1252."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-text", _as_windows_text)
