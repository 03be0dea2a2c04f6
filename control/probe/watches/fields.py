"""The fields of a watch's answer, and their checksums, which must stay as release 0.1.0 made them.

A field is one place in a JSON answer or a document, such as `variants[].price` or `p.price`, with
every value found there. Only checksums are stored, so a baseline is a few bytes for each field.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from zlib import crc32

import orjson
from lxml.html import HtmlElement

from prerender_core.settings.probe import PATH_STEP

type Fields = defaultdict[str, list[Any]]
type Checksums = dict[int, int]
"""A field's number, and the checksum of its values."""

MAX_FIELDS = 400
OVERFLOW = "(other fields)"
WHOLE = "(body)"

# The low bits of a field's number name one aspect of it. Stored baselines depend on them.
_VALUES, _ORDER, _ZEROS = range(3)
_ASPECT_BITS = 0b11

# Ids in keys and class names would make every page's fields different ones.
_ID = re.compile(r"[\da-fA-F-]*\d{3}[\da-fA-F-]*")
_SUBSCRIPT = re.compile(r"\[(?:\d+|\*)\]")
_ATTRIBUTES = {"a": "href", "img": "src", "meta": "content", "link": "href"}
_NESTED = frozenset({dict, list})
_UNSEEN = ("style", "noscript", "template")


def json_fields(data: Any, paths: Sequence[str] = ()) -> Fields:
    fields: Fields = defaultdict(list)
    if not paths:
        _flatten(data, "", fields)
    for path in paths:
        for name, value in select(data, path):
            _flatten(value, name, fields)
    return fields


def select(data: Any, path: str) -> list[tuple[str, Any]]:
    """Return the values at a JSON path, each with its field's name."""
    found = [("", data)]
    for index, quoted, key in _steps(path):
        found = [child for name, node in found for child in _step(name, node, index, quoted or key)]
    return found


def document_fields(page: HtmlElement) -> Fields:
    """Return a document's text, links and inline data, each named after its element."""
    fields: Fields = defaultdict(list)
    for element in page.iter("*"):
        name = _element_name(element)
        if element.tag == "script":
            _add_script(element, name, fields)
        elif element.tag not in _UNSEEN and not _is_stylesheet_or_hint(element):
            parts = [element.text, *(child.tail for child in element)]
            if text := " ".join(" ".join(filter(None, parts)).split()):
                fields[name].append(text)
            if (attribute := _ATTRIBUTES.get(str(element.tag))) and element.get(attribute):
                fields[f"{name}@{attribute}"].append(element.get(attribute))
    return fields


def selector_fields(page: HtmlElement, selectors: Iterable[str]) -> Fields:
    fields: Fields = defaultdict(list)
    for selector in selectors:
        for element in page.cssselect(selector):
            text = " ".join(element.text_content().split())
            fields[selector].append(text or sorted(element.items()))
    return fields


def checksums(fields: Mapping[str, list[Any]]) -> Checksums:
    if len(fields) > MAX_FIELDS:
        names = sorted(fields)
        overflow = orjson.dumps([fields[name] for name in names[MAX_FIELDS:]]).decode()
        fields = {name: fields[name] for name in names[:MAX_FIELDS]} | {OVERFLOW: [overflow]}
    sums: Checksums = {}
    for name, values in fields.items():
        number = number_of(name)
        # Starting from what is there, so that two names with one number hide nothing.
        start = sums.get(number, 0)
        if len(values) == 1:
            sums[number] = crc32(orjson.dumps(values[0]), start)
        else:
            texts = [orjson.dumps(value) for value in values]
            sums[number] = crc32(b",".join(sorted(texts)), start)
            sums[number | _ORDER] = crc32(b",".join(texts))
        if 0 in values and (zeros := sum(v == 0 and v is not False for v in values)):
            sums[number | _ZEROS] = zeros
    return sums


def moved(before: Checksums, after: Checksums) -> set[int]:
    """Return the fields that differ, appeared or vanished."""
    return {number for number, _ in before.items() ^ after.items()}


@lru_cache(maxsize=8192)
def number_of(name: str) -> int:
    return crc32(name.encode()) & ~_ASPECT_BITS


def field_of(number: int) -> int:
    """Return the number of the field that this is an aspect of."""
    return number & ~_ASPECT_BITS


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    """A pattern names a field at any depth, with all below it. `*` stands for any characters."""
    names = (_SUBSCRIPT.sub("[]", pattern.removeprefix("$.")) for pattern in patterns)
    choices = "|".join(re.escape(name).replace(r"\*", ".*") for name in names) or "(?!)"
    return re.compile(rf"(?:^|\.|(?=\.))(?:{choices})(?:$|[.\[@])").search


def _flatten(value: Any, name: str, fields: Fields) -> None:
    waiting = [(name, value)]
    for name, value in waiting:  # it grows, so that depth needs no recursion
        if type(value) is dict:
            for key, item in value.items():
                if type(item) in _NESTED:
                    waiting.append((_child_name(name, key), item))
                else:
                    fields[_child_name(name, key) or WHOLE].append(item)
        elif type(value) is list:
            waiting += [(f"{name}[]", item) for item in value]
        else:
            fields[name or WHOLE].append(value)


@lru_cache(maxsize=8192)
def _child_name(parent: str, key: str) -> str:
    key = _ID.sub("#", key[:100])
    return f"{parent[-400:]}.{key}" if parent else key


@lru_cache(maxsize=1024)
def _steps(path: str) -> list[tuple[str, str, str]]:
    return PATH_STEP.findall(path)


def _step(name: str, node: Any, index: str, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict) and not index.isdecimal():
        keys = node if key in ("", "*") else [key] if key in node else []
        yield from ((_child_name(name, each), node[each]) for each in keys)
    elif isinstance(node, list) and key in ("", "*"):
        items = node[int(index) : int(index) + 1] if index.isdecimal() else node
        yield from ((f"{name}[]", item) for item in items)


def _element_name(element: HtmlElement) -> str:
    get = element.get
    if label := get("itemprop") or get("property") or get("name") or get("rel") or get("id"):
        return _child_name(str(element.tag), label)
    classes = get("class", "").split()
    return _child_name(str(element.tag), classes[0]) if classes else str(element.tag)


def _is_stylesheet_or_hint(element: HtmlElement) -> bool:
    return element.tag == "link" and element.get("rel") not in ("canonical", "alternate")


def _add_script(element: HtmlElement, name: str, fields: Fields) -> None:
    """Add a script's JSON, whether it stands alone or is assigned to a variable."""
    if text := (element.text or "").strip():
        start, end = text.find("{"), text.rfind("}") + 1
        for candidate in (text, text[start:end]):
            try:
                _flatten(orjson.loads(candidate), name, fields)
            except orjson.JSONDecodeError:
                continue
            return
        # Named after its opening, so that one restless script does not hide the others.
        fields[f"{name} {_ID.sub('#', text[:20])}"].append(text)
