"""Reads a list of URLs, as people and programs save one: lines, a spreadsheet, or JSON."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import orjson

from prerender_core.errors import BadRequestError
from prerender_core.text_files import decode_text

MAX_URLS = 1_000_000
MAX_BYTES = 256 << 20
TOO_LARGE = f"the list is over {MAX_BYTES >> 20} MiB; split it"

_URL_CELL = re.compile(r'[" ]*+(?:/|https?://)', re.IGNORECASE)
_URL_LIKE = re.compile(r"[a-z]/|/[a-z]|\.[a-z]{2}", re.IGNORECASE)
_URL_HEADINGS = ("url", "link", "loc", "page", "path", "address")
_COMMENTS = ("#", "// ", "```")
# No list holds this, so it marks the end: a row that swallows it has an unclosed quote.
_END = "\0"


class _Table(NamedTuple):
    """A list as it reads with one delimiter, split at the first row that holds a URL."""

    delimiter: str
    titles: list[list[str]]
    heading: list[str]
    first: list[str]
    rest: Iterator[list[str]]


def parse_url_list(data: bytes) -> list[str]:
    """Return each entry once. Whether it is a URL of ours is for the control plane to say."""
    text = _text_of(data)
    # Not splitlines(), which also breaks at characters that a URL may hold.
    lines = [line for line in map(str.strip, text.split("\n")) if _has_content(line)]
    if lines and lines[0].startswith(("[", "{")):
        entries = _from_json("\n".join(lines))
    elif table := _find_table(text):
        entries = _from_table(table)
    else:
        entries = _from_lines(lines)
    urls = list(dict.fromkeys(filter(None, map(str.strip, entries))))
    require_within_limit(len(urls))
    return urls


def require_within_limit(urls: int) -> None:
    if urls > MAX_URLS:
        raise BadRequestError(f"the list has {urls:,} URLs; split it into lists of {MAX_URLS:,}")


def _text_of(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadRequestError("the list's gzip is damaged; compress it again") from None
    if len(data) > MAX_BYTES:
        raise BadRequestError(TOO_LARGE)
    text = decode_text(data)
    if _END in text:
        raise BadRequestError("the list is not text; save it with one URL on each line")
    # Files that were joined have a byte order mark each.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _has_content(line: str) -> bool:
    return bool(line) and not line.startswith(_COMMENTS)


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
    start = next((n for n, line in enumerate(lines) if _is_url(line)), None)
    if start is None:
        return lines
    return _mistyped(lines[:start]) + [line.partition("\t")[0].strip('"') for line in lines[start:]]


def _mistyped(titles: list[str]) -> list[str]:
    """Pick the lines above the first URL that may be meant as URLs, so that they are reported."""
    return [line for line in titles if _URL_LIKE.search(line)]


def _find_table(text: str) -> _Table | None:
    """Read the list with the delimiter that gives most columns, unless it is plain lines."""
    tables, fault = list[_Table](), None
    for delimiter in filter(text.__contains__, "\t;,"):
        try:
            tables += filter(None, [_read_table(text, delimiter)])
        except BadRequestError as error:  # under the wrong delimiter, quotes need not pair up
            fault = error
    if fault and not tables:
        raise fault
    table = max(tables, key=lambda it: len(it.heading or it.first), default=None)
    # Only in a table is a comma more than a character of a URL.
    return table if table and (len(table.heading) > 1 or not _is_url(table.first[0])) else None


def _read_table(text: str, delimiter: str) -> _Table | None:
    rows, above = _rows(text, delimiter), list[list[str]]()
    for row in rows:
        if any(map(_is_url, row)):
            heading = above.pop() if above and _is_heading(above[-1]) else []
            return _Table(delimiter, above, heading, row, rows)
        above.append(row)
    return None


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                break
            if _has_content(delimiter.join(row).strip()):
                yield row
            line = reader.line_num + 1
    except csv.Error:  # a cell of over 128 KB
        pass
    raise BadRequestError(f'line {line} of the list opens a " that is not closed; correct it')


def _is_heading(row: list[str]) -> bool:
    return any(map(_names_urls, row)) or not _mistyped(row)


def _names_urls(name: str) -> bool:
    return name.strip().lower() in _URL_HEADINGS


def _from_table(table: _Table) -> list[str]:
    """Take the column that is named for a page's URL, or else the first that holds any URL."""
    filled = [n for n, cell in enumerate(table.first) if _is_url(cell)]
    named = (n for n, name in enumerate(table.heading) if n in filled and _names_urls(name))
    column, join = next(named, filled[0]), table.delimiter.join
    rows = chain([table.first], table.rest)
    cells = [row[column] if column < len(row) else join(row) for row in rows]
    return _mistyped(list(map(join, table.titles))) + cells


def _is_url(text: str) -> bool:
    return _URL_CELL.match(text) is not None
