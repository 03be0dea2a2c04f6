"""Shows answers as tables, sentences and progress bars. A string is never read as markup."""

import json
import re
import textwrap
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from prerender_core.wording import span

if TYPE_CHECKING:  # the supervisor imports this module, and does without protobuf
    from google.protobuf.timestamp_pb2 import Timestamp

# Control characters drive a terminal; the rest reorder or break a line, or cannot be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_LEVEL_STYLES = {"ok": "green", "watch": "yellow", "bad": "bold red"}
_GAP = Text("  ")
_INDENT = 4
# A column this narrow is never wrapped.
_SHORT = 24


def plain(text: str, *, keep: str = "") -> str:
    """Escape the characters that could drive a terminal, except those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


@dataclass
class AlignedRows:
    """A table in which only the last column wraps, under its row if there is no room beside it.

    No URL or name is ever folded, so each can be copied and searched for.
    """

    headings: list[Text]
    rows: list[list[Text]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [self.headings, *self.rows]
        widths = [max(text.cell_len for text in column) for column in zip(*lines, strict=True)]
        start = sum(widths[:-1]) + len(_GAP) * len(widths[:-1])
        is_beside = widths[-1] <= _SHORT or options.max_width - start >= _SHORT
        margin = start if is_beside else _INDENT
        for texts in lines:
            cells = list(map(_aligned, texts[:-1], widths))
            rest = _wrapped(texts[-1], max(_SHORT, options.max_width - margin))
            if is_beside:
                cells.append(_aligned(rest.pop(0), widths[-1]))
            yield _GAP.join(cells)
            yield from (Text(" " * margin) + line for line in rest if line)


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
        with console.capture() as drawn:
            console.print(cell(part) if isinstance(part, str) else part, soft_wrap=True)
        print(*map(str.rstrip, drawn.get().splitlines()), sep="\n")


def progress_bar() -> Progress:
    """Make a bar that is drawn on stderr if that is a terminal, and erased at the end."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def cell(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool):
        value = "yes" if value else "no"
    if isinstance(value, int):
        return Text(f"{value:,}", style, justify="right")
    return Text(plain(str(value)), style)


def level(word: str) -> Text:
    return cell(word, _LEVEL_STYLES.get(word, "dim"))


def facts(rows: Mapping[str, object]) -> Table:
    """Lay out names beside their values, leaving out each value that is None or empty."""
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows.items():
        if value not in (None, ""):
            grid.add_row(cell(name), Text.assemble(cell(value)))
    return grid


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> AlignedRows | None:
    """Build a table, or return None if there are no rows. Put the longest column last."""
    values = [list(row) for row in rows]
    if not values:
        return None
    titles = [
        Text(heading, "bold", justify="right" if type(first) is int else None)
        for heading, first in zip(headings, values[0], strict=True)
    ]
    return AlignedRows(titles, [list(map(cell, row)) for row in values])


def when(moment: "Timestamp") -> str:
    """Describe a time as `in 3h` or `20m ago`, or as nothing if it is not set."""
    if not moment.ByteSize():
        return ""
    ahead = moment.ToMilliseconds() / 1000 - time.time()
    return f"in {span(ahead)}" if ahead >= 1 else f"{span(max(-ahead, 0))} ago"


def _aligned(text: Text, width: int) -> Text:
    padding = " " * (width - text.cell_len)
    return Text.assemble(padding, text) if text.justify == "right" else Text.assemble(text, padding)


def _wrapped(text: Text, width: int) -> list[Text]:
    if text.cell_len <= width:
        return [text]
    lines = textwrap.wrap(text.plain, width, break_long_words=False, break_on_hyphens=False)
    return [Text(line, text.style) for line in lines or [""]]
