"""Tests a patched page against the render that replaces it."""

import gzip
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from control.db import deltas, patches, telemetry
from control.db.patches import Mismatch
from control.db.transaction import Transaction
from control.model.page import Pages
from control.model.target import Target
from control.probe.comparison import DOCUMENT_CODE, expected
from control.probe.coverage import TemplateFindings
from control.probe.deploys import has_same_code
from control.probe.experiments import moved_fields
from control.probe.verdicts import copy_of
from prerender_core.patching.comparison import difference, difference_in_words
from prerender_core.wording import one_line
from protos.baseline_pb2 import Baseline, Template
from protos.render_pb2 import DeviceResult


class PatchComparison(NamedTuple):
    """How a render differs from the patch that it replaces. Each text is empty if it does not."""

    template: str
    """The template whose proofs made the patch."""
    in_markup: str = ""
    in_words: str = ""


def compare_with_patches(
    tx: Transaction, row: Target, stored: Pages, devices: Sequence[DeviceResult]
) -> dict[int, PatchComparison]:
    """If a result replaces patches, return how it compares with them, under the URL's id."""
    found = None
    for each in devices:
        page, rendered = stored.get(each.device), each.snapshot
        if page and page.patched_by and page.generation == row.generation and rendered.gzip:
            found = found or PatchComparison(page.patched_by)
            if not found.in_words and page.digest != rendered.digest:
                html, markdown = (deltas.whole_body(tx, digest) for digest in page.digests)
                found = found._replace(
                    in_markup=found.in_markup or difference(html, gzip.decompress(rendered.gzip)),
                    in_words=difference_in_words(markdown, gzip.decompress(rendered.markdown.gzip)),
                )
    return {} if found is None else {row.id: found}


def judge_patch(
    tx: Transaction,
    row: Target,
    compared: PatchComparison,
    known: Mapping[str, Template],
    old: Baseline,
    new: Baseline,
) -> None:
    """A difference is a mismatch unless the render had other code or data than the patch."""
    if compared.template != new.template:
        return
    template, before = known[new.template], known.get(old.template, Template())
    excused = TemplateFindings(template).hidden_on(old) | {
        DOCUMENT_CODE,
        *(each.field for each in before.deploy_moves),
    }
    patched = copy_of(old)
    for made in patched.inputs:
        made.answer.CopyFrom(expected(made))
    moved = moved_fields(patched, new)
    # A page from before a deploy keeps the old build's classes and files.
    found = compared.in_markup if has_same_code(old, new) else compared.in_words
    if not found:
        telemetry.count(tx, {"patches_confirmed": 1})
    elif moved is not None and moved <= excused:
        patches.add_mismatch(tx, Mismatch(template.id, tx.now, row.key, one_line(found, 500)))
        telemetry.count(tx, {"patch_mismatches": 1})
        tx.log("patch_mismatch", key=row.key, template=template.id, reason=found)
