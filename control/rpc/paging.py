"""Pages of a list. A token holds the last item's place, so a changing list skips nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from typing import Protocol

from control.db.positions import Position
from prerender_core.errors import BadRequestError
from protos.operations_pb2 import PagePosition

DEFAULT_SIZE = 100
LARGEST_SIZE = 1000
_MARK = "after:"


class Paged(Protocol):
    page_size: int
    page_token: str


class Pager:
    def __init__(self, request: Paged) -> None:
        self.size = min(request.page_size or DEFAULT_SIZE, LARGEST_SIZE)
        self.after = _read_token(request.page_token) if request.page_token else ""

    @property
    def fetch(self) -> int:
        """One more than a page, which tells whether another follows."""
        return self.size + 1

    @property
    def after_id(self) -> int:
        """The place as a row's id, which is 0 for the first page."""
        if self.after and not (self.after.isdecimal() and len(self.after) < 19):
            raise bad_token()
        return int(self.after or 0)

    def cut[T](self, fetched: list[T], place: Callable[[T], str]) -> tuple[list[T], str]:
        """Return the page and the next one's token, given items that start at this page."""
        items = fetched[: self.size]
        if len(fetched) == len(items):
            return items, ""
        return items, token_after(place(items[-1]))

    def of[T](self, everything: Iterable[T], place: Callable[[T], str]) -> tuple[list[T], str]:
        """Return the page and the next one's token, given the whole list."""
        return self.cut(
            sorted((it for it in everything if place(it) > self.after), key=place), place
        )


def page_position(found: Position) -> PagePosition:
    previous = "" if found.previous is None else token_after(str(found.previous))
    return PagePosition(total=found.total, before=found.before, previous_page_token=previous)


def bad_token() -> BadRequestError:
    return BadRequestError("page_token is not one that this call gave; start again without it")


def token_after(place: str) -> str:
    return urlsafe_b64encode(f"{_MARK}{place}".encode()).decode()


def _read_token(token: str) -> str:
    try:
        text = urlsafe_b64decode(token).decode()
    except ValueError:
        raise bad_token() from None
    if not text.startswith(_MARK) or not text.isprintable():
        raise bad_token()
    return text.removeprefix(_MARK)
