"""What an HTML document contributes to its page: its text, its attributes and its inline data.

A field is named after its element, such as `p.price` or `div.product@data-sku`. A script can read
any of it, so nothing is left out but styles, nonces and hints to preload.
"""

import re
from functools import cache
from typing import Any

import lxml.html
from lxml.etree import ElementDefaultClassLookup, ParserError
from lxml.html import HtmlElement

from prerender_core.inputs.data import (
    CODE,
    INLINE_CODE,
    Visitor,
    child_name,
    dump_for_script,
    parse_json,
    walk_devalue,
    walk_json,
    walk_script,
)
from prerender_core.inputs.react import NEXT_BUILD_ID, complete_stream, pushed_flight, walk_flight

STRUCTURE = "(elements)"
"""The names of the body's elements, in order, so that a badge cannot change places unseen."""
COMMENTS = "(comments)"

_ONE_CLASS = ElementDefaultClassLookup(element=HtmlElement)
# libxml2 drops whatever follows these, where a browser adds it to the body.
_END_TAGS = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_ASSET = re.compile(r"[^\s?]*\.(?:m?js|css|woff2?)(?:\?\S*)?")
_CACHE_BUSTER = re.compile(r"(?<==)(?:\d{10}|0\.\d)[^&]*")
_HINTS = frozenset({"preload", "modulepreload", "prefetch", "preconnect", "dns-prefetch"})
_UNPLACED = frozenset({"title", "meta", "link"})
_LABELS = ("itemprop", "property", "name", "rel")
_DIGIT = re.compile(r"\d")

type _Attribute = tuple[str, str, str, bool]
"""Its name, its field, its value, and whether that value is neither JSON nor an asset's URL."""


def parse_document(html: str) -> HtmlElement:
    parser = lxml.html.HTMLParser(huge_tree=True, default_doctype=False)
    parser.set_element_class_lookup(_ONE_CLASS)
    html = _END_TAGS.sub("", _XML_DECLARATION.sub("", html)).replace("\0", "")
    try:
        page = lxml.html.document_fromstring(html, parser)
    except ParserError:
        return lxml.html.Element("html")
    complete_stream(page)
    return page


def walk_document(page: HtmlElement, visit: Visitor) -> None:
    """Offer each of a document's values to a visitor, and write back those that it replaces."""

    def visit_unless_code(name: str, value: Any, place: int) -> Any:
        may_be_code = type(value) is str and name not in (CODE, INLINE_CODE)
        if may_be_code and (name == NEXT_BUILD_ID or _ASSET.fullmatch(value)):
            visit(CODE, _CACHE_BUSTER.sub("", value), 0)
            return value
        return visit(name, value, place)

    structure, flight = [], []
    fields_of = cache(_fields_of)  # a page repeats a few kinds of element
    for element in page.iter():
        tag = element.tag
        if not isinstance(tag, str):
            _walk_comment(element, visit)
        elif tag == "script":
            if (part := pushed_flight(element.text or "")) is not None:
                flight.append((element, part))
            else:
                _walk_script_element(element, visit_unless_code)
        elif tag != "style":
            name, attributes = fields_of(tag, tuple(element.items()))
            if name and tag not in _UNPLACED:
                structure.append(name)
            if name:
                _walk_attributes(element, attributes, visit, visit_unless_code)
                _walk_own_text(element, name, visit)
    visit(STRUCTURE, " ".join(structure), 0)
    _walk_pushed_flight(flight, visit_unless_code)


def _walk_pushed_flight(parts: list[tuple[HtmlElement, str]], visit: Visitor) -> None:
    payload = walk_flight("".join(part for _, part in parts).encode(), visit)
    for script, _ in parts:
        script.text = f"self.__next_f.push([1,{dump_for_script(payload.decode())}])"
        payload = b""


def _walk_comment(comment: HtmlElement, visit: Visitor) -> None:
    """Offer a comment that may hold data. The others are frameworks' markers."""
    text = comment.text or ""
    is_data = _DIGIT.search(text) and not text.startswith("[")
    if is_data and (new := _walk_text(text, COMMENTS, visit)) is not text:
        comment.text = new.replace("-", " ")


def _fields_of(tag: str, attributes: tuple[tuple[str, str], ...]) -> tuple[str, list[_Attribute]]:
    """Return an element's name, which is empty for a hint, and its attributes."""
    named = dict(attributes)
    if named.get("rel") in _HINTS:
        return "", []
    name = _element_name(tag, named)
    return name, [
        (
            attribute,
            f"{name}@{attribute}",
            value,
            not (value.startswith(("{", "[")) or _ASSET.fullmatch(value)),
        )
        for attribute, value in attributes
        if attribute not in ("nonce", "integrity")
    ]


def _element_name(tag: str, attributes: dict[str, str]) -> str:
    for label in _LABELS:
        if label in attributes:
            return child_name(tag, attributes[label])
    if classes := attributes.get("class", "").split(maxsplit=1):
        return child_name(tag, classes[0])
    # An id with a digit in it is usually generated.
    label = attributes.get("id", "")
    return child_name(tag, label) if label and not _DIGIT.search(label) else tag


def _walk_attributes(
    element: HtmlElement, attributes: list[_Attribute], visit: Visitor, visit_unless_code: Visitor
) -> None:
    for attribute, field, value, is_plain in attributes:
        new = visit(field, value, 0) if is_plain else walk_json(value, field, visit_unless_code)
        if new is not value:
            element.set(attribute, _as_text(new))


def _walk_own_text(element: HtmlElement, name: str, visit: Visitor) -> None:
    text = (element.text or "").strip()
    if text and (new := _walk_text(text, name, visit)) is not text:
        element.text = new
    for child in element if len(element) else ():
        text = (child.tail or "").strip()
        if text and (new := _walk_text(text, name, visit)) is not text:
            child.tail = new


def _walk_text(text: str, name: str, visit: Visitor) -> str:
    return _as_text(walk_json(text, name, visit))


def _as_text(value: Any) -> str:
    return "" if value is None else value if type(value) is str else str(value)


def _walk_script_element(script: HtmlElement, visit: Visitor) -> None:
    label = script.get("id", "")
    name = child_name("script", label) if label and not _DIGIT.search(label) else "script"
    for attribute, value in script.items():
        if attribute == "src":
            visit(CODE, _CACHE_BUSTER.sub("", value), 0)
        elif attribute.startswith("data-"):
            new = _walk_text(value, f"{name}@{attribute}", visit)
            if new is not value:
                script.set(attribute, new)
    if not (text := (script.text or "").strip()):
        return
    if not (data := parse_json(text)):
        new = walk_script(text, name, visit)
    elif type(data) is list and (label == "__NUXT_DATA__" or "data-nuxt-data" in script.attrib):
        walk_devalue(data, name, visit)
        new = dump_for_script(data)
    else:
        is_structured_data = "ld+json" in script.get("type", "")
        new = dump_for_script(walk_json(data, "json-ld" if is_structured_data else name, visit))
    if new != text:
        script.text = new
