"""Gives headings, lists, code and tables their usual tags, whatever elements they were made of.

The layout comes from ARIA roles, and from the hints that page/layout.js puts into a capture.
"""

import re
from collections.abc import Iterator

from lxml.html import HtmlElement

from renderer.markdown.inline import BLOCKS, HINT

_HINT_IN_CAPTURE = re.compile("\0([^\0]*)\0")
# Blocks whose tags mean nothing to Markdown beyond their layout.
_PLAIN_TAGS = frozenset({"div", "p", "dd", "dt", "section", "header", "footer", "figure"})
_TABLES = frozenset({"table", "grid", "treegrid"})
_CELLS = frozenset({"cell", "gridcell", "columnheader", "rowheader"})


def split_capture(capture: str) -> tuple[bytes, bytes]:
    """Return a capture's snapshot, and the same page with its hints as attributes and tags."""
    snapshot = _HINT_IN_CAPTURE.sub("", capture)
    return snapshot.encode(), _HINT_IN_CAPTURE.sub(_as_markup, capture).encode()


def _as_markup(hint: re.Match[str]) -> str:
    return f' {HINT}="{hint[1]}"' if hint[1].isalpha() else hint[1]


def follow_layout(content: HtmlElement) -> None:
    described = content.xpath(f"descendant::*[@role or @{HINT}]")
    _build_tables([element for element in described if _kind(element) in _CELLS])
    for element in described:
        _retag(element)


def _kind(element: HtmlElement) -> str:
    return str(element.get("role") or element.get(HINT) or "")


def _retag(element: HtmlElement) -> None:
    role, layout = element.get("role"), element.get(HINT)
    if element.tag in BLOCKS - _PLAIN_TAGS or element.tag == "a":
        return
    if role == "heading":
        level = element.get("aria-level", "2")
        element.tag = f"h{level if level in tuple('123456') else 6}"
    elif role == "list" and all(child.get("role") == "listitem" for child in element):
        element.tag = "ul"
    elif role == "listitem":
        element.tag = "li"
    elif layout == "code":
        element.tag = "pre"
    elif layout in ("inline", "spaced") and element.tag in _PLAIN_TAGS:
        element.tag = "span"


def _build_tables(cells: list[HtmlElement]) -> None:
    """Put a real table in the place of each set of rows that only roles or styles make one."""
    tables: dict[HtmlElement, dict[object, list[HtmlElement]]] = {}
    for cell in cells:
        row = next((it for it in _around(cell) if _kind(it) == "row" or it.tag == "tr"), None)
        row = cell.getparent() if row is None else row
        assert row is not None
        table = next((it for it in row.iterancestors() if _is_table(it)), row.getparent())
        if table is not None and table.tag != "table":
            # A grid draws a row's pinned columns apart from the rest, under the same number.
            tables.setdefault(table, {}).setdefault(row.get("aria-rowindex") or row, []).append(
                cell
            )
    for table, rows in tables.items():
        is_for_layout = len(rows) < 2 and table.get("role") is None
        if not is_for_layout:
            _rebuild(table, rows)


def _is_table(element: HtmlElement) -> bool:
    return element.tag == "table" or _kind(element) in _TABLES


def _around(cell: HtmlElement) -> Iterator[HtmlElement]:
    for ancestor in cell.iterancestors():
        if _is_table(ancestor):
            return
        yield ancestor


def _rebuild(place: HtmlElement, rows: dict[object, list[HtmlElement]]) -> None:
    table = place.makeelement("table")
    first = next(iter(rows.values()))[0]
    next(it for it in (first, *first.iterancestors()) if it.getparent() is place).addprevious(table)
    keys = list(rows)
    # A windowed grid reuses its elements, so their order need not be that of the rows.
    if all(isinstance(key, str) and key.isdecimal() for key in keys):
        keys.sort(key=lambda key: int(str(key)[:9]))
    for key in keys:
        table.append(row := place.makeelement("tr"))
        for cell in rows[key]:
            cell.tag = "th" if _kind(cell) in ("columnheader", "rowheader") else "td"
            for span in ("colspan", "rowspan"):
                if (count := cell.get(f"aria-{span}", "")).isdecimal():
                    cell.set(span, count)
            row.append(cell)
