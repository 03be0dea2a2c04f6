"""What kind of place a number stands in, under a name that is the same on every page of a template.

A patch has about a millisecond, so nothing is parsed. It looks for a number's bytes, and then at
what is around them. That is exact because a snapshot escapes every `<`, `>` and `"` that is not
markup, except in its styles and its JSON-LD.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from prerender_core.patching.numbers import NUMBER
from prerender_core.patching.texts import FACTS, MARKDOWN

STYLE = "style"

_NUMBER = re.compile(NUMBER)
_SEPARATOR = rb"(?:[.,']|\xc2\xa0|\xe2\x80[\xaf\x99])"
_ENDS_A_NUMBER = re.compile(rb"[0-9]" + _SEPARATOR + rb"?\Z")
_GOES_ON = re.compile(_SEPARATOR + rb"?[0-9]")
# JSON's 12.50 is the number 12.5.
_SPARE_ZEROS = re.compile(rb"0+(?=\s*[,}\]])")
_RAW_TEXT = re.compile(rb"<s(?:cript|tyle)[ >]")
_TAG_NAME = re.compile(rb"</?[^\s>]*")
_LABEL = re.compile(rb' (?:itemprop|property|name|class)="([^"\s0-9]*)')
_ATTRIBUTE = re.compile(rb' ([^\s="]+)="[^"]*\Z')
_JSON_KEY = re.compile(rb'(?s:.*)"([^"\\]{1,60})"\s*:')
_LONGEST_JSON_VALUE = 5000
_UNREAD_ATTRIBUTE = re.compile(r"@(?!content$|value$|title$|alt$|href$|aria-|data-)")
_OFFERS = b"\n\n## Offers\n\n"


class Places:
    """Names the places of one of a page's texts."""

    def __init__(self, part: int, text: bytes) -> None:
        self._part = part
        self._text = text

    def find(self, number: bytes) -> Iterator[tuple[int, int, str]]:
        """Yield the start, the end and the place of a number, wherever it stands by itself."""
        text, start = self._text, -1
        while (start := text.find(number, start + 1)) >= 0:
            end = start + len(number)
            if _ENDS_A_NUMBER.search(text, max(start - 4, 0), start):
                continue
            if b"." in number and (zeros := _SPARE_ZEROS.match(text, end)):
                if (place := self.name(start, end)).startswith("json "):
                    yield start, zeros.end(), place
            elif not _GOES_ON.match(text, end):
                yield start, end, self.name(start, end)

    def numbers(self) -> dict[str, list[str]]:
        """Return every number of the text, by place. This is slow, and only for trials."""
        found: dict[str, list[str]] = {}
        text, read, end = self._text.decode(), 0, 0
        for number in _NUMBER.finditer(text):
            start = end + len(text[read : number.start()].encode())
            read, end = number.end(), start + len(number[0].encode())
            found.setdefault(self.name(start, end), []).append(number[0])
        return found

    def name(self, start: int, end: int) -> str:
        if self._part == FACTS:
            return self._in_json(0, start)
        if self._part == MARKDOWN:
            return self._in_markdown(start, end)
        for first, last, is_json in self._raw_texts:
            if first <= start < last:
                return self._in_json(first, start) if is_json else STYLE
        text = self._text
        opening = max(text.rfind(b"<", 0, start), 0)
        closing = text.find(b">", opening)
        element = _element(text[opening:closing])
        if closing < start:
            return element
        attribute = _ATTRIBUTE.search(text, opening, start)
        return f"{element}@{attribute[1].decode() if attribute else ''}"

    @cached_property
    def _raw_texts(self) -> list[tuple[int, int, bool]]:
        text, spans, end = self._text, [], 0
        while opening := _RAW_TEXT.search(text, end):
            is_json = opening[0].startswith(b"<script")
            end = text.find(b"</script" if is_json else b"</style", opening.end()) % (len(text) + 1)
            spans.append((text.find(b">", opening.start()), end, is_json))
        return spans

    def _in_json(self, first: int, start: int) -> str:
        key = _JSON_KEY.match(self._text, max(first, start - _LONGEST_JSON_VALUE), start)
        return f"json {key[1].decode() if key else ''}"

    def _in_markdown(self, start: int, end: int) -> str:
        """Markdown has no names, so the section and the marks around a number stand in for one."""
        text = self._text
        if start < text.find(b"\n---\n"):
            line = text[text.rfind(b"\n", 0, start) + 1 : start]
            return line.partition(b":")[0].decode()
        before, after = (
            b"a" if mark.isalnum() else mark
            for mark in (text[start - 1 : start], text[end : end + 1])
        )
        section = "offers" if 0 <= self._offers_start < start else "body"
        return f"{section} {before.hex()} {after.hex()}"

    @cached_property
    def _offers_start(self) -> int:
        return self._text.rfind(_OFFERS)


def is_read(place: str) -> bool:
    """Return whether a number in this place may be a price, as opposed to part of a drawing."""
    return place != STYLE and not _UNREAD_ATTRIBUTE.search(place)


@lru_cache(maxsize=4096)
def _element(tag: bytes) -> str:
    name = _TAG_NAME.match(tag)
    label = _LABEL.search(tag)
    return ((name[0][1:] if name else b"") + (b"." + label[1] if label else b"")).decode()
