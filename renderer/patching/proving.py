"""One page's proofs that it can be patched, on each device that rendered it."""

from collections.abc import Collection, Mapping
from functools import partial
from zlib import crc32

from prerender_core.patching.slots import fill_slots
from prerender_core.patching.substitutions import is_available, substitute
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import AVAILABILITY, KeptValues
from protos.inputs_pb2 import Findings
from protos.patching_pb2 import PatchProof
from protos.render_pb2 import DeviceResult
from renderer.experiments.experiment import Load, UnsteadyPageError
from renderer.inputs.recording import Recording
from renderer.patching.amounts import AmountTrials
from renderer.patching.availability import prove_availability
from renderer.patching.counts import prove_counts
from renderer.patching.trials import PatchTrials, Proved


async def add_proofs(
    findings: Findings, rendered: Mapping[Recording, DeviceResult], code: str, load: Load
) -> None:
    """Try patching a page whose experiment has found which of its fields are hidden.

    `code` is the text of its scripts.
    """
    hidden: Collection[int] = set(findings.hidden)
    first: tuple[PatchTrials, Proved] | None = None
    for recording, result in rendered.items():
        trials = PatchTrials(recording, result.snapshot, hidden, load)
        try:
            proved = (first and await _confirm(trials, *first)) or await _prove(trials, code)
        except UnsteadyPageError:
            findings.ClearField("patching")
            return
        finally:
            findings.loads += trials.loads
        first = first or (trials, proved)
        for proof, _ in proved.proofs:
            added = findings.patching.proofs.add(shape=trials.shape, device=result.device)
            added.MergeFrom(proof)
            added.pages.append(crc32(recording.url.encode()))
            added.traits.extend(findings.traits)
        for each in proved.ranges:
            findings.patching.ranges.add(shape=trials.shape).MergeFrom(each)


async def _prove(trials: PatchTrials, code: str) -> Proved:
    amounts, counts = await AmountTrials(trials, code).prove(), await prove_counts(trials)
    numbers = Proved(amounts.proofs + counts.proofs, amounts.ranges + counts.ranges)
    switch = await prove_availability(trials, numbers)
    return Proved(numbers.proofs + switch.proofs, numbers.ranges + switch.ranges)


async def _confirm(trials: PatchTrials, first: PatchTrials, proved: Proved) -> Proved | None:
    """Repeat a few trials on a device that reads like the first. Return None if it does not."""
    # Devices with the same HTML are all served the first one's Markdown.
    is_copy = trials.page.html == first.page.html
    if trials.kept != first.kept or not (is_copy or trials.page[1:] == first.page[1:]):
        return None
    start = (first if is_copy else trials).recorded
    for proof, tried in proved.proofs:
        patch = partial(_apply, proof)
        for values in tried:
            trial = await trials.render(values)
            if trial is None or not await trials.agree(patch, start, [trial], only_html=is_copy):
                return None
    return proved


def _apply(proof: PatchProof, page: PageTexts, old: KeptValues, new: KeptValues) -> PageTexts:
    if proof.kind == AVAILABILITY:
        return substitute(page, proof.substitutions, to_available=bool(is_available(proof, new)))
    return fill_slots(page, proof.slots, old, new)
