"""Asks renderers for experiments, stores their findings, and withdraws those that prove wrong."""

from collections.abc import Collection, Sequence

from control.db import baselines, targets, templates
from control.db.transaction import Transaction
from control.model.coverage import GapCause
from control.model.patches import add_trials, wants_trials
from control.model.transitions import file_now
from control.probe.comparison import differing
from control.probe.coverage import TemplateFindings, planned_gap
from prerender_core.patching.values import kept_values, shape_of
from prerender_core.settings.values import HOUR, MINUTE
from protos.baseline_pb2 import Baseline, Template
from protos.inputs_pb2 import Experiment, Findings
from protos.render_pb2 import DeviceResult

# Every template gets this many, and one more for each page with a trait that is new.
FEWEST_EXPERIMENTS = 2
# After this many, further ones are spaced out.
EXPERIMENTS_AT_ONCE = 8
EXPERIMENT_GAP = 10 * MINUTE
# An experiment with no news for this long was lost with its control plane.
LOST_AFTER = HOUR
# A template that renders keep contradicting shows something else, such as today's date.
MOST_WITHDRAWALS = 3
# Each time, every trait has to be met again.
MOST_RESTARTS = 5
MAX_FIELD_NAMES = 5000


def ask(template: Template, baseline: Baseline, key: str, now: float) -> Experiment | None:
    """Decide whether a page that has just been rendered is to be experimented on."""
    template.has_snapshots = True
    made = template.experiments + template.pending
    new_traits = set(baseline.traits[:]).difference(template.asked_traits[:])
    is_too_soon = made >= EXPERIMENTS_AT_ONCE and 0 <= now - template.asked_at < EXPERIMENT_GAP
    shape = shape_of(kept_values(baseline.inputs[:]))
    is_wanted = made < FEWEST_EXPERIMENTS or new_traits
    if is_too_soon or not (
        is_wanted or wants_trials(template.patching, shape, baseline.traits, key)
    ):
        return None
    template.patching.asked[shape] += 1
    template.pending, template.asked_at = template.pending + 1, now
    template.asked_traits.extend(new_traits)
    return Experiment(
        template=template.id,
        shown=template.shown,
        hidden=template.hidden,
        suspects=template.suspects,
    )


def add_names(template: Template, devices: Sequence[DeviceResult]) -> None:
    if len(template.field_names) < MAX_FIELD_NAMES:
        for device in devices:
            template.field_names.update(device.observations.record.field_names)


def add_findings(template: Template, found: Findings, now: float) -> None:
    """Merge an experiment's findings. A field that any page has shown stays watched."""
    template.pending, template.asked_at = max(template.pending, 1) - 1, now
    template.loads += found.loads
    if found.failure == "skipped":
        template.asked_traits[:] = template.tried_traits
        template.patching.asked.clear()
        return
    template.experiments += 1
    if found.failure:
        return
    add_trials(template.patching, found.patching)
    shown = {*template.shown, *found.shown}
    template.shown[:] = sorted(shown)
    template.untested[:] = sorted({*template.untested, *found.untested})
    template.hidden[:] = sorted({*template.hidden, *found.hidden} - shown)
    template.tried_traits[:] = sorted({*template.tried_traits, *found.traits})
    for kind, use in found.uses.items():
        template.uses[kind] = max(template.uses[kind], use)
    if found.scripted_prices and found.scripted_prices not in template.scripted_prices:
        template.scripted_prices.append(found.scripted_prices)


