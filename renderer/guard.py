"""Which failed requests spoil a render."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from renderer.traffic import Call, Standing

# Every render is a stranger's visit, so these may well answer 401 or 403.
_ASKS_WHO = re.compile(
    r"/(me|whoami|(current[-_]?)?user(s|info)?|sessions?|o?auth\w*|login|account|profile|customer"
    r"|token|refresh|cart|basket|wishlist)\b",
    re.IGNORECASE,
)
_ABORTED = "net::ERR_ABORTED"


class Fault(NamedTuple):
    call: Call
    cause: str
    status: int = 0

    def __str__(self) -> str:
        return f"{self.call.method} {self.call.url[:300]}: {self.cause}"


def faults(calls: Sequence[Call]) -> list[Fault]:
    """The requests that failed, and that did not succeed on another try."""
    outcomes = [(call, _fault_of(call)) for call in calls if call.ended or call.status >= 400]
    succeeded = {call.identity for call, fault in outcomes if fault is None}
    last = {call.identity: fault for call, fault in outcomes if fault}
    return [fault for identity, fault in last.items() if identity not in succeeded]


def spoiling(found: Sequence[Fault], *, withdrawn: bool, troubled: bool) -> Iterator[Fault]:
    """`withdrawn`: the page declares 404, noindex or a redirect. `troubled`: it looks unwell.

    A page's own requests always count. Those that it may do without count only if it shows harm.
    """
    for fault in found:
        call = fault.call
        if call.standing is Standing.INCIDENTAL or call.kind == "stylesheet":
            continue
        if call.kind == "data" and fault.status in (404, 410) and withdrawn:
            continue
        if fault.status in (401, 403) and _ASKS_WHO.search(call.url.partition("?")[0]):
            continue
        is_doubtful = call.standing is Standing.FOREIGN or fault.cause == _ABORTED
        if not is_doubtful or withdrawn or troubled:
            yield fault


def _fault_of(call: Call) -> Fault | None:
    exchange = call.exchange
    if exchange and exchange.error and call.error != _ABORTED:
        return Fault(call, exchange.error)
    # The gateway's status, because the browser hides one that fails a CORS check.
    status = (exchange and exchange.status) or call.status
    if status >= 400:
        return Fault(call, f"status {status}", status)
    if call.error and not (call.error == _ABORTED and status):
        return Fault(call, call.error)
    if exchange and exchange.is_whole and (message := graphql_error(bytes(exchange.body))):
        return Fault(call, f"GraphQL error: {message}")
    return None


def graphql_error(body: bytes) -> str | None:
    """The first message of an answer that has GraphQL `errors` and no data."""
    if b'"errors"' not in body:
        return None
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    for answer in parsed if isinstance(parsed, list) else [parsed]:
        if not isinstance(answer, dict) or answer.keys() - {"data", "errors", "extensions"}:
            continue
        data, errors = answer.get("data"), answer.get("errors")
        has_data = any(v is not None for v in data.values()) if isinstance(data, dict) else data
        if isinstance(errors, list) and errors and not has_data:
            first = errors[0]
            return str(first.get("message", first) if isinstance(first, dict) else first)[:200]
    return None
