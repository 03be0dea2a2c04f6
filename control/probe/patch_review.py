"""Tests a patched page against the render that replaces it."""

import gzip
from collections.abc import Sequence

from control.db import pages, patches, telemetry
from control.db.patches import Mismatch
from control.db.transaction import Transaction
from control.model.page import Pages
from control.model.target import Target
from control.probe.comparison import expected
from control.probe.coverage import TemplateFindings
from control.probe.experiments import moved_fields
from control.probe.verdicts import copy_of
from prerender_core.patching.comparison import difference
from prerender_core.wording import one_line
from protos.baseline_pb2 import Baseline, Template
from protos.render_pb2 import DeviceResult


def find_differences(
    tx: Transaction, row: Target, stored: Pages, devices: Sequence[DeviceResult]
) -> dict[int, str]:
    """If a result replaces patches, return how it differs from them, under the URL's id."""
    found = None
    for each in devices:
        page = stored.get(each.device)
        if page and page.patched_by and page.generation == row.generation and each.snapshot.gzip:
            found = found or ""
            if not found and page.digest != each.snapshot.digest:
                patched = pages.html(tx, row.id, each.device)
                found = difference(patched, gzip.decompress(each.snapshot.gzip))
    return {} if found is None else {row.id: found}


def judge_patch(
    tx: Transaction, row: Target, found: str, template: Template, old: Baseline, new: Baseline
) -> None:
    """A difference is a mismatch unless the render was given other data than the patch was."""
    patched = copy_of(old)
    for made in patched.inputs:
        made.answer.CopyFrom(expected(made))
    moved = moved_fields(patched, new)
    if not found:
        telemetry.count(tx, {"patches_confirmed": 1})
    elif moved is not None and moved <= TemplateFindings(template).hidden_on(old):
        patches.add_mismatch(tx, Mismatch(template.id, tx.now, row.key, one_line(found, 500)))
        telemetry.count(tx, {"patch_mismatches": 1})
        tx.log("patch_mismatch", key=row.key, template=template.id, reason=found)
