"""The proof for stock counts. Most pages change when few are left, so a range starts above that."""

import asyncio
import re

from prerender_core.patching.values import COUNT, numbers_of
from protos.patching_pb2 import PatchProof, PatchRange
from renderer.patching.discovery import find_slots
from renderer.patching.trials import KeptField, PatchTrials, Proved, Trial, Values

HIGHEST = 654_321
# Some languages group the digits of a number only if it has five or more.
FOUR_DIGITS = 4321
LOWER_ENDS = (1, 6, 11, 26, 101)

_LIMIT = re.compile(r"threshold|low_?stock|min|max|limit|step|increment", re.IGNORECASE)


def stock_fields(trials: PatchTrials) -> dict[int, KeptField]:
    """Return the counts that are tried. A limit is kept only so that a patch does not cross it."""
    counts = trials.fields(COUNT).items()
    return {n: field for n, field in counts if not _LIMIT.search(field.name.rpartition(".")[2])}


async def prove_counts(trials: PatchTrials) -> Proved:
    fields = {n: field for n, field in stock_fields(trials).items() if any(numbers_of(field.kept))}
    if not fields:
        return Proved([], [])
    own = min(int(count) for each in fields.values() for count in numbers_of(each.kept) if count)
    done: list[Trial] = []
    low = next((end for end in LOWER_ENDS if end > own), own + 1)
    proof = await _add_trial(trials, fields, HIGHEST, done)
    if proof is not None and proof.slots:
        proof = await _add_trial(trials, fields, FOUR_DIGITS, done)
    if proof is not None:
        low = own
        for end in (end for end in LOWER_ENDS if end < own):
            if (lower := await _add_trial(trials, fields, end, done)) is not None:
                proof, low = lower, end
                break
    ranges = [PatchRange(field=n, low=low, high=HIGHEST, is_whole=True) for n in fields]
    return Proved([] if proof is None else [(proof, [done[-1].values])], ranges)


async def _add_trial(
    trials: PatchTrials, fields: dict[int, KeptField], count: int, done: list[Trial]
) -> PatchProof | None:
    """Try a count. If one patch explains it and the trials before it, add it to those."""
    trial = await trials.render(_counts_near(fields, count))
    if trial is None or not await trials.differs_only_in_numbers(trial):
        return None
    tried = [*done, trial]
    slots = await asyncio.to_thread(find_slots, trials.page, tried, list(fields))
    if not await trials.agree_in_slots(slots, tried):
        return None
    done.append(trial)
    return PatchProof(kind=COUNT, fields=sorted(fields), slots=slots)


def _counts_near(fields: dict[int, KeptField], count: int) -> Values:
    """At the top they all differ, so that a slot has one source. What is sold out stays so."""
    step, values = count == HIGHEST, {}
    for n, field in fields.items():
        counts = [old and (count := count + step) for old in numbers_of(field.kept)]
        values[n] = field.with_numbers(list(map(str, counts)))
    return values
