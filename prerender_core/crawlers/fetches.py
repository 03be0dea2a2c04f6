"""What a crawler got for its request, as proxies report it and the control plane records it."""

from enum import StrEnum


class FetchResult(StrEnum):
    PAGE = "page"
    """A stored page, or word that its copy of that is still good."""
    RENDERED = "rendered"
    """A page that it waited for."""
    ORIGIN = "origin"
    """Whatever the origin sent, which is usually the shell."""
    REDIRECT = "redirect"
    DEAD = "dead"
    ERROR = "error"


def fetch_result(status: int, *, is_hit: bool, was_rendered: bool) -> FetchResult:
    if status in (404, 410):
        return FetchResult.DEAD
    if status >= 400:
        return FetchResult.ERROR
    if status >= 300 and status != 304:
        return FetchResult.REDIRECT
    if was_rendered:
        return FetchResult.RENDERED
    return FetchResult.PAGE if is_hit else FetchResult.ORIGIN
