"""Finds out what new code does to a template's pages, by rendering a sample of them.

A page that is rendered with new scripts moves to a new template, so the pages that are left in the
old one are exactly those that the deploy may have made wrong.
"""

import asyncio
from functools import partial

from control.db import baselines, targets, templates
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.invalidation import actions
from control.model.deploys import DeployOutcome, deploys_since, sampled_moves
from control.model.target import Target
from control.model.transitions import file_first
from control.probe.checker import Checker
from control.probe.comparison import DOCUMENT_CODE, GONE, checksums_in, field_moves
from control.probe.experiments import moved_fields
from control.probe.fetcher import Fetcher, ProbeError, host_of
from prerender_core.inputs.requests import PageRequest
from prerender_core.settings.live import LiveSettings
from protos.baseline_pb2 import Baseline, Template

# A sample has at least the first number of pages, and more while they bring new traits.
SMALLEST_SAMPLE = 5
LARGEST_SAMPLE = 20
CANDIDATES = 250
CODES_KEPT = 32
MOVES_KEPT = 1000


def choose_sample(candidates: list[Subject]) -> list[int]:
    """Pick pages that between them have every trait, since a deploy may change only one branch."""
    chosen: list[int] = []
    met: set[int] = set()
    for subject in candidates:
        if len(chosen) < LARGEST_SAMPLE and not met.issuperset(subject.baseline.traits):
            chosen.append(subject.id)
            met.update(subject.baseline.traits)
    others = [subject.id for subject in candidates if subject.id not in chosen]
    return chosen + others[: max(0, SMALLEST_SAMPLE - len(chosen))]


def effect_of(old: Baseline, new: Baseline, template: Template) -> DeployOutcome:
    """Say what new code did to one page."""
    if (old.content, old.prices, bool(old.pages)) == (new.content, new.prices, bool(new.pages)):
        return DeployOutcome.HARMLESS
    moved = moved_fields(old, new, data_only=True)
    is_same_data = moved is not None and not (old.rule or moved.difference(template.hidden))
    if is_same_data and new.pages and old.prices != new.prices:
        return DeployOutcome.PRICES_CHANGED
    return DeployOutcome.CONTENT_CHANGED


def notice(tx: Transaction, found: dict[tuple[str, int], Subject]) -> None:
    """File a sample for each template and new code. `found` has a page that showed each."""
    with templates.editing(tx, {name for name, _ in found}) as known:
        for (name, code), witness in found.items():
            template = known.get(name)
            if template is None or code in deploys_since(witness.baseline, template):
                continue
            template.new_code[:] = [*template.new_code[-CODES_KEPT:], code]
            del template.successors[:]
            sample = [witness.id]
            if template.deploy_outcome != DeployOutcome.SAMPLING:
                ids = [witness.id, *baselines.ids_in(tx, name, CANDIDATES)]
                sample += choose_sample(baselines.subjects(tx, ids))
                del template.deploy_sample[:]
                template.deploy_compared = 0
            template.deploy_noticed_at = tx.now
            template.deploy_outcome, template.deploy_applied = DeployOutcome.SAMPLING, ""
            rows = targets.lock(tx, sorted(set(sample).difference(template.deploy_sample)))
            template.deploy_sample.extend(row.id for row in rows)
            edits = ((row, file_first(row, tx.now)) for row in rows)
            targets.save(tx, edits, "a sample of a new script bundle")
            tx.log("bundle_changed", route=template.route, template=name, sample=len(rows))


def note_render(
    tx: Transaction, template: Template, target_id: int, old: Baseline, new: Baseline
) -> None:
    """Weigh any page of the template that is rendered after its deploy, sampled or not."""
    if not template.new_code:
        return
    is_sampled = target_id in template.deploy_sample
    if is_sampled:
        template.deploy_sample.remove(target_id)
    if new.template and not has_same_code(old, new):
        template.deploy_compared += 1
        if is_sampled:
            _note_successor(template, old, new)
        effect = effect_of(old, new, template)
        # Outside the sample, other content is most likely other data, which checks find.
        if effect is DeployOutcome.PRICES_CHANGED or (
            is_sampled and effect is not DeployOutcome.HARMLESS
        ):
            _worsen(template, effect)
    _close_if_done(template)
    tx.made_work_due |= template.deploy_outcome != template.deploy_applied


