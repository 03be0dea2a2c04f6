"""The proof for a product that sells out or comes back.

That changes more than a number: a word, a class, a whole element. So the proof is the list of
differences between the two pages, which must have nothing of this one product in them.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any

from prerender_core.inputs.prices import prices_in
from prerender_core.patching.comparison import essence
from prerender_core.patching.slots import fill_slots
from prerender_core.patching.substitutions import ANY_IN_RANGE, SWITCH, substitute
from prerender_core.patching.texts import HTML, PageTexts
from prerender_core.patching.values import AMOUNT, AVAILABILITY, COUNT, KeptValues, numbers_of
from protos.patching_pb2 import PatchProof, PatchRange, Substitution, SwitchedField
from renderer.inputs.templates import data_fields
from renderer.patching.counts import HIGHEST, stock_fields
from renderer.patching.keeping import KEYWORDS
from renderer.patching.trials import KeptField, PatchTrials, Proved, Trial, Values

CONTEXT_BYTES = 40
MOST_BYTES = 4000

_NEGATIVE = re.compile(r"sold_?out|out_?of|unavail", re.IGNORECASE)
_TRANSLATIONS = re.compile(r"locale|i18n|translation|messages|/lang", re.IGNORECASE)
# What each of a page's texts is cut into before the two are compared.
_PIECES = (re.compile(rb"<?[^<]+|<"), re.compile(rb"[^\n]*\n|.+"), re.compile(rb"[^,]*,|.+"))
_TOKEN = re.compile(rb"[A-Za-z0-9_\x80-\xff]+|.", re.DOTALL)
_TAG = re.compile(r"<[^>]*>")


async def prove_availability(trials: PatchTrials, others: Proved) -> Proved:
    """`others` is what was proved of the page's amounts and counts."""
    stock = {n: each for n, each in stock_fields(trials).items() if len(each.values) == 1}
    fields = trials.fields(AVAILABILITY) | stock
    pairs = {n: _pair(field) for n, field in fields.items()}
    states = {_is_available(field, pairs[n]) for n, field in fields.items()}
    counts, tried = next((each for each in others.proofs if each[0].kind == COUNT), (None, []))
    # With the count on show, there is no one page for a product that is available.
    if len(states) != 1 or (stock and (counts is None or counts.slots)):
        return Proved([], [])
    [is_available] = states
    own, other = (
        {n: [pair[i]] for n, pair in pairs.items()} for i in (not is_available, is_available)
    )
    has_few_left = bool(stock) and is_available and not tried
    start = await trials.render(own) if has_few_left else trials.recorded
    found = start and await _try_switch(trials, fields, start, other, others, is_available)
    if found is None:
        return Proved([], [trials.refusal(SWITCH)])
    switched = [
        SwitchedField(field=n, available=ANY_IN_RANGE, unavailable="0")
        if n in stock
        else SwitchedField(field=n, available=repr(yes), unavailable=repr(no))
        for n, (yes, no) in sorted(pairs.items())
    ]
    proof = PatchProof(kind=AVAILABILITY, switched=switched, substitutions=found)
    return Proved([(proof, [] if has_few_left else [other])], [PatchRange(field=SWITCH)])


async def _try_switch(
    trials: PatchTrials,
    fields: dict[int, KeptField],
    start: Trial,
    values: Values,
    others: Proved,
    is_available: bool,
) -> list[Substitution] | None:
    if (trial := await trials.render(values)) is None:
        return None
    pages = (start.page, trial.page) if is_available else (trial.page, start.page)
    found = await asyncio.to_thread(_substitutions, *pages, _own_words(trials, fields))
    if found is None:
        trials.fault = "what differs between the two pages includes this product's own data"
        return None
    amounts, tried = next(
        (it for it in others.proofs if it[0].kind == AMOUNT), (PatchProof(), [{}])
    )

    def patch(page: PageTexts, old: KeptValues, new: KeptValues) -> PageTexts:
        page = substitute(page, found, to_available=not is_available)
        return fill_slots(page, amounts.slots, old, new)

    # A page that is sold out may show what it hid, such as a date, or do something with its price.
    harder = await trials.render(values | tried[-1], with_hidden=True)
    return found if harder and await trials.agree(patch, start, [trial, harder]) else None


def _pair(field: KeptField) -> tuple[Any, Any]:
    """Return a field's values for a product that is available, and for one that is not."""
    [value] = field.values
    if field.kept.kind == COUNT:
        return type(value)(HIGHEST), type(value)(0)
    if type(value) is bool:
        is_negative = _NEGATIVE.search(field.name.rpartition(".")[2]) is not None
        return not is_negative, is_negative
    return next(pair for pair in KEYWORDS if value in pair)


def _is_available(field: KeptField, pair: tuple[Any, Any]) -> bool:
    return any(numbers_of(field.kept)) if field.kept.kind == COUNT else field.values[0] == pair[0]


def _own_words(trials: PatchTrials, switched: dict[int, KeptField]) -> set[str]:
    """Return the values that may be this product's own."""
    names = {field.name for field in switched.values() if field.kept.kind != COUNT}
    values = {
        str(value)
        for each in trials.recording.inputs
        if not _TRANSLATIONS.search(each.described.kind)
        for name, values in data_fields(each.answer).items()
        if name not in names and not name.endswith(")")
        for value in values
        if type(value) in (int, float) or (type(value) is str and len(value) >= 3)
    }
    return {*values, *trials.recording.url.split("/")[4:], str(HIGHEST)} - {""}


def _substitutions(
    available: PageTexts, unavailable: PageTexts, own_words: set[str]
) -> list[Substitution] | None:
    found = [
        each
        for part, texts in enumerate(zip(available, unavailable, strict=True))
        for each in _differences(part, *texts)
    ]
    text = b" ".join(b"%b %b" % (each.available, each.unavailable) for each in found).decode()
    is_own = bool(prices_in(_TAG.sub(" ", text))) or any(
        word in text and re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-])", text)
        for word in own_words
    )
    return None if is_own or len(text) > MOST_BYTES else found


def _differences(part: int, available: bytes, unavailable: bytes) -> Iterator[Substitution]:
    ours, theirs = (_PIECES[part].findall(text) for text in (available, unavailable))
    keys: Sequence[Sequence[object]] = [
        [essence(piece[1:]) if part == HTML else piece for piece in each] for each in (ours, theirs)
    ]
    steps = SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes()
    runs = [b"", *(b"".join(ours[start:end]) for _, start, end, *_ in steps), b""]
    for index, (step, _, _, start, end) in enumerate(steps, 1):
        if step != "equal":
            old, new = (_TOKEN.findall(t) for t in (runs[index], b"".join(theirs[start:end])))
            head = len(commonprefix([old, new])) if old and new else 0  # noqa: RUF071
            tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
            before = runs[index - 1][-CONTEXT_BYTES:] + b"".join(old[:head])
            after = b"".join(old[len(old) - tail :]) + runs[index + 1][:CONTEXT_BYTES]
            yield Substitution(
                part=part,
                # A number nearby is this product's own.
                before=re.split(rb"(?<!h)[0-9]", before[-CONTEXT_BYTES:])[-1],
                available=b"".join(old[head : len(old) - tail]),
                unavailable=b"".join(new[head : len(new) - tail]),
                after=re.split(rb"(?<!h)[0-9]", after[:CONTEXT_BYTES])[0],
            )
