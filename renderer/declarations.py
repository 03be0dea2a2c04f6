"""The status and headers that a page declares in Prerender's and Rendertron's meta tags."""

import re
from typing import NamedTuple

from renderer.headers import Headers, safe_headers
from renderer.settling import Tags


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
