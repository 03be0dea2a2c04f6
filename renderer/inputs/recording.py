"""Picks a render's inputs from its traffic, and describes each so that a check can repeat it."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prerender_core.inputs.answers import COOKIE, ParsedAnswer, field_number
from prerender_core.inputs.prices import checksum_of_prices
from prerender_core.inputs.requests import PageRequest, request_id
from protos.inputs_pb2 import Input, InputRecord, Script
from renderer.calls import Importance
from renderer.egress.relay import RelayedRequest
from renderer.egress.scripts import subject_words
from renderer.inputs.carrying import Token, carried_by, is_expiry, outside_cookies, tokens_in
from renderer.inputs.content import SnapshotContent
from renderer.inputs.repeating import (
    is_signed,
    is_unknown_query,
    issues_tokens,
    looks_like_a_write,
    only_reads,
)
from renderer.inputs.templates import data_fields, kind_of, section_of, template_of, traits_of
from renderer.patching.keeping import keep_values

MAX_INPUTS = 100
MAX_SCRIPTS = 200
MAX_REQUEST_BYTES = 256 << 10
MAX_QUOTED_PRICES = 50

_NOT_REPEATED = re.compile(
    r"if-(?:none-match|modified-since)|priority|cache-control|pragma|upgrade-insecure-requests"
    r"|sec-(?!ch-ua-mobile).*"
)


class DataExchange(NamedTuple):
    """A request whose answer the page could read: the document, data or a stream."""

    exchange: RelayedRequest
    importance: Importance
    is_document: bool = False


@dataclass(eq=False)
class RecordedInput:
    exchange: RelayedRequest
    importance: Importance
    request: PageRequest
    answer: ParsedAnswer
    described: Input
    quoted: set[str] = field(default_factory=set)
    """The names of the fields whose values stand in the snapshot."""


@dataclass(eq=False)
class Recording:
    """One render's inputs with their whole answers, from which the page can be rendered again."""

    url: str
    content: SnapshotContent
    inputs: list[RecordedInput]
    exchanges: Sequence[DataExchange]
    """The inputs, and also the requests that were superseded or told the page nothing."""
    record: InputRecord

    @property
    def size(self) -> int:
        return sum(len(each.exchange.body) for each in self.exchanges)


def record_inputs(
    url: str,
    exchanges: Sequence[DataExchange],
    scripts: Mapping[str, int],
    snapshot: bytes,
    now: float,
) -> Recording:
    """Describe a render. `scripts` has the checksum of each of the site's own scripts, by URL."""
    content = SnapshotContent(snapshot)
    distinct = _distinct(exchanges)
    describer = _Describer(url, content, now)
    described = [describer.describe(*each) for each in distinct[:MAX_INPUTS]]
    inputs = [each for each in described if _tells_something(each)]
    document = next(each for each in reversed(inputs) if each.described.is_document)
    # Requests that the page does not wait for are there or not by chance.
    own = [each for each in inputs if each.importance is Importance.OWN]
    section = section_of(url, (each.request.url for each in own if not each.described.is_document))
    kinds = (each.described.kind for each in own if each.described.obstacle != "stream")
    keep_values([(each.described, each.answer) for each in inputs], content.prices)
    record = InputRecord(
        inputs=[each.described for each in inputs],
        scripts=[Script(url=u, checksum=c) for u, c in sorted(scripts.items())[:MAX_SCRIPTS]],
        template=template_of(section, document.answer, scripts.values(), kinds),
        traits=traits_of(content, ((i.described.kind, i.answer, i.quoted) for i in inputs)),
        field_names={
            field_number(each.described.kind, name): name
            for each in inputs
            for name in (*each.answer.checksums, *each.answer.header_fields)
        },
        content=content.checksum,
        prices=checksum_of_prices(content.prices),
        truncated=len(distinct) > MAX_INPUTS or len(scripts) > MAX_SCRIPTS,
    )
    return Recording(url, content, inputs, exchanges, record)


def request_in(exchange: RelayedRequest) -> PageRequest:
    headers = {
        name.lower(): value
        for name, value in exchange.request_headers.items()
        if value.isascii() and not _NOT_REPEATED.fullmatch(name.lower())
    }
    return PageRequest(exchange.method, str(exchange.url), headers, exchange.request_body)


def is_stream(exchange: RelayedRequest) -> bool:
    """Return whether the answer comes in pieces over time, or had not ended at the capture."""
    is_cut_short = not (exchange.is_complete or exchange.error)
    return exchange.is_websocket or exchange.content_type == "text/event-stream" or is_cut_short


def _distinct(exchanges: Sequence[DataExchange]) -> list[DataExchange]:
    """Keep the last answer to each request, which is the one that the page shows."""
    last: dict[tuple[int, int], DataExchange] = {}
    for each in exchanges:
        exchange = each.exchange
        # A document that redirects to itself does so to set a cookie, so both answers matter.
        key = request_id(request_in(exchange), ()), exchange.status * each.is_document
        if is_unknown_query(exchange.body) or (key in last and is_stream(exchange)):
            continue
        if key in last and not each.is_document:
            del last[key]
        last[key] = each
    return list(last.values())


def _tells_something(recorded: RecordedInput) -> bool:
    """Return False for a beacon or the like, whose answer is empty, late or an error."""
    described, exchange = recorded.described, recorded.exchange
    if recorded.importance is Importance.INCIDENTAL and is_stream(exchange):
        return False
    if described.repeat == Input.REPEAT_ALWAYS or described.obstacle in ("stream", "signed"):
        return True
    is_answered = 200 <= exchange.status < 300 and (exchange.size or recorded.quoted)
    return bool(is_answered) or exchange.status in (404, 410)


