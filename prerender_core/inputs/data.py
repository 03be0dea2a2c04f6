"""Walks JSON, and the literals of a script, offering each value to a visitor."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from zlib import crc32

import orjson

type Visitor = Callable[[str, Any, int], Any]
"""Takes a field's name, one of its values, and a number for the value's place in the lists around
it. Returns the value that is to stand there."""

WHOLE = "(body)"
CODE = "(code)"
"""The scripts and stylesheets that a document names."""
INLINE_CODE = "(inline code)"
"""An answer's own scripts, without their literals."""
KEYS = "(keys)"
LENGTH = "(length)"
OPERAND = "(operand)"

# Ids in keys and class names would make every page's fields different ones.
_ID = re.compile(r"(?<![\da-fA-F-])(?=[\da-fA-F-]*\d{3})[\da-fA-F-]+|^\d+$|(?<=:)\d+$")
# How frameworks key their data: a hash, a path, a slug, `Product:slug` or `product({"id": 7})`.
_CACHE_KEY = re.compile(
    r"^\$f[\w-]{20,}$|^(?=[^a-z]*[a-z])(?=(?:[^A-Z]*[A-Z]){3})(?=\D*\d+\D)[\w-]{10,}$|/.*"
    r"|(?<=[a-z]-)[a-z\d]+(?:-[a-z\d]+){2,}$|(?<=\w)\(.*|(?<=:)[\w-]*[\d-].*"
)
_LITERAL = re.compile(
    r"""(?<!\\)("(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')"""
    r"|(?<![\w$.])(-?(?:\d++(?:\.\d*+)?|\.\d++)(?:e[+-]?\d++)?|true|false|null)(?![\w$])"
)
_LAST_NAME = re.compile(r"([A-Za-z_$][\w$]*+)[^\w$]*+$")
_OPERATOR = re.compile(r"(?:[*/%]|<=?|(?<!=)>=?|[!=]==?)\s*$")
_COLON = re.compile(r"\s*:")
# A devalue table that refers to its rows more often than this many times each is not followed.
_MOST_VISITS_PER_ROW = 50


@lru_cache(maxsize=16384)
def child_name(parent: str, key: str) -> str:
    key = _ID.sub("#", key[:100])
    return f"{parent[-400:]}.{key}" if parent else key


@lru_cache(maxsize=16384)
def member_name(parent: str, key: str) -> str:
    """Name a member of a JSON object, without the part of its key that is one page's own."""
    return child_name(parent, _CACHE_KEY.sub("#", key[:200]))


def next_place(place: int, index: int) -> int:
    return (place * 1_000_003 + index + 1) & 0xFFFFFFFFFFFF


def walk_json(node: Any, name: str, visit: Visitor, place: int = 0) -> Any:
    """Walk parsed JSON, change it in place, and return it. JSON inside a string is walked too."""
    kind = type(node)
    if kind is dict:
        if "uses" in node and node.get("type") == "data" and type(node.get("data")) is list:
            walk_devalue(node["data"], name, visit, place)  # a node of SvelteKit's __data.json
            return node
        for key, item in node.items():
            child = member_name(name, key)
            at = place if child.endswith(key) else _keyed_place(name, key, visit, place)
            node[key] = walk_json(item, child, visit, at)
        return node
    if kind is list:
        items = f"{name}[]"
        for index, item in enumerate(node):
            node[index] = walk_json(item, items, visit, next_place(place, index))
        length = visit(child_name(name, LENGTH), len(node), place)
        return node if length == len(node) else (node * 2)[:length]
    if kind is str and node.startswith(("{", "[")):
        return _walk_embedded(node, name, visit, place)
    return visit(name or WHOLE, node, place)


