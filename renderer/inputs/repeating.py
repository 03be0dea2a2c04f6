"""Which requests may be repeated, and which only a render can make."""

import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import parse_qsl

from prerender_core.inputs.data import parse_json
from prerender_core.inputs.requests import PageRequest

_STRINGS_AND_COMMENTS = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\])*"|#.*')
_MUTATION = re.compile(r"(?:^|\})[\s,]*(?:mutation|subscription)\b")
_OPERATION_NAME = re.compile(r"\b(?:query|mutation)\s+(\w+)")
_WORD = re.compile(r"[A-Z]?[a-z]+")
_READ_VERBS = frozenset({"get", "list", "search", "query", "find", "fetch", "lookup", "read"})
_WRITE_VERBS = frozenset(
    """
    add append beacon book bump buy cancel checkout claim clear confirm create decrement delete
    hold impression impressions inc incr increment insert like log mark mutation pageview pay
    purchase put record redeem register remove report reserve save seen send set submit subscribe
    track unsubscribe update upload upsert viewed visited vote write
    """.split()  # noqa: SIM905
)
# These write even beside a word that could be a read, as in `addToWishList` or `/search/track`.
_PLAIN_WRITE_VERBS = frozenset(
    "add create delete increment insert mark remove save submit track update upsert".split()  # noqa: SIM905
)
# A POST to one of these adds to it.
_WRITTEN_NOUNS = frozenset(
    """
    bag basket cart carts click clicks counter event events hit hits likes order orders reservation
    reservations view views visit visits votes wishlist
    """.split()  # noqa: SIM905
)
_ISSUES_TOKENS = re.compile(
    r"token|auth(?!or(?!i[sz]))|session|guest|anonymous|csrf|xsrf|login|handshake", re.IGNORECASE
)
# `/session/create` issues a token, where `/guest-carts` and `/checkout/sessions` do more.
_NOT_ONLY_TOKENS = (_WRITE_VERBS | _WRITTEN_NOUNS) - {"create", "register", "set"}
_SIGNATURE = re.compile(r"(?<![a-z])sig(?:n|ned)?(?![a-z])|signature|hmac", re.IGNORECASE)


def only_reads(request: PageRequest) -> bool:
    """Return whether the request is a GET, or POSTed GraphQL whose text is a query."""
    texts = [operation.get("query") for operation in _operations(request)]
    if request.method in ("GET", "HEAD", "QUERY"):
        return not any(map(_is_mutation, texts))
    return request.method == "POST" and bool(texts) and all(map(_is_query, texts))


def looks_like_a_write(request: PageRequest, status: int, subject: Collection[str]) -> bool:
    """Judge a request that is not known to only read, by its method, its name and its status.

    The words of the page's `subject` say nothing: /books/the-last-order is not an order.
    """
    operations = _operations(request)
    if request.method != "POST" or any(_is_mutation(each.get("query")) for each in operations):
        return True
    segments = _segments(request, subject)
    # React's server functions and tRPC's POSTs are mutations by definition.
    if {"next-action", "idempotency-key"} & request.headers.keys() or "trpc" in segments:
        return True
    names = [_words(name) for name in _names(operations)]
    if names and all(_READ_VERBS.intersection(words[:1]) for words in names):
        return False
    # A body's `method` or `action` may be plain data, so a harmless one does not excuse the path.
    return (
        status in (201, 202)
        or _names_a_write(_words(" ".join(segments)), _WRITE_VERBS | _WRITTEN_NOUNS)
        or any(_names_a_write(w, _WRITE_VERBS) for w in names if _READ_VERBS.isdisjoint(w[:1]))
    )


def issues_tokens(request: PageRequest, subject: Collection[str]) -> bool:
    """Return whether the request asks for a token or an anonymous session, and does no more."""
    path = " ".join(_segments(request, subject))
    is_mutation = any(_is_mutation(each.get("query")) for each in _operations(request))
    does_more = request.method == "POST" and not _NOT_ONLY_TOKENS.isdisjoint(_words(path))
    return (
        request.method in ("GET", "POST")
        and not (is_mutation or does_more)
        and bool(_ISSUES_TOKENS.search(path))
    )


def is_signed(request: PageRequest, carried: Collection[str]) -> bool:
    """Return whether the request has a signature that no earlier answer gave it."""
    return any(
        _SIGNATURE.search(name) and value and not any(value in each for each in carried)
        for name, value in (*parse_qsl(request.url.partition("?")[2]), *request.headers.items())
    )


def operation_name(request: PageRequest) -> str:
    """Return what a GraphQL or JSON-RPC request calls itself. A batch has several names."""
    return "+".join(sorted(set(_names(_operations(request)))))[:200]


def is_unknown_query(body: bytes | bytearray) -> bool:
    """Return whether an answer only asks for the text of a persisted query."""
    codes = (b"PersistedQueryNot", b"PERSISTED_QUERY_NOT")
    return len(body) < 4096 and any(code in body for code in codes)


def _segments(request: PageRequest, subject: Collection[str]) -> list[str]:
    return [part for part in request.url.partition("?")[0].split("/")[3:] if part not in subject]


def _names_a_write(words: list[str], writing: frozenset[str]) -> bool:
    may_read = not _READ_VERBS.isdisjoint(words)
    return not (_PLAIN_WRITE_VERBS if may_read else writing).isdisjoint(words)


def _names(operations: list[dict[str, Any]]) -> Iterator[str]:
    for operation in operations:
        named = _OPERATION_NAME.search(str(operation.get("query")))
        name = operation.get("operationName") or (named and named[1])
        if isinstance(name := name or operation.get("method") or operation.get("action"), str):
            yield name


def _operations(request: PageRequest) -> list[dict[str, Any]]:
    if not request.body:
        return [dict(parse_qsl(request.url.partition("?")[2]))]
    if "graphql" in request.headers.get("content-type", "") and not parse_json(request.body):
        return [{"query": request.body.decode(errors="replace")}]
    parsed = parse_json(request.body)
    if parsed is None:
        return [dict(parse_qsl(request.body.decode(errors="replace")))]
    operations = parsed if isinstance(parsed, list) else [parsed]
    return [each if isinstance(each, dict) else {} for each in operations]


def _is_query(text: object) -> bool:
    code = _STRINGS_AND_COMMENTS.sub("", text).strip() if isinstance(text, str) else ""
    is_graphql = code.startswith(("{", "query", "fragment")) and code.endswith("}")
    return is_graphql and not _MUTATION.search(code)


def _is_mutation(text: object) -> bool:
    code = _STRINGS_AND_COMMENTS.sub("", text).strip() if isinstance(text, str) else ""
    return code.endswith("}") and _MUTATION.search(code) is not None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
