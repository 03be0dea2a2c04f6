"""An answer as tables and sentences. A string is only ever text: no markup, no escapes."""

import json
import time
from collections.abc import Iterable, Mapping

from google.protobuf.timestamp_pb2 import Timestamp
from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from prerender_cli.text import plain
from prerender_core.wording import span

_LEVEL_STYLES = {"ok": "green", "watch": "yellow", "bad": "bold red"}


def print_document(document: Mapping[str, object]) -> None:
    print(json.dumps(document, indent=2))


def display(*parts: RenderableType | None) -> None:
    """Print each part that is not empty, with a blank line between them."""
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe has no edge, and a folded URL cannot be searched for
    for number, part in enumerate(filter(None, parts)):
        if number:
            console.line()
        is_sentence = isinstance(part, str)
        console.print(cell(part) if is_sentence else part, soft_wrap=is_sentence)


def cell(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool):
        value = "yes" if value else "no"
    return Text(f"{value:,}" if isinstance(value, int) else plain(str(value)), style)


def level(word: str) -> Text:
    return cell(word, _LEVEL_STYLES.get(word, "dim"))


def facts(rows: Mapping[str, object]) -> Table:
    """Names beside values. A row whose value is None or "" is left out."""
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows.items():
        if value not in (None, ""):
            grid.add_row(cell(name), cell(value))
    return grid


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table | None:
    """None if there are no rows."""
    values = [list(row) for row in rows]
    if not values:
        return None
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, first in zip(headings, values[0], strict=True):
        grid.add_column(heading, justify="right" if type(first) is int else "left", overflow="fold")
    for row in values:
        grid.add_row(*map(cell, row))
    return grid


def when(moment: Timestamp) -> str:
    """`in 3h` or `20m ago`, and "" for a time that is not set."""
    if not moment.ByteSize():
        return ""
    ahead = moment.ToMilliseconds() / 1000 - time.time()
    return f"in {span(ahead)}" if ahead >= 1 else f"{span(max(-ahead, 0))} ago"