def walk_devalue(table: list[Any], name: str, visit: Visitor, place: int = 0) -> None:
    """Walk the flat form in which Nuxt and SvelteKit send data, where values are row numbers.

    `[{"price": 1}, 121.5]` has the field `price`. Equal values share a row, so a value that the
    visitor replaces gets a new one.
    """
    visits = iter(range(_MOST_VISITS_PER_ROW * len(table)))

    def follow(row: Any, name: str, place: int, ancestors: tuple[int, ...]) -> Any:
        if type(row) is not int or not 0 <= row < len(table):  # undefined, NaN, or a date's text
            new = visit(name or WHOLE, row, place)
            return new if type(row) is type(new) is str else row
        if next(visits, None) is None:
            raise RecursionError
        node = table[row]
        if type(node) not in (dict, list):
            if (value := walk_json(node, name, visit, place)) is not node:
                table.append(value)
                return len(table) - 1
        elif row not in ancestors:
            for key, child, at in _devalue_children(node, name, visit, place):
                node[key] = follow(node[key], child, at, (*ancestors, row))
        return row

    if table:
        follow(0, name, place, ())


def _devalue_children(
    node: Any, name: str, visit: Visitor, place: int
) -> Iterator[tuple[Any, str, int]]:
    """Yield the key, the field and the place of each member of an object or a list."""
    if type(node) is list:
        is_wrapper = bool(node) and type(node[0]) is str  # such as ["Reactive", 2]
        for index in range(is_wrapper, len(node)):
            yield index, name if is_wrapper else f"{name}[]", next_place(place, index)
        return
    for key in node:
        child = member_name(name, key)
        yield key, child, place if child.endswith(key) else _keyed_place(name, key, visit, place)


def _keyed_place(name: str, key: str, visit: Visitor, place: int) -> int:
    """Offer a key that is data, such as an id, and return the place of the value under it."""
    place = next_place(place, crc32(key.encode()))
    visit(child_name(name, KEYS), key, place)
    return place


def walk_script(source: str, name: str, visit: Visitor) -> str:
    """Walk the data in a script, and return the script with the visitor's values.

    One JSON object, as in `window.state = {...}`, is walked as JSON. Any other literal is named
    after the word before it, so `{price: 121.5}` has the field `price`. The rest is
    `INLINE_CODE`.
    """
    start, end = source.find("{"), source.rfind("}") + 1
    if 0 <= start < end and (data := parse_json(source[start:end])):
        before = _walk_literals(source[:start], name, visit)
        text = dump_for_script(walk_json(data, name, visit))
        return before + text + _walk_literals(source[end:], name, visit)
    return _walk_literals(source, name, visit)


def parse_json(text: str | bytes) -> Any:
    """Return the parsed text, or None if it is not JSON."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


def dump_for_script(value: Any) -> str:
    return orjson.dumps(value).decode().replace("<", "\\u003c")


def _walk_embedded(text: str, name: str, visit: Visitor, place: int) -> Any:
    if not (data := parse_json(text)):
        return visit(name or WHOLE, text, place)
    before = orjson.dumps(data)
    after = orjson.dumps(walk_json(data, name, visit, place))
    return text if after == before else after.decode()


def _walk_literals(source: str, name: str, visit: Visitor) -> str:
    code: list[str] = []
    written: list[str] = []
    field, position = name, 0
    for found in _LITERAL.finditer(source):
        between, literal = source[position : found.start()], found[0]
        is_key = between.rstrip().endswith(("{", ",")) and _COLON.match(source, found.end())
        if is_key:
            continue
        if _OPERATOR.search(between[-5:]):  # the 100 of `cents / 100` is no value of `cents`
            field = child_name(name, OPERAND)
        elif word := _LAST_NAME.search(between[-100:]):
            field = child_name(name, word[1])
        value = _value_of(literal)
        new = walk_json(value, field, visit)
        code.append(between)
        written += (between, literal if new is value else dump_for_script(new))
        position = found.end()
    code.append(source[position:])
    if skeleton := "?".join(code).strip():
        visit(INLINE_CODE, skeleton, 0)
    return "".join(written) + source[position:]


def _value_of(literal: str) -> Any:
    value = parse_json(literal)
    if value is not None or literal == "null":
        return value
    return literal[1:-1] if literal[0] in "'\"" else float(literal)
