"""The words, links and head tags of a page, read from the browser's layout.

The input is the answer to the DevTools command `DOMSnapshot.captureSnapshot`. It lists nodes in
display order, through shadow trees, and needs no script in the page.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from prerender_core.links import resolve

# The computed styles that are asked for. `display` has to come first.
STYLES = (
    "display",
    "visibility",
    "opacity",
    "background-color",
    "color",
    "font-family",
    "font-size",
    "font-style",
    "font-weight",
    "letter-spacing",
    "text-decoration-line",
)
# Elements with this attribute are those that `page.remove` takes out of the snapshot.
REMOVED = "data-prerender-removed"

_ELEMENT, _TEXT = 1, 3
_WORD = re.compile(r"\S+")
_SEPARATORS = frozenset({"br", "img", "svg", "input", "canvas", "iframe", "video"})
_HEAD_NAMES = re.compile(r"description|robots|og:.*|twitter:.*")
_NAVIGATION = frozenset({"nav", "navigation", "search", "banner", "contentinfo"})
_PANELS = frozenset({"details", "option", "region", "tabpanel"})
_BOILERPLATE = frozenset({"header", "footer", "aside", "complementary"})


class Context(NamedTuple):
    """What a node takes from its ancestors."""

    block: int = 0
    """The nearest element that is not laid out inline."""
    opacity: float = 1.0
    background: str = ""
    in_main: bool = False
    in_section: bool = False
    in_navigation: bool = False
    in_boilerplate: bool = False
    in_formula: bool = False
    in_panel: bool = False
    """Whether it is in a tab or a disclosure, which may be closed."""
    is_decoration: bool = False
    """Whether its text is drawn by CSS or is part of an SVG picture."""
    is_removed: bool = False


class Word(NamedTuple):
    text: str
    style: dict[str, str]
    left: float
    """Where the word's run of text starts, in pixels."""
    context: Context


@dataclass
class PageView:
    url: str
    words: list[Word] = field(default_factory=list)
    """The visible ones, in display order."""
    links: set[str] = field(default_factory=set)
    head: set[tuple[str, str]] = field(default_factory=set)
    """The name and value of the title, the canonical, and the tags that previews read."""
    labels: list[str] = field(default_factory=list)
    """Text that is not laid out as words, but that Markdown may use: `alt`, or a closed tab."""
    formulae: int = 0
    screenshot: bytes = b""
    """A PNG of the first screen."""

    def with_arrival(self, arrival: "PageView") -> "PageView":
        """Return this view with the head and first screen that the page had before scrolling."""
        return replace(self, head=arrival.head, screenshot=arrival.screenshot)


class _Node(NamedTuple):
    number: int
    kind: int
    tag: str
    attributes: dict[str, str]
    parent: int
    value: str
    layouts: list[tuple[dict[str, str], str, float]]
    """The style, text and starting point of each box that it is laid out as."""


def read_view(captured: dict[str, Any]) -> PageView:
    strings, document = captured["strings"], captured["documents"][0]
    base, view = strings[document["baseURL"]], PageView(strings[document["documentURL"]])
    view.head.add(("title", strings[document["title"]] if document["title"] >= 0 else ""))
    contexts = {-1: Context()}
    open_block = None  # the block whose last word the next text may continue
    run_left: float | None = None
    for node in (nodes := list(_nodes(document, strings))):
        around = contexts[node.parent]
        context = contexts[node.number] = _context_of(node, around)
        if context.is_removed:
            continue
        if node.kind == _ELEMENT:
            _read_element(node, base, view)
            view.formulae += context.in_formula and not around.in_formula and bool(node.layouts)
            if node.layouts and (node.tag in _SEPARATORS or context.block == node.number):
                open_block = None
        elif context.in_panel and not node.layouts:
            view.labels.append(node.value)
        # Text nodes that a script put side by side are one node once they have been parsed.
        before = nodes[node.number - 1]
        continues = node.kind == before.kind == _TEXT and node.parent == before.parent
        run_left = run_left if continues else None
        for style, drawn, left in node.layouts:
            if node.kind != _TEXT or run_left is None:
                run_left = left
            # The layout's text has been through `text-transform`.
            text = node.value if node.kind == _TEXT else drawn
            if text and style["visibility"] == "visible" and context.opacity > 0:
                block = (context.block, context.is_decoration)
                _add_words(
                    view.words, text, style, run_left or 0, context, joins=block == open_block
                )
                open_block = None if text[-1].isspace() else block
    return view


