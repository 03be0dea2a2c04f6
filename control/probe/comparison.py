"""What the answers to a page's repeated inputs mean for the page."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from control.probe.fetcher import ProbeError
from control.probe.verdicts import STATUS
from control.probe.watches.fields import matcher
from prerender_core.inputs.answers import ParsedAnswer, field_number, is_text
from prerender_core.inputs.data import CODE, INLINE_CODE, LENGTH
from prerender_core.inputs.documents import STRUCTURE
from prerender_core.inputs.prices import checksum_of_prices, is_price_name
from prerender_core.patching.values import AMOUNT
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.values import HOUR, MINUTE
from protos.inputs_pb2 import AnswerChecksums, Input

GONE = (404, 410)
REDIRECTS = (301, 302, 303, 307, 308)
UNNAMED = "a field that is gone"
DOCUMENT_CODE = field_number("document", CODE)

_SCALES_PRICES = re.compile(r"rates?(?:$|\.)|exchange|markup|margin|multiplier|factor$", re.I)
# One word with a digit in it, that is no plain number.
_BUILD_ID = re.compile(r"(?=\D*\d)(?!\d+(?:\.\d+)?$)[\w.@+:-]{5,100}")
_ERROR_FIELDS = ("errors[].message", "[].errors[].message", "error", "error.message")


class Move(NamedTuple):
    """A watched field that is not as it was."""

    number: int
    name: str
    is_price: bool = False
    """It may be a price that the page shows, so nothing but the operator's word excuses it."""
    is_soft: bool = False
    is_availability: bool = False
    """It says whether the page's product is in stock."""


def expected(made: Input) -> AnswerChecksums:
    """Return what the input was last known to answer, so that a change is found only once."""
    return made.latest if made.HasField("latest") else made.answer


def checksums_in(answer: AnswerChecksums) -> dict[int, int]:
    checksums = dict(zip(answer.fields[:], answer.values[:], strict=True))
    return checksums | dict(answer.header_fields) if answer.header_fields else checksums


def differing(before: AnswerChecksums, after: AnswerChecksums) -> set[int]:
    """Return the fields that differ, appeared or vanished."""
    return {number for number, _ in checksums_in(before).items() ^ checksums_in(after).items()}


def field_moves(before: AnswerChecksums, after: AnswerChecksums) -> set[tuple[int, int, int]]:
    """Return each field that differs, with its checksums before and after, as in `FieldMove`."""
    old, new = checksums_in(before), checksums_in(after)
    return {(n, old.get(n, 0), new.get(n, 0)) for n in differing(before, after)}


def new_build_ids(
    made: Input, answer: ParsedAnswer, deploy_moves: Collection[tuple[int, int, int]]
) -> set[int]:
    """Return the fields that name a build, and moved just as they did in a deploy's sample.

    Other data can move alike on every page too, and show on only one: a catalogue that all load.
    """
    if not (deploy_moves and needs_parsing(made, answer)):
        return set()
    moves = field_moves(expected(made), answer.summary(made.kind)).intersection(deploy_moves)
    alike = {number for number, *_ in moves}.difference(made.price_fields[:])
    return {
        number
        for name in answer.checksums
        if (number := field_number(made.kind, name)) in alike
        and (name == INLINE_CODE or _is_build_id(answer.values_of(name)))
    }


def _is_build_id(values: Sequence[Any]) -> bool:
    return len(values) == 1 and type(values[0]) is str and bool(_BUILD_ID.fullmatch(values[0]))


def needs_parsing(made: Input, answer: ParsedAnswer) -> bool:
    return answer.status != 304 and not answer.repeats(expected(made))


def require_an_answer(made: Input, answer: ParsedAnswer) -> None:
    """Raise ProbeError for a refusal, an error or a challenge, which is no news of the data."""
    old, status = expected(made), answer.status
    was_failing = not old.status or old.status >= 500
    if 200 <= status < 300:
        if 200 <= old.status < 300 and needs_parsing(made, answer):
            _require_data(made, answer)
    elif not (
        status in (304, old.status, *GONE)
        or (made.is_document and status in REDIRECTS)
        or (was_failing and status >= 500)
    ):
        raise ProbeError(f"the origin answered {status}", status=status)


def _require_data(made: Input, answer: ParsedAnswer) -> None:
    old = expected(made)
    if old.format == "json" and answer.format != "json" and answer.body:
        raise ProbeError("the answer is no longer JSON", status=answer.status)
    for name in _ERROR_FIELDS:
        is_new = name in answer.checksums and answer.checksums[name] != checksums_in(old).get(
            field_number(made.kind, name)
        )
        if is_new and any(answer.values_of(name)):
            raise ProbeError("the answer reports errors", status=answer.status)


