"""What a render reports of its traffic: the record of its inputs, and some whole answers."""

import gzip
import time
from collections.abc import Callable, Iterator, Sequence

from yarl import URL

from prerender_core.markup import parse_html, read_offers
from protos.inputs_pb2 import Input
from protos.render_pb2 import Header, Observations, ObservedRequest, Snapshot
from renderer.calls import Call, Importance
from renderer.egress.headers import is_script_or_style
from renderer.egress.relay import RelayedRequest
from renderer.inputs.recording import DataExchange, RecordedInput, Recording, record_inputs
from renderer.inputs.repeating import only_reads
from renderer.traffic import Traffic, is_prefetch

MAX_ASSETS = 100
# The limits on whole answers, which release 0.1.0's control plane expects.
MAX_REQUESTS = 24
MAX_RESPONSE_BYTES = 512 << 10
MAX_TOTAL_BYTES = 2 << 20

_SET_BY_BROWSER = ("cookie", "user-agent", "referer", "origin", "sec-ch-ua-mobile")
_MEDIA = ("image/", "font/", "audio/", "video/")


def observe(
    url: str, traffic: Traffic, importance: Callable[[URL], Importance], snapshot: Snapshot
) -> tuple[Observations, Recording]:
    """Describe a visit that has ended. The snapshot is empty if the visit made no page."""
    exchanges = list(_data_exchanges(url, traffic, importance))
    scripts = _own_scripts(traffic, importance)
    recording = record_inputs(url, exchanges, scripts, gzip.decompress(snapshot.gzip), time.time())
    needed = [call for call in traffic.calls if call.importance is not Importance.INCIDENTAL]
    found = observations_of(recording)
    found.scripts.extend(_urls(needed, "script"))
    found.stylesheets.extend(_urls(needed, "stylesheet"))
    return found, recording


def observations_of(recording: Recording) -> Observations:
    found = Observations(record=recording.record)
    document = next(each for each in reversed(recording.inputs) if each.described.is_document)
    if any(name.startswith("json-ld") for name in document.answer.fields):
        found.document_offers.extend(read_offers(parse_html(document.answer.body)))
    room = MAX_TOTAL_BYTES
    for each in (document, *(each for each in recording.inputs if not each.described.is_document)):
        size, described = each.exchange.size, each.described
        if described.is_foreign:
            continue
        is_read = only_reads(each.request) and described.repeat != Input.REPEAT_NEVER
        if is_read and size <= min(room, MAX_RESPONSE_BYTES) and len(found.requests) < MAX_REQUESTS:
            found.requests.append(_whole(each))
            room -= size
        elif described.obstacle != "write":
            found.incomplete = True
    return found


def _data_exchanges(
    url: str, traffic: Traffic, importance: Callable[[URL], Importance]
) -> Iterator[DataExchange]:
    """Yield what the page could read. The gateway also sees the requests of workers and frames."""
    calls = {call.exchange: call for call in traffic.calls if call.exchange}
    origin = str(URL(url, encoded=True).origin())
    answered = {(e.method, e.url.path) for e in traffic.exchanges if e.is_complete}
    for exchange in traffic.exchanges:
        call = calls.get(exchange)
        if exchange in traffic.documents:
            yield DataExchange(exchange, Importance.OWN, is_document=True)
            continue
        if exchange.method == "OPTIONS" or is_prefetch(exchange.request_headers):
            continue
        # A request that the page gave up or made again, as it does when it polls.
        is_superseded = (
            not exchange.is_complete and (exchange.method, exchange.url.path) in answered
        )
        if call and is_superseded and (call.is_polling or call.ended):
            continue
        weight = importance(exchange.url)
        if call:
            is_data = call.kind == "data" or (call.kind == "script" and exchange.is_data)
            is_data |= call.kind == "frame" and weight is Importance.OWN
        else:
            is_ours = weight is Importance.OWN or exchange.request_headers.get("Origin") == origin
            is_data = is_ours and not _is_asset(exchange)
        if is_data:
            yield DataExchange(exchange, weight)


def _is_asset(exchange: RelayedRequest) -> bool:
    kind = exchange.content_type
    is_code = is_script_or_style(kind) or exchange.url.path.endswith((".js", ".mjs", ".css"))
    return exchange.status == 304 or kind.startswith(_MEDIA) or (is_code and not exchange.is_data)


def _own_scripts(traffic: Traffic, importance: Callable[[URL], Importance]) -> dict[str, int]:
    urls = {call.url for call in traffic.calls if call.kind == "script"}
    urls |= {str(each.url) for each in traffic.exchanges if not is_prefetch(each.request_headers)}
    urls -= {str(exchange.url) for exchange in traffic.exchanges if exchange.is_data}
    return {
        url: checksum
        for url in urls
        if (checksum := traffic.scripts.checksum(url)) is not None
        and importance(URL(url, encoded=True)) is Importance.OWN
    }


def _urls(calls: Sequence[Call], kind: str) -> list[str]:
    return sorted({call.url for call in calls if call.kind == kind})[:MAX_ASSETS]


def _whole(recorded: RecordedInput) -> ObservedRequest:
    request, answer = recorded.request, recorded.answer
    return ObservedRequest(
        method=request.method,
        url=request.url,
        headers=[
            Header(name=name, value=value)
            for name, value in request.headers.items()
            if name not in _SET_BY_BROWSER
        ],
        body=request.body,
        is_document=answer.is_document,
        status=answer.status,
        content_type=answer.header("content-type"),
        etag=recorded.described.answer.etag,
        last_modified=answer.header("last-modified"),
        response=answer.body,
    )