def _nodes(document: dict[str, Any], strings: list[str]) -> Iterator[_Node]:
    def text(index: int) -> str:
        return strings[index] if index >= 0 else ""

    nodes, layout = document["nodes"], document["layout"]
    layouts: dict[int, list[Any]] = {}
    columns = (layout[name] for name in ("nodeIndex", "styles", "text", "bounds"))
    lines = document["textBoxes"]
    first_lines = dict(reversed([*zip(lines["layoutIndex"], lines["bounds"], strict=True)]))
    for box, (index, style, drawn, bounds) in enumerate(zip(*columns, strict=True)):
        if style:
            named = dict(zip(STYLES, map(text, style), strict=True))
            left = first_lines.get(box, bounds)[0]
            layouts.setdefault(index, []).append((named, text(drawn), left))
    for index, kind in enumerate(nodes["nodeType"]):
        pairs = [*map(text, nodes["attributes"][index])]
        yield _Node(
            index,
            kind,
            text(nodes["nodeName"][index]).lower(),
            dict(zip(pairs[::2], pairs[1::2], strict=True)),
            nodes["parentIndex"][index],
            text(nodes["nodeValue"][index]),
            layouts.get(index, []),
        )


def _context_of(node: _Node, around: Context) -> Context:
    if node.kind != _ELEMENT:
        return around
    names = {node.tag, node.attributes.get("role", "")}
    is_formula = node.tag in ("math", "mjx-container") or node.attributes.get("class") == "katex"
    context = around._replace(
        in_main=around.in_main or "main" in names,
        in_section=around.in_section or node.tag in ("article", "section"),
        in_navigation=around.in_navigation or bool(names & _NAVIGATION),
        in_boilerplate=around.in_boilerplate
        or (bool(names & _BOILERPLATE) and not around.in_section),
        in_panel=around.in_panel or bool(names & _PANELS),
        in_formula=around.in_formula or is_formula,
        is_decoration=around.is_decoration or node.tag == "svg" or node.tag.startswith("::"),
        is_removed=around.is_removed or REMOVED in node.attributes,
    )
    if not node.layouts:
        return context
    style = node.layouts[0][0]
    is_clear = style["background-color"] == "rgba(0, 0, 0, 0)"
    return context._replace(
        block=around.block if style["display"] == "inline" and node.tag != "text" else node.number,
        opacity=around.opacity * float(style["opacity"]),
        background=around.background if is_clear else style["background-color"],
    )


def _read_element(node: _Node, base: str, view: PageView) -> None:
    get = node.attributes.get
    view.labels += filter(None, (get("alt"), get("aria-label")))
    target = resolve(base, node.attributes["href"]) if "href" in node.attributes else None
    if node.tag == "a" and target:
        view.links.add(target)
    elif node.tag == "link" and target and (get("rel") == "canonical" or get("hreflang")):
        view.head.add((get("hreflang", "canonical"), target))
    elif node.tag == "meta" and _HEAD_NAMES.fullmatch(name := get("property") or get("name", "")):
        view.head.add((name, get("content", "")))


def _add_words(
    words: list[Word],
    text: str,
    style: dict[str, str],
    left: float,
    context: Context,
    *,
    joins: bool,
) -> None:
    """Add the words of one text node. With `joins`, its first may continue the last word."""
    seen = {name: style[name] for name in STYLES[4:]}
    seen |= {"opacity": f"{context.opacity:.2f}", "background-color": context.background}
    for found in _WORD.finditer(text):
        if joins and found.start() == 0:
            words[-1] = words[-1]._replace(text=words[-1].text + found[0])
        else:
            words.append(Word(found[0], seen, left, context))
