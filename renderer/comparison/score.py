"""What a snapshot and its Markdown have lost, compared with the page that a visitor sees."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from renderer.comparison.view import PageView, Word

# A page keeps its looks if no more than these shares of its words and its drawn pixels differ.
MAX_RESTYLED_SHARE = 0.01
MAX_PIXEL_SHARE = 0.02
MAX_SHIFT_PIXELS = 2

_TOKEN = re.compile(r"[^\W_]+")
_FORMULA = re.compile(r"(?<!\\)(\$\$?)(?:\\.|[^$\\])+\1")
# What Markdown adds of its own: front matter, offers, addresses, list numbers, and so on.
_MARKDOWN_SYNTAX = re.compile(
    r"\A---\n.*?\n---\n|^## Offers\n\n\| SKU .*|(?<=\])\([^()\s]*\)|^[ >]*\d+\. |^[ >]*```+\S*$"
    r"|(?<!\\)</?su[bp]>|\*+|~~|`|\\(?=\W)",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Comparison:
    words: int
    """How many words the visitor sees."""
    lost_words: list[str]
    """Those that the snapshot does not show, or shows out of order."""
    added_words: list[str]
    lost_links: list[str]
    lost_head_tags: list[str]
    restyled_words: list[str]
    """Each word whose computed style or position differs, with the first difference."""
    pixel_share: float
    """Of the pixels drawn on either first screen, the share that differ."""
    markdown_faults: list[str] | None
    """The main content's words that the Markdown lacks or repeats. None if there is no Markdown."""

    @property
    def keeps_content(self) -> bool:
        return not (self.lost_words or self.lost_links or self.lost_head_tags)

    @property
    def keeps_looks(self) -> bool:
        different = len(self.restyled_words) + len(self.lost_words)
        return different <= self.words * MAX_RESTYLED_SHARE and self.pixel_share <= MAX_PIXEL_SHARE

    def differences(self, most: int = 8) -> Iterator[str]:
        """Describe each kind of difference in one line, with up to `most` examples."""
        kinds = {
            "lost words": self.lost_words,
            "added words": self.added_words,
            "lost links": self.lost_links,
            "lost head tags": self.lost_head_tags,
            "restyled words": self.restyled_words,
            "Markdown faults": self.markdown_faults,
        }
        for kind, found in kinds.items():
            if found:
                yield f"{kind} ({len(found)}): {', '.join(found[:most])}"
        if self.pixel_share > MAX_PIXEL_SHARE:
            yield f"first screen: {self.pixel_share:.0%} of the drawn pixels differ"


def compare_views(
    live: PageView, snapshot: PageView, pixel_share: float, markdown: str | None
) -> Comparison:
    lost: list[str] = []
    added: list[str] = []
    restyled: list[str] = []
    ours, theirs = snapshot.words, live.words
    for kind, start, end, our_start, our_end in _aligned(theirs, ours):
        if kind == "equal":
            restyled += filter(None, map(_restyling, theirs[start:end], ours[our_start:our_end]))
        else:
            lost += [word.text for word in theirs[start:end]]
            added += [word.text for word in ours[our_start:our_end]]
    return Comparison(
        words=len(theirs),
        lost_words=lost,
        added_words=added,
        lost_links=sorted(live.links - snapshot.links),
        lost_head_tags=sorted(f"{name}={value}" for name, value in live.head - snapshot.head),
        restyled_words=restyled,
        pixel_share=round(pixel_share, 4),
        markdown_faults=None if markdown is None else _markdown_faults(live, markdown),
    )


def _aligned(
    live: Sequence[Word], ours: Sequence[Word]
) -> Sequence[tuple[str, int, int, int, int]]:
    texts = [[word.text for word in words] for words in (live, ours)]
    if texts[0] == texts[1]:
        return [("equal", 0, len(live), 0, len(ours))]
    # Its shortcut for common words is less exact, but a long page takes minutes without it.
    return SequenceMatcher(None, texts[0], texts[1], autojunk=len(ours) > 5000).get_opcodes()


def _restyling(live: Word, ours: Word) -> str:
    for name, value in live.style.items():
        if ours.style[name] != value:
            return f"{live.text} ({name} is {ours.style[name]}, not {value})"
    shift = abs(ours.left - live.left)
    return f"{live.text} (moved by {shift:.0f} px)" if shift > MAX_SHIFT_PIXELS else ""


def _markdown_faults(live: PageView, markdown: str) -> list[str]:
    """Return the main content's words that the Markdown has too seldom or too often."""
    readable = [
        word
        for word in live.words
        if not (word.context.in_navigation or word.context.in_formula or word.context.is_decoration)
    ]
    content = [word for word in readable if word.context.in_main] or [
        word for word in readable if not word.context.in_boilerplate
    ]
    faults = []
    if live.formulae:
        markdown, formulae = _FORMULA.subn(" ", markdown)
        faults += [f"{formulae} formulae for {live.formulae}"] * (formulae != live.formulae)
    written = _tokens([_MARKDOWN_SYNTAX.sub("", markdown)])
    wanted = _tokens(word.text for word in content)
    # Markdown adds a heading where the content has none, from the page's h1 or its title.
    heading = re.search(r"\n---\n\n# (.*)", markdown)
    allowed = wanted + _tokens([*live.labels, heading[1] if heading else ""])
    faults += [f"lacks {token}" for token in (wanted - written).elements()]
    return faults + [f"repeats {token}" for token in written - allowed if token in wanted]


def _tokens(texts: Iterable[str]) -> Counter[str]:
    return Counter(token for text in texts for token in _TOKEN.findall(text))
