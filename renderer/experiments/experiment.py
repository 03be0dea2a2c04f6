"""One page's experiment: which of its fields are tried, and what is concluded from the trials."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from prerender_core.inputs.answers import COOKIE, HEADER, field_number
from prerender_core.inputs.data import INLINE_CODE, KEYS, LENGTH, WHOLE, Visitor
from prerender_core.inputs.prices import checksum_of_prices, is_price_name
from protos.inputs_pb2 import Experiment, Findings, Input
from protos.render_pb2 import Snapshot
from renderer.egress.relay import RelayedRequest
from renderer.experiments.alterations import Alteration, altering
from renderer.experiments.replay import RequestPart, altered_exchanges, recorded_parts
from renderer.experiments.search import Search
from renderer.inputs.content import SnapshotContent, digits_of, significant_digits
from renderer.inputs.recording import RecordedInput, Recording

# Page loads that an experiment may spend on splitting groups of fields.
SPARE_TRIALS = 20
# Fields that another page of the template has cleared get only these, and on a further device
# that shows the same content only the first two.
BRIEF = (Alteration.HUGE, Alteration.ONE, Alteration.ZERO)

_USUALLY_NOISE = frozenset(
    """
    at cache clicks debug duration elapsed etag extensions generated hits latency ms nonce now
    rand random request seq served server session stamp tick time timestamp timing token took trace
    tracing ts uptime view viewed viewers views visit visitors visits comments
    """.split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STOCK = re.compile(r"(?:stock|inventory|quantity)\w*$", re.IGNORECASE)
_KEYWORD = re.compile(r"[A-Za-z_ /:.-]*")
_ACKNOWLEDGEMENTS = ("ok", "success", "accepted", "received", "done", "recorded")
_LAST_WORD = re.compile(r"([\w$]+)\W*$")


class Loaded(NamedTuple):
    """What came of one page load against recorded answers."""

    content: SnapshotContent | None
    """None if no snapshot came of it."""
    asked: set[RequestPart]
    snapshot: Snapshot | None = None


type Load = Callable[[Recording, dict[RelayedRequest, RelayedRequest]], Awaitable[Loaded]]
"""Renders a recording again, with some of its exchanges replaced."""


class UnsteadyPageError(Exception):
    """The recorded answers do not give the recorded snapshot, so a trial would show nothing."""


async def run_experiment(
    recordings: Sequence[Recording], asked: Experiment, code: str, load: Load
) -> Findings:
    """Try the fields of one page, on each device that rendered it. `code` is its scripts' text."""
    inline = (str(v) for each in recordings[0].inputs for v in each.answer.values_of(INLINE_CODE))
    words = set(re.findall(r"[\w$]+", " ".join((code, *inline))))
    findings = Findings(traits={t for recording in recordings for t in recording.record.traits})
    suspects = {*asked.suspects, *asked.hidden, *_differing_between(recordings)}
    shown, cleared, moved = set(asked.shown), set[int](), set[int]()
    evident: set[int] = set()
    for recording in recordings:
        trials = Trials(recording, load)
        search = Search(trials.holds, SPARE_TRIALS)
        groups, ruled_out = _candidates(recording, shown, suspects, words)
        tried = {number for group in groups for number in group}
        alterations = BRIEF if tried.issubset(asked.hidden) else tuple(Alteration)
        if tried <= cleared and recording.record.content == recordings[0].record.content:
            alterations = BRIEF[:2]
        try:
            if any(each.described.obstacle == "stream" for each in recording.inputs):
                await trials.require_steady()
            passed = await search.clear(groups, alterations)
        except UnsteadyPageError:
            findings.failure = "unsteady"
            return findings
        finally:
            findings.loads += trials.loads
        cleared |= passed
        moved |= search.moved
        evident |= ruled_out | search.moved
        shown |= {field.number for field in _fields(recording) if field.is_set} - passed
    cleared -= shown
    for recording in recordings:
        evident |= {f.number for f in _fields(recording) if f.is_set and not _can_excuse(f, words)}
        for each in filter(_is_optional, recording.inputs):
            kind = each.described.kind
            findings.uses[kind] = max(findings.uses[kind], _use(each, cleared, moved, words))
    shown |= evident & cleared
    findings.hidden.extend(cleared - shown)
    findings.shown.extend(shown.difference(asked.shown))
    findings.untested.extend(shown.difference(asked.shown, evident))
    findings.scripted_prices = _scripted_prices(recordings[0], moved)
    return findings


