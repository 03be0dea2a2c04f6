"""Formulae as TeX, from what KaTeX, MathJax and MathML leave in a page."""

import re

from lxml.html import HtmlElement

from renderer.markdown.inline import DISPLAYED_FORMULA, FORMULA, printable

MAX_DEPTH = 60

# KaTeX and MathJax draw a formula, and keep it beside the drawing as hidden MathML.
_DRAWING = "ancestor::*[self::mjx-container or contains(concat(' ', @class, ' '), ' katex ')][1]"
_SOURCE = "string(descendant::annotation[contains(@encoding, 'x-tex')])"
_LAYOUTS = {
    "mfrac": r"\frac{{{0}}}{{{1}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    "msub": "{0}_{{{1}}}",
    "msup": "{0}^{{{1}}}",
    "msubsup": "{0}_{{{1}}}^{{{2}}}",
    "munder": "{0}_{{{1}}}",
    "mover": r"\overset{{{1}}}{{{0}}}",
    "munderover": "{0}_{{{1}}}^{{{2}}}",
}
_SYMBOLS = str.maketrans(
    {"∑": r"\sum ", "∏": r"\prod ", "∫": r"\int ", "\N{MINUS SIGN}": "-", "\\": r"\backslash "}
    | {character: f"\\{character}" for character in "{}$%#&_"}
    | dict.fromkeys("\u2061\u2062\u2063\u2064", "")  # invisible operators
)
# TeX ignores spaces, so one is put into whatever a Markdown reader would take for markup.
_MARKUP = re.compile(r"<(?=\S)|\](?=[(\[])")


def replace_formulae(body: HtmlElement) -> None:
    """Put one element that holds its TeX in the place of each formula and its drawing."""
    for math in body.xpath("descendant::math[not(ancestor::math)]"):
        tex = math.xpath(_SOURCE) or math.get("alttext") or _as_tex(math, 0)
        is_displayed = math.get("display") == "block"
        place = next(iter(math.xpath(_DRAWING)), math)
        place.clear(keep_tail=True)
        place.tag = DISPLAYED_FORMULA if is_displayed else FORMULA
        tex = re.sub(r"(?<!\\)%.*", "", tex)  # a comment would swallow the next line
        place.text = _MARKUP.sub(r"\g<0> ", re.sub(r"(?<!\\)\$", r"\\$", printable(tex))).strip()


def _as_tex(element: HtmlElement, depth: int) -> str:
    tag = str(element.tag)
    if tag.startswith("annotation") or tag == "mphantom":
        return ""
    if not len(element) or depth > MAX_DEPTH:
        text = element.text_content().strip().translate(_SYMBOLS)
        is_words = tag == "mtext" or (tag == "mi" and len(text) > 1 and text.isalpha())
        return rf"\text{{{text}}}" if is_words else text
    parts = [_as_tex(child, depth + 1) for child in element]
    if tag in _LAYOUTS:
        if tag.startswith("msu") and element[0].tag not in ("mi", "mn", "mo"):
            parts[0] = f"{{{parts[0]}}}"
        return _LAYOUTS[tag].format(*parts, "", "")
    match tag:
        case "msqrt":
            return rf"\sqrt{{{''.join(parts)}}}"
        case "mfenced":
            return f"({', '.join(parts)})"
        case "mtr":
            return " & ".join(parts)
        case "mtable":
            return r"\begin{matrix}" + r" \\ ".join(parts) + r"\end{matrix}"
    return "".join(parts)
