"""The proof for prices: every amount is taken from 0.01 to millions, and a patch has to keep up."""

import asyncio
import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import permutations
from random import Random

from prerender_core.inputs.prices import has_currency
from prerender_core.patching.numbers import NumberFormat, read_number
from prerender_core.patching.values import AMOUNT, numbers_of, read_values
from protos.patching_pb2 import FieldLink, PatchProof, PatchRange
from renderer.patching.discovery import find_slots
from renderer.patching.trials import KeptField, PatchTrials, Proved, Trial, Values

LOWEST = Decimal("0.01")
HIGHEST = Decimal("9876543.83")
RUNGS = 6
# If the amounts fail together, so many sets of them are tried by themselves.
MOST_SETS = 4
MOST_LIMITS = 4

_LITERAL, _COMPARISON = r"([0-9]{1,12}(?:\.[0-9]{1,6})?(?:e[0-9])?)", r"\s*(?:[<>]=?|[!=]==?)\s*"
_COMPARED_AFTER = re.compile(rf"\)?{_COMPARISON}{_LITERAL}")
_COMPARED_BEFORE = re.compile(rf"(?<![\w$.]){_LITERAL}{_COMPARISON}(?:[\w$]+\??\.)+\Z")


class AmountTrials:
    """Tries a page's amounts.

    A server writes one price into several fields of its document, and a page that found them
    different would not behave as it ever really does. So the values that equal one of the
    document's are one quantity, and move together. Any other value is a quantity of its own.
    """

    def __init__(self, trials: PatchTrials, code: str) -> None:
        documents = (each.answer for each in trials.recording.inputs if each.answer.is_document)
        self._code = " ".join([code, *(each.body.decode("latin-1") for each in documents)])
        self._trials = trials
        self._groups = True
        self._fields = fields = trials.fields(AMOUNT)
        shown = (read_number(price, True) for price in trials.recording.content.prices)
        prices = {number[0] for number in shown if number}
        self._shifts = {n: 2 * _counts_cents(field, prices) for n, field in fields.items()}
        self._amounts = amounts = {
            n: [number.scaleb(-self._shifts[n]) for number in numbers_of(field.kept)]
            for n, field in fields.items()
        }
        in_document = {a for n, field in fields.items() if field.is_in_document for a in amounts[n]}
        self._quantities: dict[int, list[Hashable]] = {
            n: [a if a in in_document else (n, index) for index, a in enumerate(amounts[n])]
            for n in fields
        }
        self._highest, dearest = HIGHEST, max((max(a) for a in amounts.values()), default=0)
        while self._highest < 100 * min(dearest, 10**10):
            self._highest = int(self._highest) * 10 + Decimal("7.83")

    async def prove(self) -> Proved:
        """Prove all amounts together, or else as many as can be."""
        every, sets = list(self._fields), self._linked_sets()
        proved = await self._try(every) if every else None
        if proved is None and self._has_guessed_formats():
            # A framework that finds other text than it would have written builds the page anew.
            self._groups = False
            proved = await self._try(every)
        ranges = {n: self._trials.refusal(n) for n in every}
        if proved is None and len(sets) > 1:
            alone = []
            for fields in sets[:MOST_SETS]:
                if found := await self._try(fields):
                    alone.append(found)
                else:
                    ranges |= {n: self._trials.refusal(n) for n in fields}
            if 1 < len(alone) < len(sets):
                passed = {n for proof, _ in alone for n in proof.fields}
                proved = await self._try([n for n in every if n in passed])
            proved = proved or next(iter(alone), None)
        if proved:
            # What this page hides has no slots, which another page's proof may find by trials.
            proof = proved[0]
            proof.fields[:] = sorted([*proof.fields, *self._trials.hidden_fields(AMOUNT)])
            ranges |= {n: self._range(n) for n in proof.fields}
        return Proved([proved] if proved else [], list(ranges.values()))

    async def _try(self, fields: Sequence[int]) -> tuple[PatchProof, list[Values]] | None:
        trials, done = self._trials, list[Trial]()
        for values in self._ladder(fields, await asyncio.to_thread(self._limits, fields)):
            trial = await trials.render(values)
            if trial is None or not await trials.differs_only_in_numbers(trials.recorded, trial):
                return None
            done.append(trial)
        tried = {n: self._fields[n] for n in fields}
        slots = await asyncio.to_thread(find_slots, trials.page, done, tried)
        if not await trials.agree_in_slots(slots, [trials.recorded, *done]):
            return None
        proof = PatchProof(
            kind=AMOUNT, fields=sorted(fields), slots=slots, links=self._links(fields)
        )
        quantities = self._quantities_of(fields)
        ends = (dict.fromkeys(quantities, amount) for amount in (LOWEST, self._highest))
        return proof, [self._values(fields, amounts) for amounts in ends]

    def _ladder(self, fields: Sequence[int], limits: Sequence[Decimal]) -> Iterator[Values]:
        """Give each quantity each rung in turn, so that any two are met in both orders.

        Then all quantities are equal: close to the page's
        own price, and at each number that its code compares a price with.
        """
        quantities = self._quantities_of(fields)
        random = Random(self._trials.recording.url)
        ladders = [rungs(self._highest, random) for _ in quantities]
        for turn in range(RUNGS):
            amounts = (ladder[(turn + index) % RUNGS] for index, ladder in enumerate(ladders))
            yield self._values(fields, dict(zip(quantities, amounts, strict=True)))
        own = min(self._amounts[fields[0]][0], self._highest / 2)
        near = int(own * random.randrange(70, 140) / 100) + Decimal("1.95")
        for amount in (near, *(limit + step for limit in limits for step in (0, LOWEST))):
            yield self._values(fields, dict.fromkeys(quantities, amount))

    def _limits(self, fields: Sequence[int]) -> list[Decimal]:
        """Find the 100 and the 200 of `price > 100 && price < 200`, which rungs may step over."""
        found: dict[Decimal, None] = {}
        shifts = {self._fields[n].name.rpartition(".")[2]: self._shifts[n] for n in fields}
        for name, shift in shifts.items():
            for use in re.finditer(re.escape(name), self._code) if name.isidentifier() else ():
                before = _COMPARED_BEFORE.search(self._code, max(use.start() - 40, 0), use.start())
                if literal := _COMPARED_AFTER.match(self._code, use.end()) or before:
                    found[round(Decimal(literal[1]).scaleb(-shift), 2)] = None
        return [limit for limit in found if LOWEST < limit < self._highest][:MOST_LIMITS]

    def _has_guessed_formats(self) -> bool:
        return any(
            _formats_of(field, 0, groups=True) != _formats_of(field, 0, groups=False)
            for field in self._fields.values()
            if field.is_in_document
        )

    def _quantities_of(self, fields: Sequence[int]) -> list[Hashable]:
        return list(dict.fromkeys(each for n in fields for each in self._quantities[n]))

    def _values(self, fields: Sequence[int], amounts: Mapping[Hashable, Decimal]) -> Values:
        values = {}
        for n in fields:
            field, shift = self._fields[n], self._shifts[n]
            numbers = (amounts[quantity].scaleb(shift) for quantity in self._quantities[n])
            formats = _formats_of(field, shift, groups=self._groups)
            values[n] = field.with_numbers(list(map(NumberFormat.write, formats, numbers)))
        return values

    def _range(self, field: int) -> PatchRange:
        shift = self._shifts.get(field, 0)
        low, high = (float(amount.scaleb(shift)) for amount in (LOWEST, self._highest))
        return PatchRange(field=field, low=low, high=high, is_whole=shift > 0)

    def _links(self, fields: Sequence[int]) -> list[FieldLink]:
        return [
            FieldLink(field=one, within=other)
            for one, other in permutations(sorted(fields), 2)
            if set(self._quantities[one]) <= set(self._quantities[other])
        ]

    def _linked_sets(self) -> list[list[int]]:
        """Return the sets of fields that share no quantity, with the page's own price first."""
        sets: list[list[int]] = []
        for n in self._fields:
            own = set(self._quantities[n])
            joined = [each for each in sets if not own.isdisjoint(self._quantities_of(each))]
            merged = {n}.union(*joined)
            sets = [each for each in sets if each not in joined]
            sets.append([field for field in self._fields if field in merged])
        return sorted(sets, key=lambda each: (len(self._quantities_of(each)), -len(each)))