class _Describer:
    """Describes a page's inputs in order, since each may carry values from those before it."""

    def __init__(self, url: str, content: SnapshotContent, now: float) -> None:
        self._url = url
        self._content = content
        self._now = now
        self._subject = subject_words(url)
        self._parameters = self._subject | set(url.partition("?")[0].split("/")[4:])
        self._tokens: list[Token] = []
        self._sources: dict[int, RecordedInput] = {}

    def describe(
        self, exchange: RelayedRequest, importance: Importance, is_document: bool
    ) -> RecordedInput:
        request = request_in(exchange)
        status = 0 if exchange.error else 200 if exchange.is_websocket else exchange.status
        body = bytes(exchange.body)
        answer = ParsedAnswer(status, exchange.headers.items(), body, is_document=is_document)
        carried = carried_by(request, self._tokens, self._now)
        kind = "document" if is_document else kind_of(request, self._parameters)
        described = Input(
            id=request_id(request, carried),
            kind=kind,
            is_document=is_document,
            method=request.method,
            url=request.url,
            is_foreign=importance is not Importance.OWN,
            answer=answer.summary(kind),
            varies_by_device=bool(re.search("user-agent|ua-mobile", answer.header("vary"), re.I)),
        )
        recorded = RecordedInput(exchange, importance, request, answer, described)
        described.carried.extend(carried)
        self._decide_repeat(recorded)
        if described.repeat == Input.REPEAT_NEVER:
            del described.carried[:]
        else:
            described.headers.update(request.headers)
            described.body = request.body and zlib.compress(request.body)
        self._find_quotes(recorded)
        self._note_sources(recorded)
        self._offer_values(recorded)
        return recorded

    def _decide_repeat(self, recorded: RecordedInput) -> None:
        exchange, request, described = recorded.exchange, recorded.request, recorded.described
        is_telemetry = recorded.importance is Importance.INCIDENTAL
        is_read = only_reads(request)
        if described.is_document:
            obstacle = "" if exchange.size == len(exchange.body) else "too_large"
        elif is_stream(exchange):
            obstacle = "stream"
        elif not (is_read or issues_tokens(request, self._subject)) and (
            is_telemetry or looks_like_a_write(request, exchange.status, self._subject)
        ):
            obstacle = "write"
        elif exchange.size > len(exchange.body) or len(request.body) > MAX_REQUEST_BYTES:
            obstacle = "too_large"
        elif is_signed(request, [each.value for each in described.carried]):
            obstacle = "signed"
        else:
            obstacle = ""
        if obstacle:
            described.repeat, described.obstacle = Input.REPEAT_NEVER, obstacle
        elif is_telemetry or not is_read:
            described.repeat = Input.REPEAT_IF_DISPLAYED

    def _find_quotes(self, recorded: RecordedInput) -> None:
        answer, described = recorded.answer, recorded.described
        sent = outside_cookies(recorded.request)
        prices: dict[str, None] = {}
        lists = []
        for name, values in (answer.fields | answer.header_fields).items():
            if quoted_prices := self._content.quoted_prices(name, values):
                described.price_fields.append(field_number(described.kind, name))
                prices |= dict.fromkeys(quoted_prices)
                lists += [name] if len(values) > 1 else []
            if quoted_prices or self._content.quotes(values):
                recorded.quoted.add(name)
                # An answer that only echoes its request has told the page nothing.
                described.is_quoted |= any(str(value) not in sent for value in values)
        described.quoted_prices.extend(list(prices)[:MAX_QUOTED_PRICES])
        if len(prices) <= MAX_QUOTED_PRICES and not described.is_document:
            for name in lists:
                number = field_number(described.kind, name)
                described.price_holders[number] = answer.checksum_of_holders(name, prices)

    def _note_sources(self, recorded: RecordedInput) -> None:
        """Mark the inputs that this one takes tokens from, and the fields that hold them."""
        sent = outside_cookies(recorded.request)
        for carried in recorded.described.carried:
            if source := self._sources.get(carried.source):
                source.described.repeat = Input.REPEAT_ALWAYS
                if carried.value in sent or not carried.field.startswith(COOKIE):
                    expiries = filter(is_expiry, source.answer.fields)
                    is_issuer = issues_tokens(source.request, self._subject)
                    _add_token_fields(source, [carried.field, *(expiries if is_issuer else ())])

    def _offer_values(self, recorded: RecordedInput) -> None:
        answer, described = recorded.answer, recorded.described
        _add_token_fields(recorded, sorted(answer.unreadable_cookies))
        self._parameters.update(
            value
            for name, values in data_fields(answer).items()
            if not answer.is_document or name.endswith(("slug", "handle", "id"))
            for value in values
            if type(value) is str and ("-" in value or name.endswith(("slug", "handle", "id")))
        )
        if described.repeat == Input.REPEAT_NEVER or recorded.importance is Importance.INCIDENTAL:
            return
        # Any POST may set a cookie in passing, which is no reason to repeat it.
        is_issuer = issues_tokens(recorded.request, self._subject)
        gives_cookies = described.repeat == Input.REPEAT_ALWAYS or is_issuer
        self._sources[described.id] = recorded
        self._tokens += (
            token
            for token in tokens_in(described.id, answer, self._url)
            if gives_cookies or not token.field.startswith(COOKIE)
        )


def _add_token_fields(recorded: RecordedInput, names: Sequence[str]) -> None:
    described = recorded.described
    for name in names:
        number = field_number(described.kind, name)
        is_alone = len(recorded.answer.values_of(name)) == 1
        if is_alone and name not in recorded.quoted and number not in described.token_fields:
            described.token_fields.append(number)