def _note_successor(template: Template, old: Baseline, new: Baseline) -> None:
    """Note where a sampled page went, and keep the moves that it shares with the others."""
    by_kind = {made.kind: made for made in reversed(new.inputs)}
    moves = {
        move
        for was in old.inputs
        if (made := by_kind.get(was.kind))
        for move in field_moves(was.answer, made.answer)
    }
    if template.successors:
        moves &= sampled_moves(template)
    del template.deploy_moves[:]
    for field, before, after in sorted(moves)[:MOVES_KEPT]:
        template.deploy_moves.add(field=field, before=before, after=after)
    if new.template not in template.successors:
        template.successors.append(new.template)


def has_same_code(old: Baseline, new: Baseline) -> bool:
    return new.template == old.template and _script_names(old) == _script_names(new)


def _script_names(baseline: Baseline) -> list[int | None]:
    documents = (made.answer for made in baseline.inputs if made.is_document)
    return [checksums_in(answer).get(DOCUMENT_CODE) for answer in documents][:1]


def _worsen(template: Template, outcome: DeployOutcome) -> None:
    both = DeployOutcome(template.deploy_outcome), outcome
    template.deploy_outcome = max(both, key=list(DeployOutcome).index)


def _close_if_done(template: Template) -> None:
    if template.deploy_sample or template.deploy_outcome != DeployOutcome.SAMPLING:
        return
    # Where the prices are in the scripts themselves, a sample says nothing of the other pages.
    has_prices = len(template.scripted_prices) > template.has_priced_inputs
    is_harmless = template.deploy_compared and not has_prices
    _worsen(template, DeployOutcome.HARMLESS if is_harmless else DeployOutcome.CONTENT_CHANGED)


class Deploys:
    def __init__(self, store: Store, settings: LiveSettings, fetcher: Fetcher) -> None:
        self._store = store
        self._settings = settings
        self._fetcher = fetcher
        self._turn = asyncio.Lock()

    async def look(self, checker: Checker) -> None:
        """Check the code of one page of each template, which finds a deploy ahead of a pass."""
        after = ""
        while ids := await self._store.read(templates.witnesses, after):
            found = {}
            after = max(ids)
            for subject in await checker.load(partial(baselines.subjects, ids=[*ids.values()])):
                if (code := (await checker.check_code(subject)).new_code) is not None:
                    found[subject.baseline.template, code] = subject
            if found:
                await self._store.write(notice, found)

    async def conclude(self) -> None:
        """Apply each judged deploy to its template's pages. Its record is closed afterwards."""
        store = self._store
        async with self._turn:
            for template in await store.read(templates.with_open_deploys):
                if template.deploy_outcome == DeployOutcome.SAMPLING:
                    await store.write(_drop_finished, template.id)
                    continue
                outcome = DeployOutcome(template.deploy_outcome)
                if outcome is DeployOutcome.HARMLESS and await self._lost_stylesheets(template):
                    outcome = DeployOutcome.STYLESHEETS_GONE
                if outcome is not DeployOutcome.HARMLESS:
                    pages = baselines.of_template(template.id) & targets.rendered_between(
                        0, template.deploy_noticed_at + 1e-6
                    )
                    await store.walk(pages, partial(_refresh, outcome))
                await store.write(_close, template.id, template.deploy_noticed_at, outcome)

    async def _lost_stylesheets(self, template: Template) -> bool:
        served = self._settings.current.served
        for url in (url for url in template.stylesheets if served.first_party(host_of(url))):
            try:
                reply = await self._fetcher.fetch(PageRequest("GET", url, {}))
            except ProbeError:
                continue
            # A single-page app's server answers with its shell for a file that is gone.
            is_shell = reply.status == 200 and "html" in reply.header("content-type")
            if is_shell or reply.status in GONE:
                return True
        return False


def _refresh(outcome: DeployOutcome, tx: Transaction, rows: list[Target]) -> int:
    if outcome is DeployOutcome.PRICES_CHANGED:
        actions.mark_changed(tx, rows, "a new script bundle changes its prices")
    else:
        actions.revalidate(tx, rows, "a new script bundle")
    return len(rows)


def _drop_finished(tx: Transaction, name: str) -> None:
    """Stop waiting for sampled pages whose render failed, or that are gone."""
    with templates.editing(tx, [name]) as known:
        for template in known.values():
            template.deploy_sample[:] = [
                row.id
                for row in targets.find_ids(tx, template.deploy_sample)
                if row.lease_token is not None or (row.due_at <= tx.now and not row.strikes)
            ]
            _close_if_done(template)


def _close(tx: Transaction, name: str, noticed_at: float, outcome: DeployOutcome) -> None:
    with templates.editing(tx, [name]) as known:
        for template in known.values():
            if template.deploy_noticed_at == noticed_at:
                _worsen(template, outcome)
                template.deploy_applied = outcome
                tx.log("bundle_judged", route=template.route, template=name, outcome=outcome)
