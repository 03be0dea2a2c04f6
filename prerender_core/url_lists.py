"""A list of URLs, as people and programs save one: lines, a spreadsheet's column, or JSON."""

import codecs
import csv
import gzip
import io
import zlib

import orjson

from prerender_core.errors import BadRequestError

MAX_URLS = 1_000_000
MAX_BYTES = 256 << 20
TOO_LARGE = f"the list is over {MAX_BYTES >> 20} MiB; split it"

_URL_STARTS = ("/", "http://", "https://")


def parse_url_list(data: bytes) -> list[str]:
    """Without repeats. Whether each entry is a URL of ours is for the control plane to say."""
    text = _decode(data).strip()
    entries = _from_json(text) if text.startswith(("[", "{")) else _from_lines(text)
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
    except orjson.JSONDecodeError:
        data = None
    urls = data.get("urls") if isinstance(data, dict) else data
    if not (isinstance(urls, list) and all(isinstance(url, str) for url in urls)):
        raise BadRequestError('the list is not JSON like {"urls": ["/a"]}; send that, or lines')
    return urls


def _from_lines(text: str) -> list[str]:
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    if not lines or _is_url(lines[0]):
        return [line.partition("\t")[0].strip('"') for line in lines]
    # It may be a table. Only then is a comma more than a character of a URL.
    try:
        delimiter = max(",;\t", key=lines[0].count)
        heading, *rows = csv.reader(lines, delimiter=delimiter)
    except (csv.Error, ValueError):
        return lines
    column = next((n for row in rows[:1] for n, cell in enumerate(row) if _is_url(cell)), None)
    if column is None:
        return lines
    if len(heading) == 1:
        is_title = heading[0].replace(" ", "").replace("_", "").isalpha()
        return [line.strip('"') for line in lines[is_title:]]
    rows = [heading, *rows] if any(map(_is_url, heading)) else rows
    return [row[column] if column < len(row) else delimiter.join(row) for row in rows]


def _is_url(text: str) -> bool:
    return text.strip('" ').lower().startswith(_URL_STARTS)
