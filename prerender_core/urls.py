"""The one spelling of a URL.

Two spellings are folded only where no server could tell them apart. A duplicate entry costs one
render, whereas a wrong merge serves one page in place of another.
"""

import re
import string
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

import ada_url

# PostgreSQL cannot index a much longer key, and the sitemap protocol has the same limit.
MAX_KEY_LENGTH = 2048
URL_CHECKSUM_BITS = 40
_ETAG_WRAPPING = re.compile(rb'^W/|(?:[-:](?:gzip|br|zstd|deflate))?"')

TRACKING_PREFIXES = ("utm_", "mtm_", "pk_", "hsa_")
TRACKING_PARAMETERS = frozenset(
    """
    _ga _gl _hsenc _hsmi _kx dclid epik fbclid gad_campaignid gad_source gbraid gclid gclsrc igsh
    igshid irclickid li_fat_id mc_cid mc_eid mkt_tok msclkid srsltid ttclid twclid wbraid yclid
    """.split()  # noqa: SIM905
)
ASSET_EXTENSIONS = frozenset(
    """
    7z apk atom avi avif bmp br cjs css csv dmg doc docx eot epub exe flac gif glb gz heic ico ics
    iso jpeg jpg js json m3u8 m4a m4v map mjs mov mp3 mp4 mpeg mpg ogg otf pdf png ppt pptx rar rss
    svg swf tar tgz tif tiff ttf txt vtt wasm wav webm webmanifest webp woff woff2 xls xlsx xml zip
    """.split()  # noqa: SIM905
)

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_ESCAPE_OR_UNSAFE = re.compile(r"%[0-9A-Fa-f]{2}|[^\w\-.~!$&'()*+,;=:@/?]", re.ASCII)
_SERIALISED = re.compile(r"(https?)://(?:[^/]*@)?([^/]+)(/[^?#]*)(?:\?([^#]*))?(#.*)?")

is_plain_path = re.compile(r"(?:/(?!\.)[\w\-.~]*+)++", re.ASCII).fullmatch
"""Whether a request target is already in its one spelling, as most are."""


class InvalidUrlError(ValueError):
    """Not an http or https URL that can be a page's key."""


class Url(NamedTuple):
    scheme: str
    authority: str
    path: str
    parameters: tuple[str, ...] = ()
    """Each `name=value`, sorted by name. Repeats of a name keep their order, which apps read."""
    hashbang: str = ""
    """A `#!…` fragment, which names a page of its own in older apps."""

    @property
    def target(self) -> str:
        query = "?" + "&".join(self.parameters) if self.parameters else ""
        return self.path + query + self.hashbang

    def keeping(self, keep: Callable[[str], bool]) -> "Url":
        """This URL with only the parameters whose name passes `keep`."""
        return self._replace(parameters=tuple(p for p in self.parameters if keep(_name_of(p))))


def parse_url(text: str) -> Url:
    """Parse as a browser does, then fold the spellings that mean the same."""
    try:
        match = _SERIALISED.fullmatch(ada_url.normalize_url(text.replace("\0", "%00")))
    except ValueError:
        match = None
    if match is None:
        raise InvalidUrlError(f"{text[:200]!r} is not an http or https URL")
    scheme, authority, path, query, fragment = match.groups("")
    parameters = sorted((fold_escapes(p) for p in query.split("&") if p), key=_name_of)
    hashbang = fragment if fragment.startswith("#!") else ""
    return Url(scheme, authority, fold_escapes(path), tuple(parameters), hashbang)


def parse_target(scheme: str, authority: str, target: str) -> Url:
    """`parse_url` for a path and query on a known host, skipping the parser where it is idle."""
    if is_plain_path(target):
        return Url(scheme, authority, target)
    if not target.startswith("/"):
        raise InvalidUrlError(f"{target[:200]!r} does not start with /")
    return parse_url(f"{scheme}://{authority}{target}")


def fold_escapes(text: str) -> str:
    """Unescape what never needs escaping, escape what always does, and leave delimiters alone."""
    return _ESCAPE_OR_UNSAFE.sub(_fold, text)


def is_tracking(parameter: str) -> bool:
    name = parameter.lower()
    return name in TRACKING_PARAMETERS or name.startswith(TRACKING_PREFIXES)


def is_asset(path: str) -> bool:
    return path.rpartition(".")[2].lower() in ASSET_EXTENSIONS or path.startswith("/.well-known/")


def _fold(match: re.Match[str]) -> str:
    found = match[0]
    if len(found) == 1:
        return "".join(f"%{byte:02X}" for byte in found.encode())
    character = chr(int(found[1:], 16))
    return character if character in _UNRESERVED else found.upper()


def _name_of(parameter: str) -> str:
    return parameter.partition("=")[0]


def url_checksum(url: bytes) -> int:
    """Return the number by which a proxy names a URL in a person's traffic."""
    return int.from_bytes(blake2b(url, digest_size=URL_CHECKSUM_BITS // 8).digest())


def etag_checksum(etag: bytes) -> int:
    """Return a number, never 0, that is the same for an ETag's weak and compressed forms."""
    return crc32(_ETAG_WRAPPING.sub(b"", etag)) or 1
