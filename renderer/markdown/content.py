"""Which part of a page is its main content."""

import re

from lxml.html import HtmlElement

from renderer.markdown.inline import printable

# Anything deeper is read as plain text, which bounds the recursion of those who walk the tree.
MAX_DEPTH = 120

_UNREAD = frozenset(
    "audio canvas iframe input nav noscript script style svg template textarea video".split()  # noqa: SIM905
)
_TELLING_ATTRIBUTES = frozenset({"hidden", "role", "style"})
_UNREAD_ROLES = frozenset({"navigation", "search", "banner", "contentinfo"})
_UNSEEN_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_MAIN = "descendant::*[self::main or @role='main']"
# Within an article or a section, these belong to it and not to the site.
_SITE_FURNITURE = (
    "descendant::*[self::header or self::footer or self::aside or @role='complementary']"
    "[not(ancestor::article or ancestor::section)]"
)


def main_content(page: HtmlElement) -> HtmlElement:
    """Takes what a reader would skip out of `page`, and returns the element to read."""
    body = next(page.iter("body"), page)
    _prune(body, 0)
    if mains := [main for main in body.xpath(_MAIN) if main.text_content().strip()]:
        return mains[0]  # type: ignore[no-any-return]
    for furniture in body.xpath(_SITE_FURNITURE):
        _blank(furniture)
    return body


def _prune(element: HtmlElement, depth: int) -> None:
    for child in element.iterchildren("*"):
        if _is_unread(child):
            _blank(child)
        elif depth < MAX_DEPTH:
            _prune(child, depth + 1)
        else:
            text = child.xpath("descendant::text()[not(parent::script or parent::style)]")
            _blank(child)
            child.text = printable(" ".join(text))


def _blank(element: HtmlElement) -> None:
    """Not `drop_tree`, which refuses to move text that has a control character in it."""
    element.clear(keep_tail=True)
    element.tag = "span"


def _is_unread(element: HtmlElement) -> bool:
    if element.tag in _UNREAD:
        return True
    if _TELLING_ATTRIBUTES.isdisjoint(element.keys()) and element.tag != "dialog":
        return False
    get = element.get
    return (
        get("hidden") not in (None, "until-found")
        or get("role") in _UNREAD_ROLES
        or (element.tag == "dialog" and get("open") is None)
        or _UNSEEN_STYLE.search(get("style", "")) is not None
    )
