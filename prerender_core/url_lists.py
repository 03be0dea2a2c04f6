"""A list of URLs, as people and programs save one: lines, a spreadsheet's column, or JSON."""

import codecs
import csv
import gzip
import io
import re
import zlib
from contextlib import suppress

import orjson

from prerender_core.errors import BadRequestError

MAX_URLS = 1_000_000
MAX_BYTES = 256 << 20
TOO_LARGE = f"the list is over {MAX_BYTES >> 20} MiB; split it"

_URL_CELL = re.compile(r'(?:^|(?<=[,;\t]))[" ]*+(?:/|https?://)', re.IGNORECASE)
_URL_LIKE = re.compile(r"[a-z]/|/[a-z]|\.[a-z]{2}", re.IGNORECASE)
_URL_HEADINGS = ("url", "link", "loc", "page", "path", "address")
_COMMENTS = ("#", "// ", "```")


def parse_url_list(data: bytes) -> list[str]:
    """Without repeats. Whether each entry is a URL of ours is for the control plane to say."""
    # Not splitlines(), which also breaks at characters that a URL may hold.
    lines = map(str.strip, _decode(data).replace("\r", "\n").split("\n"))
    kept = [line for line in lines if line and not line.startswith(_COMMENTS)]
    is_json = kept and kept[0].startswith(("[", "{"))
    entries = _from_json("\n".join(kept)) if is_json else _from_lines(kept)
    urls = list(dict.fromkeys(filter(None, map(str.strip, entries))))
    require_within_limit(len(urls))
    return urls


def require_within_limit(urls: int) -> None:
    if urls > MAX_URLS:
        raise BadRequestError(f"the list has {urls:,} URLs; split it into lists of {MAX_URLS:,}")


def _decode(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadRequestError("the list's gzip is damaged; compress it again") from None
    if len(data) > MAX_BYTES:
        raise BadRequestError(TOO_LARGE)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError:  # what a spreadsheet on Windows saves
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise BadRequestError("the list is not text; save it with one URL on each line")
    return text.replace("\ufeff", "")  # files that were joined have a mark each


def _from_json(text: str) -> list[str]:
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BadRequestError(f"the list is not valid JSON: {error.msg}") from None
    urls = data.get("urls") if isinstance(data, dict) else data
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise BadRequestError('the list is not JSON like {"urls": ["/a"]}; send that, or lines')
    return urls


def _from_lines(lines: list[str]) -> list[str]:
    start = next((n for n, line in enumerate(lines) if _URL_CELL.search(line)), None)
    if start is None:
        return lines
    above, body = lines[:start], lines[start:]
    # Titles and headings are dropped. What may be a mistyped URL is kept, and so reported.
    doubtful = [line for line in above if _URL_LIKE.search(line)]
    heading = above[-1] if above and above[-1] not in doubtful else ""
    delimiter = max("\t;,", key=(heading or body[0]).count)
    # Only in a table is a comma more than a character of a URL.
    if delimiter in heading or not _is_url(body[0]):
        with suppress(csv.Error):
            return doubtful + _from_table(heading, body, delimiter)
    return doubtful + [line.partition("\t")[0].strip('"') for line in body]


def _from_table(heading: str, body: list[str], delimiter: str) -> list[str]:
    """The column that is named for a page's URL, or else the first that holds any URL."""
    names = next(csv.reader([heading.lower()], delimiter=delimiter))
    rows = list(csv.reader(body, delimiter=delimiter, skipinitialspace=True))
    columns = [n for n, cell in enumerate(rows[0]) if _is_url(cell)]
    if not columns:
        raise csv.Error
    named = (n for n, name in enumerate(names) if n in columns and name.strip() in _URL_HEADINGS)
    column = next(named, columns[0])
    return [row[column] if column < len(row) else delimiter.join(row) for row in rows]


def _is_url(text: str) -> bool:
    return _URL_CELL.match(text) is not None
