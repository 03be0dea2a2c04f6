"""What can be patched on one URL, or what became of its last change, in words."""

from control.db import baselines, patches, templates
from control.db.transaction import Transaction
from control.model.patches import Proofs
from control.model.target import Target
from prerender_core.patching.substitutions import SWITCH
from prerender_core.patching.values import AMOUNT, AVAILABILITY, COUNT, kept_values, shape_of
from protos.baseline_pb2 import Baseline, Template


def describe_patching(tx: Transaction, target: Target) -> str:
    stored = baselines.load(tx, [target.id]).get(target.id)
    if stored is None or not (known := templates.load(tx, [stored.baseline.template])):
        return ""
    baseline, [template] = stored.baseline, known.values()
    if mismatch := patches.mismatches(tx).get(template.id):
        return f"off for its template, since a render of {mismatch.key} did not match its patch"
    if target.patched_at is not None:
        return "it is served from a patch, which its render will test"
    if not tx.settings.serve.patch:
        return "serve.patch is off"
    if baseline.not_patched:
        return f"its change was not patched: {baseline.not_patched}"
    if fields := _patchable(template, baseline, tx.settings.devices.default[0]):
        return f"can be patched: {', '.join(fields)}"
    shape = shape_of(kept_values(baseline.inputs))
    refusals = (each.refusal for each in template.patching.findings.ranges if each.shape == shape)
    refusal = next(filter(None, refusals), None)
    return (
        f"a change needs a render: in a trial, {refusal}" if refusal else "a change needs a render"
    )


def _patchable(template: Template, baseline: Baseline, device: str) -> list[str]:
    proofs, shape = Proofs(template.patching.findings), shape_of(kept_values(baseline.inputs))
    found = {}
    for kind in (AMOUNT, COUNT, AVAILABILITY):
        for proof in proofs.meeting(shape, device, kind, baseline.traits):
            for field in proof.fields or [SWITCH]:
                if (allowed := proofs.ranges[shape, field]).low <= allowed.high:
                    name = template.field_names.get(field, "a field")
                    values = f"{name} from {allowed.low:.15g} to {allowed.high:.15g}"
                    found[field] = "availability" if field == SWITCH else values
    return list(found.values())
