"""Answers a page's requests from a recording, and notes what the page asked for."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from multidict import CIMultiDict
from yarl import URL

from prerender_core.inputs.answers import COOKIE
from prerender_core.inputs.data import Visitor, parse_json, walk_json
from prerender_core.inputs.requests import PageRequest
from protos.inputs_pb2 import Input
from renderer.calls import Importance
from renderer.egress.relay import RelayedRequest
from renderer.inputs.recording import Recording, is_stream, request_in
from renderer.inputs.repeating import operation_name
from renderer.traffic import is_prefetch

type RequestPart = tuple[str, str, str]
"""A request's endpoint, the name of one of its parameters or headers, and that part's value."""

_EPOCH = re.compile(r"(?<!\d)\d{10}(?:\d{3})?(?!\d)")
_DIGITS = re.compile(r"[^/]*\d[^/]*")


def altered_exchanges(
    recording: Recording, visitor_for: Callable[[str], Visitor | None]
) -> dict[RelayedRequest, RelayedRequest]:
    """Rewrite each input with the visitor for its kind. Return those that came out different."""
    altered = {}
    for each in recording.inputs:
        if is_stream(each.exchange) or not (visit := visitor_for(each.described.kind)):
            continue
        is_altered = False

        def noting(name: str, value: Any, place: int, visit: Visitor = visit) -> Any:
            nonlocal is_altered
            new = visit(name, value, place)
            is_altered |= new != value
            return new

        body = each.answer.rewritten_body(noting)
        body = body if is_altered else each.answer.body
        headers = CIMultiDict(each.answer.rewritten_headers(noting))
        if is_altered:
            altered[each.exchange] = replace(each.exchange, headers=headers, body=bytearray(body))
    return altered


class Replay:
    """Stands in for the network during one page load. Only scripts and stylesheets get past it."""

    def __init__(
        self,
        recording: Recording,
        altered: Mapping[RelayedRequest, RelayedRequest],
        assets: Collection[str],
        importance: Callable[[URL], Importance],
    ) -> None:
        self.asked: set[RequestPart] = set()
        """The parts of the page's requests for data. An altered field may show up here instead."""
        self._recording = recording
        self._assets = assets
        self._importance = importance
        self._uses: Counter[RelayedRequest] = Counter()
        self._recorded = [
            (each.exchange, request_in(each.exchange)) for each in recording.exchanges
        ]
        # A request that was made several times is one input, so every answer to it is altered.
        by_request = {_identity(request_in(old)): (old, new) for old, new in altered.items()}
        self._altered = dict(altered)
        for exchange, request in self._recorded:
            old, new = by_request.get(_identity(request), (exchange, exchange))
            if old.status == exchange.status:
                self._altered.setdefault(exchange, new)

    def __call__(self, exchange: RelayedRequest) -> RelayedRequest | None:
        request = request_in(exchange)
        if exchange.method == "OPTIONS":
            return _permission(exchange)
        recorded = None if is_prefetch(exchange.request_headers) else self._match(request)
        if recorded is None:
            if self._is_asset(exchange):
                return None
            is_own = self._importance(exchange.url) is Importance.OWN
            if is_own and not is_prefetch(exchange.request_headers):
                self.asked.add((_endpoint(request), "(new)", ""))
            return replace(exchange, status=404)
        self._uses[recorded] += 1
        if recorded in _repeated(self._recording):
            self.asked.update(_parts(request, self._recording))
        if is_stream(recorded):
            return replace(exchange, status=204, headers=recorded.headers)
        return self._altered.get(recorded, recorded)

    def _match(self, request: PageRequest) -> RelayedRequest | None:
        """Find the same request, or else one to the same endpoint, such as one with a new nonce."""
        identity, endpoint = _identity(request), _endpoint(request)
        same = [pair for pair in self._recorded if _identity(pair[1]) == identity]
        if not same and request.url not in self._assets:
            same = [pair for pair in self._recorded if _endpoint(pair[1]) == endpoint]

        def distance(pair: tuple[RelayedRequest, PageRequest]) -> tuple[int, int]:
            exchange, made = pair
            differences = len(set(_parts(made, self._recording)) ^ parts)
            return self._uses[exchange], differences

        parts = set(_parts(request, self._recording)) if len(same) > 1 else set()
        return min(same, key=distance)[0] if same else None

    def _is_asset(self, exchange: RelayedRequest) -> bool:
        is_named_so = exchange.url.path.endswith((".js", ".mjs", ".css"))
        is_static = is_named_so and not (exchange.url.raw_query_string or exchange.is_data)
        return exchange.method == "GET" and (str(exchange.url) in self._assets or is_static)


def recorded_parts(recording: Recording) -> set[RequestPart]:
    requests = (request_in(each.exchange) for each in recording.exchanges)
    return {part for request in requests for part in _parts(request, recording)}


def _repeated(recording: Recording) -> set[RelayedRequest]:
    """Return the requests that a check may repeat. What a page sends to a beacon does not count."""
    return {
        each.exchange
        for each in recording.inputs
        if each.described.repeat == Input.REPEAT_ALWAYS
        or each.described.is_quoted
        or (each.described.repeat == Input.REPEAT_IF_DISPLAYED and not each.described.is_foreign)
    }


def _identity(request: PageRequest) -> tuple[str, str, bytes]:
    return request.method, request.url, request.body


def _endpoint(request: PageRequest) -> str:
    _, _, host, path = (request.url.partition("?")[0] + "/").split("/", 3)
    return f"{request.method} {host}/{_DIGITS.sub('*', path)} {operation_name(request)}"


def _parts(request: PageRequest, recording: Recording) -> Iterator[RequestPart]:
    path, _, query = request.url.partition("?")
    parts = [("path", path), *parse_qsl(query)]
    parts += (item for item in request.headers.items() if item[0] != "cookie")
    # A check takes the cookies that answers set from those answers, so only a script's count here.
    for cookie in request.headers.get("cookie", "").split("; "):
        name = COOKIE + cookie.partition("=")[0]
        if not any(name in each.answer.header_fields for each in recording.inputs):
            parts.append((name, cookie))

    def note(name: str, value: Any, _: int) -> Any:
        parts.append((name, str(value)))
        return value

    walk_json(parse_json(request.body) or request.body.decode("latin-1"), "body", note)
    endpoint = _endpoint(request)
    return ((endpoint, name, _EPOCH.sub("", value)) for name, value in parts)


def _permission(preflight: RelayedRequest) -> RelayedRequest:
    asked = preflight.request_headers
    headers = {
        "Access-Control-Allow-Origin": asked.get("Origin", "*"),
        "Access-Control-Allow-Methods": asked.get("Access-Control-Request-Method", ""),
        "Access-Control-Allow-Headers": asked.get("Access-Control-Request-Headers", ""),
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Max-Age": "0",
    }
    return replace(preflight, status=204, headers=CIMultiDict(headers))
