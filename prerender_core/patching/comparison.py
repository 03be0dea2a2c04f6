"""Whether a patched page is what a render gave, apart from what differs between any two renders."""

import re
from itertools import zip_longest

import orjson

from prerender_core.inputs.data import parse_json

LONGEST_EXCERPT = 120
WORDS_AROUND = 5

_TIME_OF_DAY = re.compile(rb"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?")
_MARKDOWN_ADDRESS = re.compile(r"\]\([^()]*\)")
_WORD = re.compile(r"\w+(?:[.,]\d+)*")
# Ids that tie elements together, and long tokens in attributes that no crawler reads.
_GENERATED = re.compile(
    rb' (?:id|for|aria-(?:controls|describedby|labelledby|owns))="[^"]*"'
    rb'| (?!href=|src=|[\w-]*price)[\w:-]+="(?=[^"]*[0-9])(?=[^"]*[A-Za-z])[\w+/=:-]{10,}"'
)


def difference(patched: bytes, rendered: bytes) -> str:
    """Describe the first difference between two snapshots, or return nothing if there is none."""
    if patched == rendered:
        return ""
    for ours, theirs in zip_longest(_pieces(patched), _pieces(rendered), fillvalue=b""):
        if ours != theirs and essence(ours) != essence(theirs):
            same = next(
                (n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), 0
            )
            start = max(same - LONGEST_EXCERPT // 2, 0)
            first, second = (
                (b"<" + each)[start : start + LONGEST_EXCERPT].decode(errors="ignore")
                for each in (ours, theirs)
            )
            return f"the patch has `{first}` where the render has `{second}`"
    return ""


def difference_in_words(patched: bytes, rendered: bytes) -> str:
    """Describe the first word or number that differs between two pages' Markdown, if one does."""
    ours, theirs = _words(patched), _words(rendered)
    for place, (word, other) in enumerate(zip_longest(ours, theirs)):
        if word != other:
            around = slice(max(place - WORDS_AROUND, 0), place + WORDS_AROUND)
            first, second = (" ".join(each[around])[:LONGEST_EXCERPT] for each in (ours, theirs))
            return f"the patch has `{first}` where the render has `{second}`"
    return ""


def _words(markdown: bytes) -> list[str]:
    return _WORD.findall(_MARKDOWN_ADDRESS.sub("", _TIME_OF_DAY.sub(b"", markdown).decode()))


def _pieces(html: bytes) -> list[bytes]:
    """Return each tag with the text after it. A page's scripts add styles in any order."""
    pieces = (piece for piece in html.split(b"<") if not piece.startswith(b"style"))
    return [piece for piece in pieces if piece != b"/style>"]


def essence(piece: bytes) -> tuple[bytes, bytes]:
    """Return a tag and the text after it, without what differs between any two renders."""
    tag, _, text = _TIME_OF_DAY.sub(b"", piece).partition(b">")
    data = parse_json(text) if tag.startswith(b"script") else None
    return _GENERATED.sub(b"", tag), orjson.dumps(data) if data else text