def find_moves(
    made: Input,
    answer: ParsedAnswer,
    hidden: Collection[int],
    names: Mapping[int, str],
    settings: ProbeSettings,
    *,
    is_shared: bool,
    now: float,
) -> list[Move]:
    """Return an input's watched fields that have moved. `names` names those that have vanished."""
    old = expected(made)
    if answer.status == 304:
        return []
    if _status_class(answer.status) != _status_class(old.status):
        return [Move(0, STATUS, is_price=True, is_soft=is_shared and not made.price_fields)]
    moved = _differences(made.kind, old, answer, names)
    if not moved:
        return []
    is_ignored, tokens = matcher(settings.ignore), made.token_fields[:]
    watched = {n: name for n, name in moved.items() if n not in hidden and n not in tokens}
    if len(watched.keys() - {DOCUMENT_CODE}) > 1:  # the others say more, and may be ignored
        watched = {n: name for n, name in watched.items() if name != STRUCTURE}
    return [
        _weigh(made, answer, number, name, settings, is_shared=is_shared, now=now)
        for number, name in watched.items()
        if number != DOCUMENT_CODE and not is_ignored(name)
    ]


def _differences(
    kind: str, old: AnswerChecksums, answer: ParsedAnswer, names: Mapping[int, str]
) -> dict[int, str]:
    """Return the name of each field that differs, appeared or vanished, by its number."""
    if not answer.repeats(old):
        before, current = checksums_in(old), answer.header_checksums | answer.checksums
    elif (current := answer.header_checksums) or old.header_fields:
        before = dict(old.header_fields)
    else:
        return {}
    moved = {}
    for name, checksum in current.items():
        if before.pop(number := field_number(kind, name), None) != checksum:
            moved[number] = name
    return moved | {number: names.get(number, UNNAMED) for number in before}


def _status_class(status: int) -> int:
    return 200 if 200 <= status < 300 else 404 if status in GONE else min(status or 500, 500)


def _weigh(
    made: Input,
    answer: ParsedAnswer,
    number: int,
    name: str,
    settings: ProbeSettings,
    *,
    is_shared: bool,
    now: float,
) -> Move:
    values = answer.values_of(name)
    if answer.format == "html" and (is_text(name) or name == UNNAMED):
        is_price = checksum_of_prices(answer.prices) != expected(made).prices
        is_price |= is_price_name(name) and number in expected(made).fields and bool(values)
    else:
        is_price = number in made.price_fields or (is_price_name(name) and "@class" not in name)
    if is_shared and is_price and number in made.price_holders:
        # A catalogue that every page loads is wrong only for those whose own prices have moved.
        holders = answer.checksum_of_holders(name, set(made.quoted_prices))
        is_price = holders != made.price_holders[number]
    if is_shared and len(values) == 1 and _SCALES_PRICES.search(name):
        is_price = True
    is_availability = _is_availability(made, number, name, values, is_shared=is_shared)
    is_mild = is_shared or name == INLINE_CODE or bool(values and tells_the_time(values[0], now))
    is_soft = bool(matcher(settings.soft)(name)) or (is_mild and not (is_price or is_availability))
    return Move(number, name, is_price, is_soft, is_availability)


def _is_availability(
    made: Input, number: int, name: str, values: Sequence[Any], *, is_shared: bool
) -> bool:
    """A shared answer has to be about one product, as that of its colours or languages is."""
    if not values or (is_shared and (len(values) > 1 or not made.price_fields)):
        return False
    is_kept = any(each.field == number and each.kind != AMOUNT for each in made.kept)
    return is_kept or (name.endswith("availability") and number in expected(made).fields)


def tells_the_time(value: Any, now: float) -> bool:
    """Return whether a value is a moment of the last hour, as `generated_at` usually is."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value).timestamp() if ":" in value else float(value)
        except (ValueError, OverflowError):
            return False
    if not isinstance(value, int | float):
        return False
    seconds = value / 1000 if value > 2 * now else value
    return now - HOUR <= seconds <= now + MINUTE


def restless_among(moves: Iterable[Move], first: ParsedAnswer, second: ParsedAnswer) -> set[int]:
    """Return the moved fields that differ again between two fetches in a row."""
    return {m.number for m in moves if first.values_of(m.name) != second.values_of(m.name)}


def is_loss(made: Input, answer: ParsedAnswer, moves: Sequence[Move]) -> bool:
    """Return whether an input that had content has lost most of it."""
    old = expected(made)
    if not 200 <= old.status < 300:
        return False
    if not 200 <= answer.status < 300:
        return True
    if answer.format == "html" and made.is_document:
        before = checksums_in(old)
        kept = (before.get(field_number(made.kind, n)) == c for n, c in answer.checksums.items())
        if before.get(DOCUMENT_CODE) == answer.checksums.get(CODE) is not None:
            return False
        return 2 * sum(kept) < len(old.fields)
    emptied = sum(
        all(value in (None, "") or (value == 0 and m.name.endswith(LENGTH)) for value in values)
        for m in moves
        for values in [answer.values_of(m.name)]
    )
    return 2 * emptied > len(old.fields) or (emptied > 0 and 2 * emptied > len(answer.fields))
