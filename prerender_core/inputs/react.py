"""React's streamed markup and flight data, in a form that does not depend on timing.

A server that streams sends each part of a page when its data arrives. Two fetches of an unchanged
page therefore differ in the order of their parts, in the ids that tie the parts together, and in
whether a placeholder was sent first.
"""

import re
from typing import Any

import orjson
from lxml.html import HtmlElement

from prerender_core.inputs.data import CODE, Visitor, child_name, next_place, parse_json

FLIGHT = "flight"
NEXT_BUILD_ID = f"{FLIGHT}.b"

_STREAMING_SCRIPT = re.compile(
    r"(?:function )?\$R[A-Z]\b|requestAnimationFrame\(function\(\)\{\$RT"
)
_COMPLETION = re.compile(r'\$R([CRS])\("([^"]+)","([^"]+)"')
_ROW = re.compile(rb"([\da-f]*):(?:T([\da-f]+),|([A-Z]*))")
_REFERENCE = re.compile(r"\$[L@FQW]?([\da-f]+)((?::[^:]*)*)")
_ELEMENT_PARTS = {"type": 1, "key": 2, "props": 3}
_MOST_VISITS_PER_BYTE = 4


def complete_stream(page: HtmlElement) -> None:
    """Put each streamed part in its place, as React's inline scripts would, and drop those."""
    scripts = [each for each in page.iter("script") if _STREAMING_SCRIPT.match(each.text or "")]
    by_id = {each.get("id"): each for each in page.iterfind(".//*[@id]")} if scripts else {}
    for script in scripts:
        for call, first, second in _COMPLETION.findall(script.text or ""):
            place, part = (second, first) if call == "S" else (first, second)
            if place in by_id and part in by_id:
                _fill(by_id.pop(place), by_id.pop(part), has_fallback=call != "S")
        _drop(script)


def _fill(place: HtmlElement, part: HtmlElement, *, has_fallback: bool) -> None:
    if place.getparent() is None:  # it went with another placeholder
        return
    if has_fallback:
        opening, depth = place.getprevious(), 0
        if opening is None or isinstance(opening.tag, str):
            return
        opening.text, place.tail = "$", None
        for sibling in list(place.itersiblings()):
            mark = "" if isinstance(sibling.tag, str) else sibling.text or ""
            if mark == "/$" and not depth:
                break
            depth += mark.startswith("$") - (mark == "/$")
            if (parent := sibling.getparent()) is not None:
                parent.remove(sibling)
    place.text = part.text
    place.extend(part)
    place.drop_tag()
    _drop(part)


def _drop(element: HtmlElement) -> None:
    if element.getparent() is not None:  # it may have gone with a placeholder
        element.drop_tree()


def walk_flight(payload: bytes, visit: Visitor) -> bytes:
    """Walk a React Server Components payload from its root, and return it with the new values."""
    flight = _Flight(payload, visit)
    flight.walk()
    return flight.serialise()


