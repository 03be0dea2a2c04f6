"""The watches that a render leaves: under a rule, or when release 0.1.0 was the renderer."""

import re
import zlib
from collections.abc import Sequence
from hashlib import blake2b

from control.probe import claims
from control.probe.fetcher import ProbeError, ProbeReply
from control.probe.rules import RuleMatch
from control.probe.watches.answers import moved_between, read_by_rule, read_learned
from prerender_core.inputs.requests import PageRequest
from prerender_core.settings.probe import ProbeSettings
from protos.baseline_pb2 import Answer, Baseline, Watch
from protos.render_pb2 import DeviceResult, ObservedRequest

# Once could be a price that moved and moved back. Twice, the origin answers a check differently.
DISPUTES_TO_ACCEPT = 2

_NOT_REPEATED = re.compile(
    r"host|connection|content-length|accept-encoding|proxy-.*|x-prerender", re.IGNORECASE
)


def request_of(watch: Watch) -> PageRequest:
    headers = {header.name.lower(): header.value for header in watch.headers[:]}
    body = watch.body and zlib.decompress(watch.body)
    return PageRequest(watch.method, watch.url, headers, body)


def watch_requests(new: Baseline, devices: Sequence[DeviceResult], settings: ProbeSettings) -> None:
    """Add a watch for each data request that a render reported, or else for its document."""
    observed = _distinct_requests(devices)
    has_data = any(not request.is_document for request in observed.values())
    prices = claims.prices_shown(devices[0].snapshot.facts.offers)
    for number, request in observed.items():
        if request.is_document and has_data:
            continue
        try:
            seen = read_learned(_reply(request), settings, is_document=request.is_document)
        except ProbeError:
            continue
        price_fields = claims.find_price_fields(seen.fields, prices)
        watch = new.watches.add(
            id=number,
            method=request.method,
            url=request.url,
            headers=[h for h in request.headers if not _NOT_REPEATED.fullmatch(h.name)],
            body=request.body and zlib.compress(request.body),
            is_document=request.is_document,
            price_fields=price_fields,
        )
        seen.store_in(watch.answer, price_fields)


def watch_rule(
    new: Baseline, old: Baseline | None, match: RuleMatch, devices: Sequence[DeviceResult]
) -> None:
    """Add a rule's watch. If the page made the rule's very request, its answer is the baseline."""
    new.rule, new.recipe = match.rule.name, match.recipe
    kept = old.watches[0] if old and old.recipe == match.recipe and old.watches else None
    answer = _answer_to_the_page(match, _distinct_requests(devices))
    disputes = kept.disputes if kept else 0
    if answer and kept and kept.HasField("rendered") and disputes < DISPUTES_TO_ACCEPT:
        disputes = disputes + 1 if moved_between(kept.answer, answer) else 0
    if answer and disputes < DISPUTES_TO_ACCEPT:
        new.watches.add(answer=answer, disputes=disputes)
    elif kept:
        new.watches.add(answer=kept.answer, disputes=disputes)


def _request_id(method: str, url: str, body: bytes) -> int:
    digest = blake2b(f"{method} {url} ".encode() + body, digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _distinct_requests(devices: Sequence[DeviceResult]) -> dict[int, ObservedRequest]:
    observed: dict[int, ObservedRequest] = {}
    for device in devices:
        for request in device.observations.requests:
            observed.setdefault(_request_id(request.method, request.url, request.body), request)
    return observed


def _answer_to_the_page(match: RuleMatch, observed: dict[int, ObservedRequest]) -> Answer | None:
    method, url, headers, body = match.request
    if (made := observed.get(_request_id(method, url, body))) is None:
        return None
    if not headers.items() <= {(header.name.lower(), header.value) for header in made.headers}:
        return None
    try:
        seen = read_by_rule(_reply(made), match.rule)
    except ProbeError:
        return None
    seen.store_in(answer := Answer())
    return answer if seen.fields else None


def _reply(made: ObservedRequest) -> ProbeReply:
    names = ("content-type", "etag", "last-modified")
    values = (made.content_type, made.etag, made.last_modified)
    return ProbeReply(made.status, made.response, tuple(zip(names, values, strict=True)))