class Trials:
    """Loads one recording with fields altered, and compares the page with the recorded one."""

    def __init__(self, recording: Recording, load: Load) -> None:
        self.loads = 0
        self._recording = recording
        self._load = load
        self._recorded_parts = recorded_parts(recording)
        self._random_parts: set[tuple[str, str]] | None = None
        """Parts of requests that differ even when nothing is altered. None until that is tried."""
        self._outcomes: dict[int, bool] = {}

    async def holds(self, fields: frozenset[int], alteration: Alteration) -> bool:
        """Return whether the snapshot, and the page's later requests, stay as they were."""

        def visitor_for(kind: str) -> Visitor:
            return altering(kind, fields, alteration)

        altered = await asyncio.to_thread(altered_exchanges, self._recording, visitor_for)
        # Several alterations give a string or a flag the same value.
        key = hash(tuple((bytes(new.body), *new.headers.items()) for new in altered.values()))
        if altered and key not in self._outcomes:
            loaded = await self.load(altered)
            if not self._is_unmoved(loaded):
                await self.require_steady()
            self._outcomes[key] = self._is_unmoved(loaded)
        return self._outcomes.get(key, True)

    async def load(self, altered: dict[RelayedRequest, RelayedRequest]) -> Loaded:
        self.loads += 1
        return await self._load(self._recording, altered)

    async def asks_as_before(self, loaded: Loaded) -> bool:
        """Return whether a load made the recorded requests, whatever its snapshot was."""
        if not self._asks_as_before(loaded):
            await self.require_steady()
        return self._asks_as_before(loaded)

    async def require_steady(self) -> None:
        if self._random_parts is None:
            loaded = await self.load({})
            self._random_parts = {part[:2] for part in loaded.asked - self._recorded_parts}
            if not self._is_unmoved(loaded):
                raise UnsteadyPageError

    def _is_unmoved(self, loaded: Loaded) -> bool:
        is_same = loaded.content is not None and self._recording.content.is_like(loaded.content)
        return is_same and self._asks_as_before(loaded)

    def _asks_as_before(self, loaded: Loaded) -> bool:
        new_parts = {part[:2] for part in loaded.asked - self._recorded_parts}
        return new_parts <= (self._random_parts or set())


class _Field(NamedTuple):
    input: RecordedInput
    number: int
    name: str
    values: list[Any]

    @property
    def is_set(self) -> bool:
        """Whether it has a value to alter. A null or an empty list teaches nothing."""
        is_length = self.name.endswith(LENGTH)
        return any(value if is_length else value is not None for value in self.values)


def _fields(recording: Recording) -> Iterator[_Field]:
    for each in recording.inputs:
        yield from _fields_of(each)


def _fields_of(recorded: RecordedInput) -> Iterator[_Field]:
    answer, described = recorded.answer, recorded.described
    for name, values in (answer.fields | answer.header_fields).items():
        if (number := field_number(described.kind, name)) not in described.token_fields:
            yield _Field(recorded, number, name, values)


def _differing_between(recordings: Sequence[Recording]) -> Iterator[int]:
    """Yield the fields that two devices were answered differently in, which is usually noise."""
    first: dict[tuple[int, int], list[Any]] = {}
    for recording in recordings:
        for field in _fields(recording):
            request = field.input.described
            key = 0 if request.is_document else request.id, field.number
            if first.setdefault(key, field.values) != field.values:
                yield field.number


def _candidates(
    recording: Recording, shown: Collection[int], suspects: Collection[int], words: Collection[str]
) -> tuple[list[list[int]], set[int]]:
    """Group the fields that are worth a trial, with those that most need clearing first.

    Also return those that are evidently shown. A field in neither stays watched: the page's code
    names it, so it probably matters, and nothing suggests that it moves by itself.
    """
    groups: list[dict[int, None]] = [{}, {}, {}]
    ruled_out = set()
    for field in _fields(recording):
        each, name = field.input, field.name
        is_noise = field.number in suspects or _sounds_like_noise(name)
        is_undecided = _is_optional(each) and not each.described.is_quoted
        # A counter can equal some number in the page by chance.
        may_be_chance = is_noise and any(map(digits_of, field.values))
        if name.endswith(LENGTH):
            items = name.removesuffix(LENGTH).rstrip(".") + "[]"
            is_quoted = any(quoted.startswith(items) for quoted in each.quoted)
        else:
            is_quoted = name in each.quoted and not (may_be_chance or is_undecided)
        is_markup = each.answer.format == "html" and recording.content.has(name, field.values)
        is_untestable = each.described.obstacle == "stream" or name.endswith(KEYS)
        is_excusable = is_undecided or _can_excuse(field, words)
        if is_quoted or is_markup or is_untestable or not is_excusable:
            ruled_out.add(field.number)
        elif field.is_set and (is_undecided or is_noise or not _may_be_read(field, words)):
            groups[0 if is_undecided else 1 if is_noise else 2][field.number] = None
    left_out = ruled_out.union(shown)
    return [[number for number in group if number not in left_out] for group in groups], ruled_out


