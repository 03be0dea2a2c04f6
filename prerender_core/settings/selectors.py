"""CSS selectors that a browser will be given."""

import re

import cssselect

_QUOTED_OR_ESCAPED = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1|\\[\da-fA-F]{1,6} ?|\\.""")
_INNERMOST_FUNCTION = re.compile(r":([\w-]+)\(([^()]*)\)")
_TAKES_SELECTORS = ("has", "is", "not", "where")
# cssselect lets these through: an id that starts with a digit, and jQuery's and Playwright's own.
_NOT_CSS = re.compile(
    r"#\d|:(contains|eq|even|first|gt|has-text|hidden|last|lt|odd|text|text-is|visible)(?![\w-])"
)


def browser_selector(selector: str) -> str:
    if not _is_valid(_QUOTED_OR_ESCAPED.sub("x", selector)):
        raise ValueError(
            f"{selector!r} is not a CSS selector that browsers know; write it like .price"
        )
    return selector


def _is_valid(selector: str) -> bool:
    """Browsers nest selectors more freely than cssselect does, so each level is parsed alone."""
    if _NOT_CSS.search(selector):
        return False
    if found := _INNERMOST_FUNCTION.search(selector):
        name, inside = found.groups()
        if name == "has":  # its selectors may start with a combinator
            inside = ",".join(f"x {relative}" for relative in inside.split(","))
        outside = f"{selector[: found.start()]}:x{selector[found.end() :]}"
        return (name not in _TAKES_SELECTORS or _is_valid(inside)) and _is_valid(outside)
    try:
        cssselect.parse(selector)
    except cssselect.SelectorError:
        return False
    return True
