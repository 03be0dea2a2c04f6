"""Recovers the URL that a sender meant.

It is unescaped exactly as often as that sender escaped it: once more would turn `H%26M` into two
parameters.
"""

import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

_PRINTABLE = bytes(range(0x21, 0x7F))
_ESCAPED_SCHEME = re.compile("https?%3a", re.IGNORECASE)
_ESCAPED_BY_NGINX = re.compile("%3f|%25[0-9a-f]{2}", re.IGNORECASE)
_FRAGMENT_PARAMETER = "_escaped_fragment_"


def in_ascii(raw: bytes) -> str:
    return quote_from_bytes(raw, safe=_PRINTABLE)


def unescaped(text: str) -> str:
    return in_ascii(unquote_to_bytes(text))


def is_wholly_escaped(text: str) -> bool:
    return _ESCAPED_SCHEME.match(text) is not None


def meant_by(text: str, escaping: str) -> str:
    """Recover a URL that was sent as the rest of a path, under a value of `service.escaping`."""
    path, mark, query = text.partition("?")
    if is_wholly_escaped(path):
        return unescaped(path) + mark + query
    # nginx's `rewrite` escapes every ? and %, so one that is bare was not its work.
    if not mark and (escaping == "once" or (escaping == "auto" and _ESCAPED_BY_NGINX.search(path))):
        return unescaped(path)
    return text


def take_parameters(url: str, names: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """Return the URL without those parameters, and their values."""
    url, mark, fragment = url.partition("#")
    path, _, query = url.partition("?")
    kept, taken = [], {}
    for parameter in query.split("&") if query else ():
        name, _, value = parameter.partition("=")
        if name in names:
            taken[name] = unescaped(value)
        else:
            kept.append(parameter)
    return path + ("?" if kept else "") + "&".join(kept) + mark + fragment, taken


def with_hashbang(url: str) -> str:
    """Undo the AJAX crawling scheme, in which `#!/x` is asked for as a parameter."""
    url, taken = take_parameters(url, (_FRAGMENT_PARAMETER,))
    fragment = taken.get(_FRAGMENT_PARAMETER)
    return f"{url.partition('#')[0]}#!{fragment}" if fragment else url
