"""The page's own requests to first-party hosts, which the change probe repeats."""

import re
from collections.abc import Sequence

import orjson

from prerender_core.sites import Sites
from protos.render_pb2 import Header, Observations, ObservedRequest
from renderer.calls import Call, Importance
from renderer.egress.relay import Exchange

MAX_REQUESTS = 24
MAX_ASSETS = 100
MAX_REQUEST_BYTES = 64 << 10
MAX_RESPONSE_BYTES = 512 << 10
MAX_TOTAL_BYTES = 2 << 20

_SET_BY_BROWSER = re.compile(
    r"sec-.*|if-.*|cookie|user-agent|referer|origin|priority|cache-control|pragma"
    r"|upgrade-insecure-requests",
    re.IGNORECASE,
)
_STRINGS_AND_COMMENTS = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\])*"|#.*')
_WRITES = re.compile(r"(?:^|\})[\s,]*(?:mutation|subscription)\b")


def observe(document: Exchange, calls: Sequence[Call], sites: Sites) -> Observations:
    needed = [call for call in calls if call.importance is not Importance.INCIDENTAL]
    # The last answer to each request is the one that the page shows.
    data = {
        call.identity: call.exchange
        for call in needed
        if call.kind == "data"
        and not call.is_polling
        and call.exchange
        and call.exchange.ended
        and sites.first_party(call.exchange.url.host_port_subcomponent or "")
        and is_repeatable(call.exchange.method, call.exchange.request_body)
    }
    found = Observations(scripts=_urls(needed, "script"), stylesheets=_urls(needed, "stylesheet"))
    room = MAX_TOTAL_BYTES
    for exchange in (document, *data.values()):
        if (
            exchange.is_whole
            and exchange.size <= min(room, MAX_RESPONSE_BYTES)
            and len(exchange.request_body) <= MAX_REQUEST_BYTES
            and len(found.requests) < MAX_REQUESTS
        ):
            found.requests.append(_observed(exchange, is_document=exchange is document))
            room -= exchange.size
        else:
            found.incomplete = True
    return found


def is_repeatable(method: str, body: bytes) -> bool:
    """A GET, or POSTed GraphQL whose text shows that it only reads."""
    if method != "POST":
        return method == "GET"
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError:
        return False
    operations = parsed if isinstance(parsed, list) else [parsed]
    return bool(operations) and all(map(_is_query, operations))


def _is_query(operation: object) -> bool:
    text = operation.get("query") if isinstance(operation, dict) else None
    if not isinstance(text, str):
        return False
    code = _STRINGS_AND_COMMENTS.sub("", text).strip()
    is_graphql = code.startswith(("{", "query", "fragment")) and code.endswith("}")
    return is_graphql and not _WRITES.search(code)


def _urls(calls: Sequence[Call], kind: str) -> list[str]:
    return sorted({call.url for call in calls if call.kind == kind})[:MAX_ASSETS]


def _observed(exchange: Exchange, *, is_document: bool) -> ObservedRequest:
    return ObservedRequest(
        method=exchange.method,
        url=str(exchange.url),
        headers=[
            Header(name=name, value=value)
            for name, value in exchange.request_headers.items()
            if value.isascii() and not _SET_BY_BROWSER.fullmatch(name)
        ],
        body=exchange.request_body,
        is_document=is_document,
        status=exchange.status,
        content_type=_ascii_header(exchange, "Content-Type"),
        etag=_ascii_header(exchange, "ETag"),
        last_modified=_ascii_header(exchange, "Last-Modified"),
        response=bytes(exchange.body),
    )


def _ascii_header(exchange: Exchange, name: str) -> str:
    value = exchange.headers.get(name, "")
    return value if value.isascii() else ""
