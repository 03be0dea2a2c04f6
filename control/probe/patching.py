"""Patches the pages of a change that a check has found, in place of taking them out of service.

A patch is made from a read of the store, and committed later with the rest of the change. It is
dropped there if the pages that it was made from are no longer the URL's.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from control.db import (
    announcements,
    dispatch,
    invalidations,
    pages,
    patches,
    targets,
    telemetry,
    templates,
)
from control.db.baselines import Subject
from control.db.transaction import Transaction
from control.model.deploys import template_under
from control.model.page import Pages, as_previous, patched_page, summarised
from control.model.patches import PageChange, Proofs, take_samples
from control.model.target import Target
from control.model.transitions import file_first, mark_changed
from control.probe.comparison import DOCUMENT_CODE, UNNAMED, differing, expected, new_build_ids
from control.probe.coverage import TemplateFindings
from control.probe.verdicts import CheckOutcome, PageCheck, copy_of
from control.probe.watches.fields import matcher
from prerender_core.freshness import Standing
from prerender_core.inputs.answers import field_number
from prerender_core.inputs.documents import STRUCTURE
from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import KeptValues, kept_values, read_values
from prerender_core.settings.schema import Settings
from prerender_core.tasks import log_fault
from prerender_core.wording import one_line
from protos.baseline_pb2 import Baseline, Template
from protos.inputs_pb2 import Input
from protos.render_pb2 import Snapshot


class Patch(NamedTuple):
    made_from: dict[str, str]
    """The digest of each device's page."""
    snapshots: dict[str, Snapshot]
    baseline: Baseline
    """It vouches for the patched pages, so that the next check can find them unchanged."""
    reason: str
    template: str
    """The template whose proofs it rests on."""
    invalidated_at: float = 0.0
    """The invalidation in force when the check began. If it is the canary's, this explains it."""


def may_be_patched(subject: Subject, check: PageCheck, settings: Settings) -> bool:
    """Return whether a change is worth a look at the stored pages."""
    is_a_change = check.outcome is CheckOutcome.CHANGED and bool(check.answers)
    has_values = is_a_change and any(made.kept for made in subject.baseline.inputs[:])
    return settings.serve.patch and has_values


def make_patches(tx: Transaction, changes: list[tuple[Subject, PageCheck]]) -> list[Patch | str]:
    """Return each change's patch, or else the reason that it has none. It only reads."""
    known = templates.load(tx, {subject.baseline.template for subject, _ in changes})
    known |= templates.load(tx, {name for each in known.values() for name in each.successors})
    findings = {name: TemplateFindings(each) for name, each in known.items()}
    proofs = {name: Proofs(each.patching.findings) for name, each in known.items()}
    stored = patches.snapshots(tx, [subject.id for subject, _ in changes])
    turned_off = patches.turned_off(tx)
    made: list[Patch | str] = []
    for subject, check in changes:
        old = subject.baseline
        name = template_under(check.new_code, known.get(old.template, Template()))
        try:
            if name not in known:
                raise PatchDeclinedError("its scripts have changed, and are not known to act alike")
            if name in turned_off:
                raise PatchDeclinedError("patching is off for its template, after a mismatch")
            patcher = _Patcher(tx.settings, findings[old.template], findings[name], old, check)
            patch = patcher.patch(proofs[name], stored[subject.id])
            made.append(patch._replace(invalidated_at=subject.invalidated_at))
        except PatchDeclinedError as error:
            made.append(one_line(str(error)))
        except Exception as error:  # the change itself must still be committed
            log_fault("patch_failed", error, key=subject.key)
            made.append("it could not be patched; see the log")
    return made


