"""What an HTML document contributes to its page: its text, its attributes and its inline data.

A field is named after its element, such as `p.price` or `div.product@data-sku`. A script can read
any of it, so nothing is left out but styles, nonces and hints to preload.
"""

import re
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
from prerender_core.inputs.react import complete_stream, pushed_flight, walk_flight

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
        if type(value) is str and name not in (CODE, INLINE_CODE) and _ASSET.fullmatch(value):
            visit(CODE, _CACHE_BUSTER.sub("", value), 0)
            return value
        return visit(name, value, place)

    structure, flight = [], []
    for element in page.iter():
        tag = element.tag
        if not isinstance(tag, str):
            _walk_comment(element, visit)
        elif tag == "script":
            if (part := pushed_flight(element.text or "")) is not None:
                flight.append((element, part))
            else:
                _walk_script_element(element, visit_unless_code)
        elif tag != "style" and element.get("rel") not in _HINTS:
            name = _element_name(element, tag)
            if tag not in _UNPLACED:
                structure.append(name)
            _walk_attributes(element, name, visit_unless_code)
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


def _element_name(element: HtmlElement, tag: str) -> str:
    if not (attributes := dict(element.items())):
        return tag
    for label in _LABELS:
        if label in attributes:
            return child_name(tag, attributes[label])
    if classes := attributes.get("class", "").split(maxsplit=1):
        return child_name(tag, classes[0])
    # An id with a digit in it is usually generated.
    label = attributes.get("id", "")
    return child_name(tag, label) if label and not _DIGIT.search(label) else tag


def _walk_attributes(element: HtmlElement, name: str, visit: Visitor) -> None:
    for attribute, value in element.items():
        if attribute not in ("nonce", "integrity"):
            new = _walk_text(value, f"{name}@{attribute}", visit)
            if new is not value:
                element.set(attribute, new)


def _walk_own_text(element: HtmlElement, name: str, visit: Visitor) -> None:
    text = (element.text or "").strip()
    if text and (new := _walk_text(text, name, visit)) is not text:
        element.text = new
    for child in element:
        text = (child.tail or "").strip()
        if text and (new := _walk_text(text, name, visit)) is not text:
            child.tail = new


def _walk_text(text: str, name: str, visit: Visitor) -> str:
    new = walk_json(text, name, visit)
    return "" if new is None else new if type(new) is str else str(new)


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
