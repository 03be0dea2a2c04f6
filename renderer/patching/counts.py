"""The proof for stock counts. Most pages change when few are left, so a range starts above that."""

import asyncio
import re
from collections.abc import Sequence

from prerender_core.patching.values import COUNT, numbers_of
from protos.patching_pb2 import PatchProof, PatchRange, Slot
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
    """Compare lower counts with a very high one, so that a page with few left can be tried too."""
    fields = stock_fields(trials)
    counts = [int(count) for each in fields.values() for count in numbers_of(each.kept)]
    if not fields or (top := await trials.render(_counts_near(fields, HIGHEST))) is None:
        return Proved([], [trials.refusal(n) for n in fields])
    own = min(filter(None, counts), default=0)
    for low in LOWER_ENDS:
        tried = [top, await trials.render(_counts_near(fields, low))]
        if (slots := await _slots(trials, fields, tried)) is not None:
            break
    if slots:
        tried.append(await trials.render(_counts_near(fields, FOUR_DIGITS)))
        slots = await _slots(trials, fields, tried)
    if slots is None:
        return Proved([], [trials.refusal(n) for n in fields])
    is_plenty = bool(own) and await trials.agree_in_slots(slots, [top, trials.recorded])
    low = min(low, own) if is_plenty else max(low, own + 1)
    ranges = [PatchRange(field=n, low=low, high=HIGHEST, is_whole=True) for n in fields]
    proof = PatchProof(kind=COUNT, fields=sorted(fields), slots=slots)
    return Proved([(proof, [_counts_near(fields, low)] if is_plenty else [])], ranges)


async def _slots(
    trials: PatchTrials, fields: dict[int, KeptField], tried: Sequence[Trial | None]
) -> list[Slot] | None:
    """Return the slots that explain all of these trials, or None if there are none."""
    done = [each for each in tried if each]
    if len(done) < len(tried) or not await trials.differs_only_in_numbers(done[0], done[-1]):
        return None
    slots = await asyncio.to_thread(find_slots, done[0].page, done, fields)
    return slots if await trials.agree_in_slots(slots, done) else None


def _counts_near(fields: dict[int, KeptField], count: int) -> Values:
    """At the top they all differ, so that a slot has one source. A sold-out variant stays so."""
    step, values = count == HIGHEST, {}
    for n, field in fields.items():
        old = numbers_of(field.kept)
        counts = [(count := count + step) if each or len(old) == 1 else 0 for each in old]
        values[n] = field.with_numbers(list(map(str, counts)))
    return values