class _Patcher:
    """Accounts for every field that moved in one check.

    `own` is about the code that rendered the page, and `current` about the code that the site runs.
    """

    def __init__(
        self,
        settings: Settings,
        own: TemplateFindings,
        current: TemplateFindings,
        old: Baseline,
        check: PageCheck,
    ) -> None:
        assert check.baseline is not None
        self._settings = settings
        self._old, self._new = old, copy_of(check.baseline)
        self._check = check
        self._own, self._template = own, current.template.id
        self._hidden = own.hidden_on(old) & current.hidden_on(old)
        self._names: dict[int, str] = {}

    def patch(self, proofs: Proofs, stored: Mapping[str, Snapshot]) -> Patch:
        old, new, devices = self._old, self._new, self._settings.devices.default
        if not self._check.saw_everything or self._check.is_loss:
            raise PatchDeclinedError("the check could not see all of its inputs")
        if not (
            old.vouches and all(d in stored and stored[d].digest in old.pages for d in devices)
        ):
            raise PatchDeclinedError("it was already waiting for a render")
        kept = kept_values(inputs := old.inputs[:])
        if any(kept[each.field] != each for made in inputs for each in made.kept[:]):
            raise PatchDeclinedError("its devices are given different values")
        moved = self._moved_values(inputs, kept)
        change = PageChange(proofs, old.traits[:], kept, moved, self._hidden, self._names)
        snapshots: dict[str, Snapshot] = {}
        done: list[tuple[object, Snapshot]] = []
        for device in devices:
            steps, before = change.plan(device), stored[device]
            # Most sites give every device the same page.
            work = before, [[(p.slots, p.substitutions) for p in step] for step in steps]
            if (after := next((made for same, made in done if same == work), None)) is None:
                after = change.apply(steps, PageTexts.of(before)).as_snapshot(before)
                done.append((work, after))
            snapshots[device] = after
        self._settle_twins(inputs, moved)
        new.pages[:] = [each.digest for each in snapshots.values()]
        new.vouches = True
        made_from: dict[str, str] = {device: stored[device].digest for device in devices}
        return Patch(made_from, snapshots, new, f"probe: {self._check.reason}", self._template)

    def _moved_values(self, inputs: Sequence[Input], kept: KeptValues) -> KeptValues:
        is_ignored = matcher(self._settings.probe.ignore)
        by_input: list[tuple[Input, KeptValues]] = []
        for place, answer in self._check.answers.items():
            made, values = inputs[place], {}
            if made.disputes or answer.status != made.answer.status:
                raise PatchDeclinedError("the origin's answer is not of the kind that was rendered")
            fields = differing(expected(made), self._new.inputs[place].latest)
            fields -= new_build_ids(made, answer, self._own.deploy_moves)
            fields = fields.difference(self._hidden, made.token_fields[:], [DOCUMENT_CODE])
            names = {field_number(made.kind, n): n for n in (*answer.fields, *answer.header_fields)}
            own = {each.field for each in made.kept[:]}
            for field in sorted(fields, key=lambda field: names.get(field) == STRUCTURE):
                name = self._names[field] = names.get(field, UNNAMED)
                if field in own and field in names:
                    values[field] = read_values(field, kept[field].kind, answer.fields[name])
                elif not is_ignored(name):
                    raise PatchDeclinedError(f"{name} is no price or availability that it had")
            by_input.append((made, values))
        moved = {field: new for _, values in by_input for field, new in values.items()}
        for made, values in by_input:
            if any(values.get(each.field) != moved.get(each.field) for each in made.kept[:]):
                raise PatchDeclinedError("its devices are given different values")
        return moved

    def _settle_twins(self, inputs: Sequence[Input], moved: KeptValues) -> None:
        """Note the new values. Drop a second device's copy of a request that was not repeated."""
        answered = {inputs[place].id: inputs[place] for place in self._check.answers}
        for place in reversed(range(len(inputs))):
            made = inputs[place]
            if place in self._check.answers:
                for each in self._new.inputs[place].kept:
                    each.CopyFrom(moved.get(each.field, each))
            elif any(each.field in moved for each in made.kept[:]):
                twin = answered.get(made.id)
                if twin is None or not _is_copy(made, twin, self._hidden):
                    raise PatchDeclinedError("its devices are given different values")
                del self._new.inputs[place]


def _is_copy(made: Input, twin: Input, hidden: Collection[int]) -> bool:
    is_repeated = made.varies_by_device or made.HasField("latest") or twin.HasField("latest")
    differences = differing(made.answer, twin.answer).difference(hidden, made.token_fields)
    return not (is_repeated or differences)


def commit_patches(tx: Transaction, made: Sequence[tuple[Target, Patch]]) -> set[int]:
    """Store patches, each with its locked row. Return the ids of those that held."""
    if not made:
        return set()
    stored = pages.load(tx, [row.id for row, _ in made])
    scopes, turned_off = invalidations.in_force(tx), patches.turned_off(tx)
    held = [
        (row, patch)
        for row, patch in made
        if patch.template not in turned_off and _still_fits(row, patch, stored[row.id])
    ]
    samples = _samples(tx, [(row, patch.template) for row, patch in held])
    explained = invalidations.canary_stamps(tx) if scopes and held else []
    stamp = dispatch.next_stamp(tx) if explained else 0.0
    writer = pages.PageWriter(tx, keep_previous=False)
    edits, announced = defaultdict(list), []
    for row, patch in held:
        new, current = mark_changed(row, tx.now), stored[row.id]
        covering = scopes.covering(row.route)
        is_explained = covering in explained and covering == patch.invalidated_at
        for device, snapshot in patch.snapshots.items():
            old = current[device]
            page = patched_page(new, old, snapshot, patch.template, tx.now)
            if is_explained:
                page = page._replace(verified_at=stamp)
            writer.store(page, snapshot, as_previous(old, new))
            current[device] = page
            announced += [row] if page.content != old.content else []
        new = summarised(new, current, tx.settings.devices.default, tx.now)
        edits[patch.reason].append((row, file_first(new, tx.now) if row.id in samples else new))
    writer.flush()
    announcements.queue(tx, announced)
    for reason, group in edits.items():
        targets.save(tx, group, reason, event="patched")
    telemetry.count(tx, {"patches": len(held)})
    return {row.id for row, _ in held}


def _still_fits(row: Target, patch: Patch, current: Pages) -> bool:
    return row.standing is Standing.ACTIVE and all(
        (page := current.get(device)) and (page.digest, page.generation) == (digest, row.generation)
        for device, digest in patch.made_from.items()
    )


def _samples(tx: Transaction, patched: Iterable[tuple[Target, str]]) -> set[int]:
    """Choose the URLs whose patches are tested by a render straight away."""
    by_template = defaultdict(list)
    for row, template in patched:
        by_template[template].append(row.id)
    with templates.editing(tx, by_template) as known:
        return {
            target_id
            for name, template in known.items()
            for ids in [by_template[name]]
            for target_id in ids[: take_samples(template.patching, len(ids), tx.now)]
        }
