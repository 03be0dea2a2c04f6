"""The status and headers that a page declares in Prerender's and Rendertron's meta tags."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from renderer.settling import Tags

# These describe the content. None can set state in a client, or change framing or caching.
SAFE_HEADERS = ("Content-Language", "Link", "X-Robots-Tag")
MAX_HEADER_LENGTH = 4096
MAX_HEADERS = 16

type Headers = list[tuple[str, str]]


class Declaration(NamedTuple):
    status: int
    location: str | None
    headers: Headers


def read_declaration(tags: Tags) -> Declaration:
    statuses = [content.strip() for name, content in tags if "status" in name]
    status = next((int(text) for text in statuses if re.fullmatch(r"[1-5][0-9]{2}", text)), 200)
    fields = [content.partition(":") for name, content in tags if "header" in name]
    headers = [(name.strip().title(), value.strip()) for name, _, value in fields]
    location = next((value for name, value in headers if name == "Location"), None)
    return Declaration(status, location, safe_headers(headers))


def safe_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    kept = [
        (name.title(), value)
        for name, value in headers
        if name.title() in SAFE_HEADERS
        and 0 < len(value) <= MAX_HEADER_LENGTH
        and value.isascii()
        and value.isprintable()
    ]
    return list(dict.fromkeys(kept))[:MAX_HEADERS]