def _sounds_like_noise(name: str) -> bool:
    if name.startswith((HEADER, COOKIE)):
        return True
    words = _WORD.findall(" ".join(name.split(".")[-2:]))
    return not (name.endswith(LENGTH) or _USUALLY_NOISE.isdisjoint(map(str.lower, words)))


def _may_be_read(field: _Field, words: Collection[str]) -> bool:
    """Return whether the page's code names a field. A document's data is mostly its framework's."""
    key = _LAST_WORD.search(field.name.removesuffix(LENGTH))
    return key is None or key[1] in words or field.input.described.is_document


def _can_excuse(field: _Field, words: Collection[str]) -> bool:
    """Return whether trials can show a field to be hidden.

    They cannot guess the keyword that a script compares with, as in `status === "sold_out"`, and a
    price or a stock count is too much to risk. None is excused if the page's code names it.
    """
    name = field.name
    if name.endswith(KEYS) or (name.startswith("(") and name not in (LENGTH, "(comments)")):
        return False
    key = _LAST_WORD.search(name)
    is_price = (
        is_price_name(name) and "extensions" not in name and any(map(digits_of, field.values))
    )
    is_risky = is_price or _STOCK.search(name) or any(map(_is_keyword, field.values))
    return not (key and key[1] in words and is_risky)


def _is_keyword(value: Any) -> bool:
    return isinstance(value, str) and _KEYWORD.fullmatch(value) is not None


def _is_optional(recorded: RecordedInput) -> bool:
    """Return whether a check leaves this input out if the page does not display it."""
    return recorded.described.repeat != Input.REPEAT_ALWAYS or recorded.described.is_foreign


def _use(
    recorded: RecordedInput, cleared: set[int], moved: set[int], words: Collection[str]
) -> "Findings.Use.ValueType":
    fields = [each for each in _fields_of(recorded) if not each.name.endswith(KEYS)]
    if recorded.described.is_quoted or any(each.number in moved for each in fields):
        return Findings.USE_DISPLAYED
    if recorded.described.obstacle == "stream":
        # The page was the same without it, but a stream may yet bring a price.
        has_prices = any(is_price_name(each.name) for each in fields)
        has_prices |= is_price_name(recorded.described.kind) or b"price" in recorded.answer.body
        return Findings.USE_POSSIBLE if has_prices else Findings.USE_NONE
    if any(each.is_set and each.number not in cleared for each in fields):
        return Findings.USE_UNTRIED
    is_open = recorded.answer.status in (404, 410) or any(
        not each.is_set or not (_can_excuse(each, words) or _only_acknowledges(each))
        for each in fields
    )
    return Findings.USE_POSSIBLE if is_open else Findings.USE_NONE


def _only_acknowledges(field: _Field) -> bool:
    is_flag = field.name == WHOLE and not isinstance(field.values[0], str)
    return is_flag or str(field.values[0]).strip().lower() in _ACKNOWLEDGEMENTS


def _scripted_prices(recording: Recording, moved: Collection[int]) -> int:
    """Return a checksum of the snapshot's prices that no input accounts for, or 0.

    Where a price-like field is not quoted and yet matters, the page works its prices out from it.
    """
    known = set()
    for each in recording.inputs:
        known |= set(map(significant_digits, [*each.described.quoted_prices, *each.answer.prices]))
    is_derived = any(
        (field.number in moved or is_price_name(field.name))
        and any(map(digits_of, field.values))
        and field.name not in field.input.quoted
        and (is_price_name(field.name) or not known)
        for field in _fields(recording)
    )
    rest = [price for price in recording.content.prices if significant_digits(price) not in known]
    return 0 if is_derived else checksum_of_prices(rest)