def record_findings(tx: Transaction, found: Findings) -> None:
    """Store an experiment's findings, and raise the coverage of the pages that waited for them."""
    with templates.editing(tx, [found.template]) as known:
        if (template := known.get(found.template)) is None:
            return
        add_findings(template, found, tx.now)
    outcome = found.failure or "finished"
    tx.log("experiment", template=template.id, outcome=outcome, loads=found.loads)
    findings = TemplateFindings(template)
    # On a large template, the next pass does the rest.
    waiting = baselines.with_causes(tx, template.id, _DECIDED_BY_EXPERIMENTS)
    gaps = {each.id: planned_gap(each.baseline, findings, tx.settings.probe) for each in waiting}
    baselines.set_gaps(
        tx, [(s.id, s.revision, gaps[s.id]) for s in waiting if gaps[s.id] != s.cause]
    )
    baselines.drop_render_checks(tx, [target_id for target_id, gap in gaps.items() if not gap])


_DECIDED_BY_EXPERIMENTS = (
    GapCause.UNTRIED,
    GapCause.STREAM,
    GapCause.SIGNED,
    GapCause.LISTED,
    GapCause.RESTLESS,
)


def moved_fields(old: Baseline, new: Baseline, *, data_only: bool = False) -> set[int] | None:
    """Return the fields that differ between two renders, or None if their inputs do not pair up."""
    before, after = (
        {(made.id, made.answer.status): made for made in reversed(each.inputs)}
        for each in (old, new)
    )
    moved: set[int] = set()
    for key, made in after.items():
        if key not in before or made.obstacle == "stream":
            if made.is_foreign and not made.is_quoted:
                continue
            return None
        fields = differing(before[key].answer, made.answer).difference(made.token_fields)
        moved |= (
            fields.intersection(made.price_fields) if data_only and made.is_document else fields
        )
    return moved


def weigh_render(
    tx: Transaction, template: Template, old: Baseline, new: Baseline
) -> GapCause | None:
    """Compare two renders of a page. New content from the same watched fields is suspect."""
    if not (old.pages and new.pages):
        return None
    moved = moved_fields(old, new)
    if (old.content, old.prices) == (new.content, new.prices):
        _suspect(template, moved or set())
        return None
    hidden: Collection[int] = TemplateFindings(template).hidden_on(old)
    if moved is None or not moved.issubset(hidden):
        return None
    if moved and template.withdrawals < MOST_WITHDRAWALS:
        withdraw(template)
        names = sorted(template.field_names.get(number, "") for number in moved)
        tx.log("experiments_withdrawn", template=template.id, suspects=", ".join(names)[:500])
        return None
    return GapCause.UNEXPLAINED if old.prices != new.prices else None


def _suspect(template: Template, moved: set[int]) -> None:
    """Have fields tried that moved while their page did not, and that no experiment has tried."""
    suspects = (
        moved.intersection(template.untested[:]).difference(template.suspects) if moved else ()
    )
    if suspects and not template.pending and template.restarts < MOST_RESTARTS:
        template.restarts += 1
        template.suspects.extend(suspects)
        template.shown[:] = [number for number in template.shown if number not in suspects]
        template.experiments = 0
        del template.tried_traits[:], template.asked_traits[:]


def withdraw(template: Template) -> None:
    """Forget what was excused, so that every field counts until new experiments have ended."""
    template.withdrawals, template.experiments = template.withdrawals + 1, 0
    del template.hidden[:], template.tried_traits[:], template.asked_traits[:]
    template.ClearField("patching")
    for kind in [kind for kind, use in template.uses.items() if use != Findings.USE_DISPLAYED]:
        del template.uses[kind]


def revive_lost(tx: Transaction) -> None:
    """File a page of each untried template that no renderer is experimenting on."""
    with templates.editing(tx, templates.untried(tx)) as known:
        for template in known.values():
            if not 0 <= tx.now - template.asked_at < (LOST_AFTER if template.pending else MINUTE):
                template.pending, template.asked_at = 0, tx.now
                template.asked_traits[:] = template.tried_traits
                ids = [] if template.experiments else baselines.ids_in(tx, template.id, 1)
                rows = [row for row in targets.lock(tx, ids) if not row.strikes]
                edits = ((row, file_now(row, tx.now)) for row in rows if row.lease_token is None)
                targets.save(tx, edits, "its template is still to be experimented on")