def rungs(highest: Decimal, random: Random) -> list[Decimal]:
    """Return amounts that tell every NumberFormat apart. Most pages that fail do so at an end."""
    pick = random.randrange
    cents = (
        pick(1000, 10000) * 100 + pick(5) * 10 + pick(1, 10),
        pick(5, 50) * 200 + 50,
        pick(100, 1000) * 100,
        pick(1, 10) * 100 + 99,
    )
    return [LOWEST, highest, *(Decimal(each).scaleb(-2) for each in cents)]


def _counts_cents(field: KeptField, prices: Collection[Decimal]) -> bool:
    if not all(str(value).isdecimal() for value in field.values if value is not None):
        return False
    return "cents" in field.name.lower() or numbers_of(field.kept)[0].scaleb(-2) in prices


def _formats_of(field: KeptField, shift: int, *, groups: bool) -> list[NumberFormat]:
    """Guess how the origin would write other values of the field, so that the trial is lifelike.

    With `groups`, a price beside a currency is taken to have separators between its thousands.
    """
    if shift or not field.kept.is_text:
        return [NumberFormat("0" if shift else "trimmed")] * len(field.kept.values)
    formats = []
    for value in field.values:
        for text in read_values(0, AMOUNT, [value]).values:
            found = read_number(text, type(value) is str)
            assert found is not None  # nothing else is kept
            guess = found[1]
            if groups and has_currency(str(value)) and not guess.separator:
                guess = guess._replace(separator="," if guess.point == "." else ".")
            formats.append(guess)
    return formats
