"""Reads access logs as servers keep them: nginx's and Apache's combined format, and ours."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from prerender_core.errors import OperatorError

MAX_LINE = 64 << 10
STANDARD_INPUT = Path("-")

_ROTATION = re.compile(r"(\.gz|\.\d+)+$|[-_.]?(?<!\d)20\d\d-?\d\d-?\d\d([-_T]?\d+)?")
_OTHER_ARCHIVES = (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")

_COMBINED_TIME = re.compile(r"(\d\d)/([A-Za-z]{3})/(\d{4}):(\d\d:\d\d) ?([+-]\d\d:?\d\d)")
_VIRTUAL_HOST = re.compile(r"([\w.-]+?)(?::\d+)? [\da-fA-F]*[.:][\da-fA-F.:]+ \S+ \S+")
_URL = re.compile(r"https?://([^/?]+)/?(.*)")
_BYTE_ESCAPE = re.compile(r"\\x(?=[0-9A-Fa-f]{2})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEARS = range(1990, 3000)


class DamagedFileError(Exception):
    """The file could be read up to this point, but no further."""


def node_of(file: Path) -> Path:
    """Name the node that wrote a log, alike for rotations such as `access.log.2.gz`."""
    return file.absolute().parent / _ROTATION.sub("", file.name)


def lines_of(file: Path) -> Iterator[str]:
    """Yield each line, cut to MAX_LINE. Compression is recognised by content, not by name."""
    try:
        with ExitStack() as stack:
            text = _open(file, stack)
            while line := text.readline(MAX_LINE):
                yield line
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_LINE)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DamagedFileError("the gzip data is damaged or cut short from here on") from error
    except OSError as error:
        raise OperatorError(f"cannot read {file}: {error.strerror}; name a log file") from None


def _open(file: Path, stack: ExitStack) -> io.TextIOWrapper:
    stream: Any = (
        sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(file.open("rb"))
    )
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    start = stream.peek(8)
    if start.startswith(_OTHER_ARCHIVES):
        raise OperatorError(f"{file} is compressed, but not with gzip; unpack it, or pipe it to -")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")


class UnreadableLineError(Exception):
    """A line is in no known format. The message says what is wrong with it."""


type Request = tuple[float, str, str, str, int, str, str | None]
"""Time, method, host, target, status, User-Agent and crawler; plain, as there are millions.

The host is empty where the log does not say. Our own log names the crawler, and no User-Agent.
"""


def parse_line(line: str) -> Request | None:
    """Parse one line. Return None if it is well formed but records no request for a URL."""
    # Splitting at quotes is several times faster than a regular expression.
    fields = (_escaped_as_url(line) if "\\" in line else line).split('"', 6)
    if len(fields) > 2 and fields[0].endswith("] "):
        return _from_combined(fields)
    try:
        # `docker compose logs` and journald put a name ahead of each line.
        event = orjson.loads(line[line.index("{") :])
    except ValueError:
        raise UnreadableLineError("neither the combined format nor ours") from None
    return _from_ours(event)


def _escaped_as_url(line: str) -> str:
    return _BYTE_ESCAPE.sub("%", line.replace("\\\\", "%5C").replace('\\"', "%22"))


def _from_combined(fields: list[str]) -> Request | None:
    """Parse `[HOST] CLIENT - USER [TIME] "REQUEST" STATUS BYTES "REFERRER" "AGENT" ...`."""
    if len(fields) < 7:
        raise UnreadableLineError("no User-Agent, which the combined format ends with")
    status = fields[2][1:5].rstrip()
    if len(status) != 3 or not status.isdecimal():
        raise UnreadableLineError("no status after the request")
    words = fields[1].split(" ")
    if len(words) < 2:
        return None
    ahead, _, time = fields[0][:-2].rpartition(" [")
    host, target = ("", words[1]) if words[1][:1] == "/" else _split_url(words[1])
    if not host and ahead.count(" ") == 3 and (virtual := _VIRTUAL_HOST.fullmatch(ahead)):
        host = virtual[1]
    return _combined_time(time), words[0], host, target, int(status), fields[5], None


def _from_ours(event: dict[str, Any]) -> Request | None:
    match event:
        case {"event": "request", "decision": "refused"}:
            return None
        case {
            "event": "request",
            "timestamp": str(time),
            "method": str(method),
            "url": str(url),
            "status": int(status),
        }:
            # A crawler that bypasses the caches counts as a person does.
            is_crawler = event.get("crawler") and event.get("decision") != "bypass"
            crawler = str(event["crawler"]) if is_crawler else None
            return _iso_time(time), method, *_split_url(url), status, "", crawler
        case {"event": str(name)} if name != "request":
            return None
    raise UnreadableLineError("JSON, but not one of our request lines")


def _split_url(url: str) -> tuple[str, str]:
    if match := _URL.fullmatch(url):
        return match[1], f"/{match[2]}"
    return "", url


@lru_cache(maxsize=16)
def _combined_time(text: str) -> float:
    if text[2:3] == "/" and text[17:18] == ":" and text[18:20].isdecimal():
        return _minute(text[:17] + text[20:]) + int(text[18:20])
    return _iso_time(text)


@lru_cache(maxsize=256)
def _minute(text: str) -> float:
    match = _COMBINED_TIME.fullmatch(text)
    if match is None or match[2].lower() not in _MONTHS:
        raise UnreadableLineError("the time is not like 15/Jan/2027:08:00:00 +0000")
    day, month, year, clock, offset = match.groups()
    return _iso_time(f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day}T{clock}{offset}")


def _iso_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or moment.year not in _YEARS:
        raise UnreadableLineError("the time is not a real one, with its offset from UTC")
    return moment.timestamp()
