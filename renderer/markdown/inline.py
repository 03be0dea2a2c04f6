"""Text, links, images and emphasis. A page's own punctuation never becomes markup."""

import re

from lxml.html import HtmlElement

from prerender_core.links import resolve

LINE_BREAK = "\n"
# The attribute that says how an element is laid out. See page/layout.js for its values.
HINT = "data-prerender-layout"
# The tags that formulae.py gives to an element whose text is TeX.
FORMULA, DISPLAYED_FORMULA = "tex-inline", "tex-block"

BLOCKS = frozenset(
    """
    address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu ol p pre section
    summary table tbody td tex-block tfoot th thead tr ul
    """.split()  # noqa: SIM905
)
_MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "s": "~~", "del": "~~", "strike": "~~"}
_CODE = frozenset({"code", "kbd", "samp"})
_CONTROLS = frozenset({"button", "label", "select"})
# Tags that have marks of their own, which they keep when they are laid out as blocks.
MARKED_UP = frozenset({"a", "img", "select", DISPLAYED_FORMULA, *_MARKS, *_CODE})

_SPACES = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+")
_INERT = re.compile(r"[A-Za-z0-9 .,:;'%$/()?!-]+")
_SPECIAL = re.compile(r"[\\`*\[\]~]|<(?!\s)|&(?=#?\w+;|#?\w*$)|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(
    r"^(?:\d{1,9}(?=[.)](?: |$))|(?=>|#+(?: |$)|\+(?: |$)|[-=|:](?![^-=|: ])))"
)
_UNSAFE_IN_URL = str.maketrans({c: f"%{ord(c):02X}" for c in "()<> \\`|"})


def printable(text: str) -> str:
    return _SPACES.sub(" ", text)


def escape(text: str | None) -> str:
    if not text:
        return ""
    if _INERT.fullmatch(text):
        return text
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def escape_lines(text: str | None) -> str:
    """Escape text whose line breaks are shown, as under `white-space: pre-line`."""
    return LINE_BREAK.join(map(escape, (text or "").split("\n")))


def is_laid_out_as_block(element: HtmlElement) -> bool:
    return element.tag in BLOCKS or element.get(HINT, "inline") not in ("inline", "spaced")


def one_line(markdown: str) -> str:
    return " ".join(markdown.split())


def paragraph(markdown: str) -> str:
    if not markdown.strip():
        return ""
    lines = filter(None, map(one_line, markdown.split(LINE_BREAK)))
    return "  \n".join(_OPENS_A_BLOCK.sub(r"\g<0>\\", line, count=1) for line in lines)


def fence_for(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


class Inline:
    """Writes the text of a line. `base` is the URL that the page's links are relative to."""

    def __init__(self, base: str) -> None:
        self._base = base

    def inside(self, element: HtmlElement) -> str:
        parts = [escape(element.text)]
        for child in element:
            parts += self.of(child), escape(child.tail)
        return joined(parts)

    def of(self, element: HtmlElement) -> str:
        is_apart = element.tag in _CONTROLS or element.get(HINT) == "spaced"
        text = self._marked_up(element)
        return f" {text} " if is_apart or is_laid_out_as_block(element) else text

    def _marked_up(self, element: HtmlElement) -> str:
        tag = element.tag
        if tag in (FORMULA, DISPLAYED_FORMULA):
            marks = "$" if tag == FORMULA else "$$"
            return f"{marks}{element.text}{marks}" if element.text else ""
        if tag == "br":
            return LINE_BREAK
        if tag == "img":
            alt, url = escape(element.get("alt")).strip(), self._url(element.get("src"))
            return f"![{alt}]({url})" if alt and url else alt
        if tag in _CODE:
            return _code(one_line(element.text_content()))
        if tag == "select":
            return ", ".join(one_line(self.inside(option)) for option in element.iter("option"))
        text = self.inside(element)
        if tag == "a" and (url := self._url(element.get("href"))):
            label = text if text.strip() else escape(element.get("aria-label"))
            return _wrapped(label, "[", f"]({url})")
        if (mark := _MARKS.get(str(tag))) and mark not in text:
            return _wrapped(text, mark, mark)
        if tag in ("sup", "sub"):
            # Markdown has no mark for these, and without one $9<sup>99</sup> would read as $999.
            return _wrapped(text, f"<{tag}>", f"</{tag}>")
        return text

    def _url(self, reference: str | None) -> str | None:
        if reference is None:
            return None
        is_contact = re.fullmatch(r"(?:mailto|tel):[ -~]+", reference)
        url = reference if is_contact else resolve(self._base, reference)
        return url and url.translate(_UNSAFE_IN_URL)


def joined(parts: list[str]) -> str:
    """Join parts, without letting a sentence's last `!` turn the link after it into an image."""
    kept: list[str] = []
    for part in filter(None, parts):
        if part[0] == "[" and kept and kept[-1].endswith("!"):
            kept[-1] = kept[-1][:-1] + r"\!"
        kept.append(part)
    return "".join(kept)


def _wrapped(text: str, opening: str, closing: str) -> str:
    """Put marks around text, leaving its outer spaces outside them as Markdown requires."""
    if not (core := one_line(text)):
        return text
    before, after = (" " if edge.isspace() else "" for edge in (text[0], text[-1]))
    return f"{before}{opening}{core}{closing}{after}"


def _code(code: str) -> str:
    fence, gap = fence_for(code, 1), " " if "`" in code else ""
    return f"{fence}{gap}{code}{gap}{fence}" if code else ""
