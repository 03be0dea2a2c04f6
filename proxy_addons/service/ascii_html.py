"""The same HTML in ASCII alone.

prerender-node decodes each piece of a reply by itself, and so spoils any character that lies
across two pieces.
"""

import json
import re

# A snapshot's only scripts are JSON-LD, and nothing but their end tag ends either of these.
_RAW_TEXT = re.compile(r"(<(script|style)\b.*?</\2>)", re.DOTALL)
_WIDE = re.compile(r"[^\x00-\x7f]+")
# In CSS, a backslash in front of such a character says no more than the character does.
_WIDE_IN_CSS = re.compile(r"\\[\x00-\x7f]|\\?([^\x00-\x7f])")


def ascii_html(html: bytes) -> bytes:
    if html.isascii():
        return html
    parts = _RAW_TEXT.split(html.decode(errors="replace"))
    written = [parts[0]]
    for raw, tag, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        start, bracket, text = raw.partition(">")
        written += start, bracket, _in_json(text) if tag == "script" else _in_css(text), after
    return "".join(written).encode("ascii", "xmlcharrefreplace")


def _in_json(text: str) -> str:
    return _WIDE.sub(lambda run: json.dumps(run[0])[1:-1], text)


def _in_css(text: str) -> str:
    if text.isascii():
        return text
    return _WIDE_IN_CSS.sub(lambda found: f"\\{ord(found[1]):x} " if found[1] else found[0], text)
