"""The tokens, cookies and times that a request took from earlier answers, or from the clock."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from prerender_core.inputs.answers import COOKIE, ParsedAnswer
from prerender_core.inputs.requests import PageRequest, is_distinctive
from prerender_core.redaction import is_secret_name
from protos.inputs_pb2 import CarriedValue

# A number this close to the time of the render is taken to be that time.
CLOCK_TOLERANCE = 300
VALUES_PER_FIELD = 20

_OPAQUE = re.compile(r"(?=\D*\d)\S{16,4096}")
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(?:\d{3})?(?!\d)")
_EXPIRY = re.compile(r"expir|ttl|issued|valid|(?<![a-z])(?:exp|iat|ts)$", re.IGNORECASE)
_FROM_THE_BROWSER = frozenset({"cookie", "origin", "referer", "user-agent", "accept"})


class Token(NamedTuple):
    """A value of an answer that a later request may carry."""

    source: int
    field: str
    position: int
    value: str


def tokens_in(source: int, answer: ParsedAnswer, page_url: str) -> Iterator[Token]:
    """Yield an answer's cookies, and its values that look like tokens or are named so."""
    for name, values in (answer.fields | answer.header_fields).items():
        if name.startswith("(") and name != "(body)":
            continue
        is_named_so = is_secret_name(name) or is_expiry(name)
        for index, value in enumerate(values[:VALUES_PER_FIELD]):
            text = str(value)
            is_token = is_distinctive(text) and (is_named_so or _OPAQUE.fullmatch(text))
            if name.startswith(COOKIE) or (is_token and text not in page_url):
                yield Token(source, name, index, text)


def is_expiry(name: str) -> bool:
    return _EXPIRY.search(name) is not None


def carried_by(request: PageRequest, tokens: Sequence[Token], now: float) -> list[CarriedValue]:
    """Find what a request carries. Where several answers held a value, the last is its source."""
    sent = outside_cookies(request)
    cookies = request.headers.get("cookie", "").split("; ")
    found: dict[tuple[str, str], Token] = {}
    for token in tokens:
        if token.field.startswith(COOKIE):
            is_sent = f"{token.field.removeprefix(COOKIE)}={token.value}" in cookies
            if is_sent or (_OPAQUE.fullmatch(token.value) and unquote(token.value) in sent):
                found[token.field, token.value] = token
        elif token.value in sent:
            found["", token.value] = token
    # The longest first, because a signed URL may hold a token that is also listed by itself.
    carried = [
        CarriedValue(source=each.source, field=each.field, index=each.position, value=each.value)
        for each in sorted(found.values(), key=lambda token: -len(token.value))
    ]
    times = {t[0] for t in _EPOCH.finditer(sent) if abs(int(t[1]) - now) < CLOCK_TOLERANCE}
    return carried + [
        CarriedValue(value=time)
        for time in sorted(times, key=lambda time: (-len(time), time))
        if not any(time in each.value for each in carried)
    ]


def outside_cookies(request: PageRequest) -> str:
    """Return everything that the page itself put into a request, with and without its escapes."""
    headers = (value for name, value in request.headers.items() if name not in _FROM_THE_BROWSER)
    text = "\n".join((request.url, *headers, request.body.decode(errors="replace")))
    return f"{text}\n{unquote(text)}" if "%" in text else text
