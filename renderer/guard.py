"""Which of a page's requests failed, and which of those it may have needed."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from renderer.calls import Call, Importance
from renderer.inputs.repeating import is_unknown_query

# Every render is a stranger's visit, so these may well answer 401 or 403.
_ASKS_WHO = re.compile(
    r"/(me|whoami|(current[-_]?)?user([-_]?info)?|session|o?auth(2|enticate|orize)?|login|account"
    r"|profile|customer|(refresh[-_]?)?token|refresh|cart|basket|wishlist)s?(?![\w-])",
    re.IGNORECASE,
)
_ABORTED = "net::ERR_ABORTED"
_HTML = re.compile(rb"\s*<(!doctype|html)", re.IGNORECASE)
# How GraphQL servers say 404, in an error's `extensions`. Magento's is the last.
_NOT_FOUND = re.compile(r"404|(\w+_)?not[-_ ]?found(error)?|graphql-no-such-entity", re.IGNORECASE)


class Fault(NamedTuple):
    call: Call
    cause: str
    status: int = 0

    @property
    def is_lasting(self) -> bool:
        """Whether the server said that there is no such thing, which a retry will not change."""
        return self.status in (404, 405, 410)

    @property
    def request(self) -> str:
        """The method and the URL, without a query that may hold a timestamp or a secret."""
        return f"{self.call.method} {self.call.url.partition('?')[0][:300]}"

    def __str__(self) -> str:
        return f"{self.call.method} {self.call.url[:300]}: {self.cause}"


def faults(calls: Sequence[Call]) -> list[Fault]:
    """The requests that failed, and that did not succeed on another try."""
    finished = (call for call in calls if call.ended or call.status >= 400)
    outcomes = [(call, _fault_of(call)) for call in finished if not _is_resent(call, calls)]
    succeeded = {call.identity for call, fault in outcomes if fault is None}
    last = {call.identity: fault for call, fault in outcomes if fault}
    return [fault for identity, fault in last.items() if identity not in succeeded]


def blocking_faults(
    found: Sequence[Fault], *, withdrawn: bool, looks_broken: bool
) -> Iterator[Fault]:
    """Yield the failed requests that the page may have needed.

    Its own requests always count. Any other counts only if the page `looks_broken`, or is
    `withdrawn`, which means that it declares 404, noindex or a redirect.
    """
    for fault in found:
        call = fault.call
        if call.importance is Importance.INCIDENTAL or call.kind == "stylesheet":
            continue
        if call.kind == "data" and fault.status in (404, 410) and withdrawn:
            continue
        if fault.status in (401, 403) and _ASKS_WHO.search(call.url.partition("?")[0]):
            continue
        is_doubtful = call.importance is Importance.FOREIGN or fault.cause == _ABORTED
        if not is_doubtful or withdrawn or looks_broken:
            yield fault


def _is_resent(call: Call, calls: Sequence[Call]) -> bool:
    """Return whether a persisted query was unknown to the server, and the page then asked again."""
    if not (call.exchange and is_unknown_query(call.exchange.body)):
        return False
    path = call.url.partition("?")[0]
    return any(c.url.partition("?")[0] == path for c in calls[calls.index(call) + 1 :])


def _fault_of(call: Call) -> Fault | None:
    exchange = call.exchange
    if exchange and exchange.error and call.error != _ABORTED:
        return Fault(call, exchange.error)
    # The gateway's status, because the browser hides one that fails a CORS check.
    status = (exchange and exchange.status) or call.status
    if status >= 400:
        return Fault(call, f"status {status}", status)
    # After a deploy, many servers answer for a script that has gone with the app's shell.
    if call.kind == "script" and exchange and _HTML.match(exchange.body):
        return Fault(call, "HTML in place of a script")
    if call.error and not (call.error == _ABORTED and status):
        return Fault(call, call.error)
    if exchange and exchange.is_whole and (errors := graphql_errors(bytes(exchange.body))):
        first = errors[0].get("message", errors[0]) if isinstance(errors[0], dict) else errors[0]
        status = 404 if all(map(_says_not_found, errors)) else 0
        return Fault(call, f"GraphQL error: {str(first)[:200]}", status)
    return None


def _says_not_found(error: object) -> bool:
    extensions = error.get("extensions") if isinstance(error, dict) else None
    return isinstance(extensions, dict) and any(
        _NOT_FOUND.fullmatch(str(extensions.get(name)))
        for name in ("code", "status", "classification", "errorType", "category")
    )


def graphql_errors(body: bytes) -> list[object]:
    """The `errors` of an answer that has no data."""
    if b'"errors"' not in body:
        return []
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError:
        return []
    for answer in parsed if isinstance(parsed, list) else [parsed]:
        if not isinstance(answer, dict) or answer.keys() - {"data", "errors", "extensions"}:
            continue
        data, errors = answer.get("data"), answer.get("errors")
        has_data = any(v is not None for v in data.values()) if isinstance(data, dict) else data
        if isinstance(errors, list) and errors and not has_data:
            return errors
    return []


def faults_worth_reporting(found: Sequence[Fault]) -> Iterator[Fault]:
    """Leave out what fails on a sound page too: a tracker, a sign-in check, a cancelled request."""
    for fault in found:
        asks_who = fault.status in (401, 403) and _ASKS_WHO.search(fault.call.url.partition("?")[0])
        if not (
            fault.call.importance is Importance.INCIDENTAL or asks_who or fault.cause == _ABORTED
        ):
            yield fault