class _Flight:
    """A payload's rows, which refer to each other by id."""

    def __init__(self, payload: bytes, visit: Visitor) -> None:
        self._visit = visit
        self._visits_left = _MOST_VISITS_PER_BYTE * len(payload)
        self._rows: list[tuple[str, str, bytes]] = []
        """The id, tag and bytes of each."""
        self._models: dict[str, Any] = {}
        self._reached: set[str] = set()
        self._open: set[int] = set()
        position = 0
        while position < len(payload):
            head = _ROW.match(payload, position)
            if head is None or head[3] == b"T":  # a text without its length
                raise ValueError("not a flight payload")
            row, start = head[1].decode(), head.end()
            if head[2]:
                end = position = start + int(head[2], 16)
                tag, self._models[row] = "T", payload[start:end].decode(errors="replace")
            else:
                end = payload.find(b"\n", start) % (len(payload) + 1)
                tag, position = head[3].decode(), end + 1
                if not tag and row not in self._models and start < end:
                    self._models[row] = orjson.loads(payload[start:end])
                else:
                    tag = tag or "more"  # a further chunk of a stream
            self._rows.append((row, tag, payload[start:end]))

    def walk(self) -> None:
        for row in sorted(self._models, key=lambda row: row != "0"):
            if row not in self._reached:
                self._reached.add(row)
                self._walk(self._models, row, FLIGHT, 0)
        for _, tag, text in self._rows:
            if tag == "I":  # a client component, and the scripts that it needs
                self._visit(CODE, text.decode(errors="replace"), 0)
            elif tag not in ("", "T") and not tag.startswith("H"):  # H is a hint to preload
                self._visit(f"{FLIGHT}.({tag})", text.decode(errors="replace"), 0)

    def serialise(self) -> bytes:
        written = []
        for row, tag, text in self._rows:
            if tag == "T":
                text = str(self._models[row]).encode()
                written.append(f"{row}:T{len(text):x},".encode() + text)
            else:
                text = text if tag else orjson.dumps(self._models[row])
                written.append(f"{row}:{tag.removeprefix('more')}".encode() + text + b"\n")
        return b"".join(written)

    def _walk(self, holder: Any, key: Any, name: str, place: int) -> None:
        node = holder[key]
        if (visits_left := self._visits_left) < 0:
            raise RecursionError
        self._visits_left = visits_left - 1
        if type(node) is str and (reference := _REFERENCE.fullmatch(node)):
            if target := self._find(reference[1], reference[2]):
                self._walk(*target, name, place)
        elif type(node) not in (dict, list):
            holder[key] = self._visit(name, node, place)
        elif id(node) not in self._open:
            self._open.add(id(node))
            self._walk_inside(node, name, place)
            self._open.remove(id(node))

    def _walk_inside(self, node: Any, name: str, place: int) -> None:
        if type(node) is dict:
            for key in node:
                if key != "nonce":
                    self._walk(node, key, child_name(name, key), place)
        elif len(node) >= 4 and node[0] == "$":  # an element, whose key is random in Next.js
            self._walk(node, 3, _element_name(node[1], node[3]), place)
        else:
            for index in range(len(node)):
                self._walk(node, index, f"{name}[]", next_place(place, index))

    def _find(self, row: str, path: str) -> tuple[Any, Any] | None:
        """Return the container and the key that a reference such as `$5:props:id` leads to."""
        if row not in self._models:
            return None
        self._reached.add(row)
        holder: Any = self._models
        key: Any = row
        for step in path.split(":")[1:]:
            node = holder[key]
            while type(node) is str and (reference := _REFERENCE.fullmatch(node)):
                if (target := self._find(reference[1], reference[2])) is None:
                    return None
                if (visits_left := self._visits_left) < 0:
                    raise RecursionError
                self._visits_left, node = visits_left - 1, target[0][target[1]]
            if type(node) is list:
                index = int(step) if step.isdecimal() else _ELEMENT_PARTS.get(step, len(node))
                if index >= len(node):
                    return None
                holder, key = node, index
            elif type(node) is dict and step in node:
                holder, key = node, step
            else:
                return None
        return holder, key


def _element_name(tag: Any, props: Any) -> str:
    if type(tag) is not str or tag.startswith("$"):  # a component, known only by a row's id
        return FLIGHT
    classes = props.get("className") if type(props) is dict else None
    name = f"{FLIGHT}.{tag}"
    return child_name(name, classes.split(" ")[0]) if type(classes) is str else name


def pushed_flight(script: str) -> str | None:
    """Return the part of the payload that one of Next.js's inline scripts holds, if it is one."""
    if not script.startswith("self.__next_f.push([1,"):
        return None
    pushed = parse_json(script.removeprefix("self.__next_f.push(").rstrip(");"))
    return pushed[1] if type(pushed) is list and type(pushed[-1]) is str else None
