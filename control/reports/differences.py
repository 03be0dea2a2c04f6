"""How a page differs from its previous snapshot: in its facts, its text and its markup."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import pairwise

from lxml import etree

from control.db import pages, targets
from control.db.transaction import Transaction
from prerender_core.errors import NotFoundError
from prerender_core.markup import parse_html
from protos.render_pb2 import Facts
from protos.snapshots_pb2 import ChangedFact, Difference, SnapshotChanges

CONTEXT_LINES = 2
# difflib's time grows with the product of the two lengths, and worse on repeated lines.
MOST_COMPARISONS = 40_000

_UNSEEN = ("head", "script", "style", "template", "noscript")
_INLINE = "a abbr b code del em i ins s small span strong sub sup"

type Version = tuple[bytes, Facts]
"""A snapshot's HTML and its facts."""


def read_versions(tx: Transaction, key: str, device: str) -> list[Version]:
    """Return a page's previous snapshot and its current one."""
    target = targets.find(tx, key)
    if target is None or device not in pages.load(tx, [target.id])[target.id]:
        raise NotFoundError(f"{key} has no {device} page; prerender explain says why")
    found = [
        (pages.html(tx, target.id, device, table), page.read_facts())
        for table in (pages.PREVIOUS, pages.CURRENT)
        if (page := pages.load(tx, [target.id], table)[target.id].get(device))
    ]
    if len(found) < 2:
        raise NotFoundError(f"{key} has no previous snapshot; one is kept when a render differs")
    return found


def compare_versions(before: Version, after: Version, most_lines: int) -> SnapshotChanges:
    def difference(old: list[str], new: list[str]) -> Difference:
        lines = unified_diff(old, new)
        shown = lines[: most_lines or None]
        return Difference(lines=shown, omitted=len(lines) - len(shown))

    old, new = _named_facts(before[1]), _named_facts(after[1])
    return SnapshotChanges(
        facts=[
            ChangedFact(name=name, before=old.get(name, ""), after=new.get(name, ""))
            for name in old | new
            if old.get(name, "") != new.get(name, "")
        ],
        text=difference(_text_lines(before[0]), _text_lines(after[0])),
        html=difference(_html_lines(before[0]), _html_lines(after[0])),
    )


def unified_diff(old: list[str], new: list[str]) -> list[str]:
    """Return the hunks that turn one list of lines into the other, in near-linear time."""
    lines = []
    for hunk in _PatienceMatcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        (_, i, _, j, _), (_, _, last_i, _, last_j) = hunk[0], hunk[-1]
        lines.append(f"@@ -{i + 1},{last_i - i} +{j + 1},{last_j - j} @@")
        for tag, i, end_i, j, end_j in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[i:end_i]]
            lines += [f"+{line}" for line in new[j:end_j] if tag != "equal"]
    return lines


class _PatienceMatcher(SequenceMatcher[str]):
    """Aligns lines by those that occur once on each side, and leaves only the gaps to difflib."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()  # given the lines, it would index them for a search that is not used
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks = [[0, 0, 0]]
        for i, j, size in _matches(self._old, self._new):
            last = blocks[-1]
            if i == last[0] + last[2] and j == last[1] + last[2]:
                last[2] += size
            else:
                blocks.append([i, j, size])
        return [*map(Match._make, blocks), Match(len(self._old), len(self._new), 0)]


def _matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield the runs of lines that both sides have, as places on each side and a length."""
    i = j = 0
    for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
        old_gap, new_gap = old[i:next_i], new[j:next_j]
        same = len(old_gap) if old_gap == new_gap else 0
        if not same and old_gap and new_gap:
            yield from ((i + a, j + b, size) for a, b, size in _gap_matches(old_gap, new_gap))
        if size := same + (next_i < len(old)):
            yield next_i - same, next_j - same, size
        i, j = next_i + 1, next_j + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the longest run of places, rising on both sides, of lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
    if all(earlier[1] < later[1] for earlier, later in pairwise(pairs)):
        return pairs  # no line has moved, which is usual
    ends: list[int] = []  # for each length, the lowest place in `new` that a run can end at
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(ends, j))
        ends[length : length + 1] = [j]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(run):
            run.append(pair)
    return run[::-1]


def _gap_matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Match the lines between two anchors, as places on each side and a length."""
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[~n] != new[~n]), shortest - head)
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    middle: list[tuple[int, int, int]] = []
    if len(a) == len(b):  # most likely only values have changed
        middle = [(n, n, 1) for n in range(len(a)) if a[n] == b[n]]
    if 1 < len(a) * len(b) <= MOST_COMPARISONS and len(middle) < len(a) / 2:
        middle = list(SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks())
    shifted = ((head + i, head + j, size) for i, j, size in middle)
    ending = (len(old) - tail, len(new) - tail, tail)
    return (match for match in ((0, 0, head), *shifted, ending) if match[2])


def _named_facts(facts: Facts) -> dict[str, str]:
    named = {"Title": facts.title, "Heading": facts.h1}
    for number, offer in enumerate(facts.offers, 1):
        name = f"Offer {offer.sku}" if offer.sku and f"Offer {offer.sku}" not in named else ""
        value = f"{offer.price} {offer.currency} {offer.availability}"
        named[name or f"Offer {number}"] = " ".join(value.split())
    return named | {"Canonical": facts.canonical, "Robots": facts.robots}


def _text_lines(html: bytes) -> list[str]:
    page = parse_html(html)
    etree.strip_elements(page, *_UNSEEN, with_tail=False)
    etree.strip_tags(page, *_INLINE.split(), etree.Comment)
    # Taking a tag out leaves its text in a node of its own, which `text` and `tail` join again.
    parts = (
        (element.text if event == "start" else element.tail) or ""
        for event, element in etree.iterwalk(page, events=("start", "end"))
    )
    return [line for part in parts if part and (line := " ".join(part.split()))]


def _html_lines(html: bytes) -> list[str]:
    """Split HTML before each element, since a rendered page is often one long line."""
    parts = re.split(r"\n|(?=<[^/])", html.decode(errors="replace"))
    return [line for part in parts if (line := part.strip())]
