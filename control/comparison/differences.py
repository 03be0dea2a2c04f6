"""What two answers for one URL disagree on, of the things that a crawler reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from prerender_core.facts import read_facts, visible_words
from prerender_core.links import resolve
from prerender_core.markup import parse_html
from prerender_core.wording import one_line
from protos.compare_pb2 import PageDifference

ITEMS_SHOWN = 10


class PageAnswer(NamedTuple):
    status: int
    headers: Sequence[tuple[str, str]] = ()
    html: bytes = b""


def differences(url: str, ours: PageAnswer, theirs: PageAnswer) -> Iterator[PageDifference]:
    """Only two pages are compared further, since a crawler reads nothing of a 404 or a redirect."""
    statuses = _status(url, ours), _status(url, theirs)
    if statuses[0] != statuses[1]:
        yield _difference("status", *statuses)
    elif ours.status == 200:
        our_content, their_content = _content(url, ours), _content(url, theirs)
        for field, one in our_content.items():
            other = their_content[field]
            if isinstance(one, str) and isinstance(other, str):
                if one != other:
                    yield _difference(field, one, other)
            elif set(one) != set(other):
                yield _difference(field, _only_in(one, other), _only_in(other, one))


def _status(url: str, answer: PageAnswer) -> str:
    locations = (value for name, value in answer.headers if name.lower() == "location")
    if answer.status // 100 == 3 and (location := next(locations, "")):
        return f"{answer.status} to {resolve(url, location) or location}"
    return str(answer.status)


def _content(url: str, answer: PageAnswer) -> dict[str, str | list[str]]:
    # A header's bytes need not be UTF-8.
    headers = [(name.title(), it.encode(errors="replace").decode()) for name, it in answer.headers]
    facts = read_facts(answer.html, url, headers)
    page = parse_html(answer.html)
    base = next((resolve(url, href) for href in page.xpath("//base/@href")), None) or url
    links = (resolve(base, href) for href in page.xpath("//a/@href") if not href.startswith("#"))
    return {
        "title": facts.title,
        "canonical": facts.canonical,
        "noindex": "yes" if facts.noindex else "no",
        "offers": [
            " ".join(filter(None, (it.sku, it.price, it.currency, it.availability)))
            for it in facts.offers
        ],
        "links": [link.partition("#")[0] for link in links if link],
        "text": visible_words(page),
    }


def _only_in(items: Iterable[str], others: Iterable[str]) -> str:
    shared = set(others)
    own = [item for item in dict.fromkeys(items) if item not in shared]
    more = f", and {len(own) - ITEMS_SHOWN:,} more" if len(own) > ITEMS_SHOWN else ""
    return ", ".join(item[:200] for item in own[:ITEMS_SHOWN]) + more


def _difference(field: str, ours: str, theirs: str) -> PageDifference:
    return PageDifference(field=field, ours=one_line(ours, 2100), theirs=one_line(theirs, 2100))
