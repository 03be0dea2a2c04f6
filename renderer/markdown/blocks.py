"""Headings, paragraphs, lists, quotes, code and tables."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

from lxml.html import HtmlElement

from renderer.markdown.inline import (
    HINT,
    MARKED_UP,
    Inline,
    escape,
    escape_lines,
    fence_for,
    is_laid_out_as_block,
    joined,
    one_line,
    paragraph,
)

MAX_COLUMNS = 50

_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_LANGUAGE = re.compile(r"\blang(?:uage)?-([\w+#-]+)")
_STRUCTURE = (*_HEADINGS, "li", "pre", "table")
_ROWS = "tr | thead/tr | tbody/tr | tfoot/tr"


class Blocks:
    def __init__(self, base: str) -> None:
        self._inline = Inline(base)

    def inside(self, element: HtmlElement) -> list[str]:
        blocks: list[str] = []
        text_of = escape_lines if element.get(HINT) == "lines" else escape
        run = [text_of(element.text)]
        for child in element:
            if _is_block(child):
                blocks += paragraph(joined(run)), *self._of(child)
                run = []
            else:
                run.append(self._inline.of(child))
            run.append(text_of(child.tail))
        return [block for block in (*blocks, paragraph(joined(run))) if block]

    def _of(self, element: HtmlElement) -> list[str]:
        match element.tag:
            case str(tag) if tag in _HEADINGS:
                return [heading(_HEADINGS[tag], self._inline.inside(element))]
            case "ul" | "ol" | "menu" if not element.xpath("text()[normalize-space()]"):
                return ["\n".join(self._items(element))]
            case "blockquote":
                return [indent("\n\n".join(self.inside(element)), "> ", lambda _: True)]
            case "pre":
                return [_listing(element)]
            case "hr":
                return ["***"]
            case "table" if not _is_for_layout(element):
                captions = [paragraph(self._inline.inside(c)) for c in element.findall("caption")]
                return [*captions, self._table(element)]
            case str(tag) if tag in MARKED_UP and (tag == "a" or not any(map(_is_block, element))):
                return [paragraph(self._inline.of(element))]
        return self.inside(element)

    def _items(self, items: HtmlElement) -> Iterator[str]:
        number = _number(items.get("start"), 1)
        for item in items:
            if blocks := self._of(item) if _is_block(item) else [paragraph(self._inline.of(item))]:
                marker = f"{number}. " if items.tag == "ol" else "- "
                if text := indent("\n\n".join(blocks), " " * len(marker)).lstrip():
                    number += 1
                    yield marker + text

    def _table(self, element: HtmlElement) -> str:
        """Write a table. A cell that spans rows is repeated, so that each row can be read alone."""
        rows: list[list[str]] = []
        spanning: dict[int, tuple[str, int]] = {}
        has_head = False
        for n, row in enumerate(element.xpath(_ROWS)):
            cells = {column: text for column, (text, last) in spanning.items() if n <= last}
            column = 0
            for cell in row.xpath("th | td"):
                while column in cells:
                    column += 1
                text = one_line(self._inline.inside(cell))
                last = n + _number(cell.get("rowspan"), 1) - 1
                for _ in range(max(1, min(_number(cell.get("colspan"), 1), MAX_COLUMNS - column))):
                    cells[column], spanning[column] = text, (text, last)
                    column, text = column + 1, ""
            if any(cells.values()):
                has_head = has_head if rows else row.xpath("parent::thead or not(td)")
                rows.append([cells.get(column, "") for column in range(max(cells) + 1)])
        return table(rows if has_head else [[], *rows]) if rows else ""


def heading(marks: str, markdown: str) -> str:
    # A last # would be read as closing the heading.
    text = re.sub(r"(?<![^ ])#+$", r"\\\g<0>", one_line(markdown))
    return f"{marks} {text}" if text else ""


def table(rows: Sequence[Sequence[str]]) -> str:
    """Write a table whose first row is its head."""
    width = max(map(len, rows))
    head = [*rows[0], *[""] * (width - len(rows[0]))]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (head, ["---"] * width, *rows[1:])
    )


def _is_block(element: HtmlElement) -> bool:
    """Return whether an element is laid out as a block, or holds one and is not a link or chip."""
    is_one_piece = element.tag == "a" or (element.get(HINT) == "spaced" and _is_brief(element))
    return is_laid_out_as_block(element) or (
        not is_one_piece and len(element) > 0 and any(map(_is_block, element))
    )


def _is_brief(element: HtmlElement) -> bool:
    """Return whether an element has only one piece of text, and no structure around it."""
    has_structure = next(element.iter(*_STRUCTURE), None) is not None
    return not has_structure and len(element.xpath("descendant::text()[normalize-space()]")) < 2


def _is_for_layout(element: HtmlElement) -> bool:
    return element.get("role") == "presentation" or element.find(".//table") is not None


def _listing(element: HtmlElement) -> str:
    pieces: list[str] = []
    _read_code(element, pieces)
    code = "".join(pieces).strip("\n").replace("\xa0", " ")
    language = _LANGUAGE.search(" ".join(element.xpath("@class | code/@class")))
    fence = fence_for(code, 3)
    return f"{fence}{language[1] if language else ''}\n{code}\n{fence}" if code.strip() else ""


def _read_code(element: HtmlElement, pieces: list[str]) -> None:
    """Append an element's text to `pieces`. Each block in it is a line, even if it is empty."""
    pieces += filter(None, ["\n" if element.tag == "br" else element.text])
    for child in element:
        # The cells of a row, such as a line's number and its code, share their line.
        is_line = is_laid_out_as_block(child) and not {child.tag, child.get(HINT)} & {"td", "cell"}
        follows_a_line = not pieces or pieces[-1].endswith("\n")
        pieces += ["\n"] if is_line and not follows_a_line else []
        before = len(pieces)
        _read_code(child, pieces)
        if is_line and (len(pieces) == before or not pieces[-1].endswith("\n")):
            pieces.append("\n")
        # Highlighters that make each line a block often keep the newline after it as well.
        pieces += filter(None, [(child.tail or "").removeprefix("\n" if is_line else "")])


def _number(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch("[0-9]{1,6}", text) else default
