"""The baseline that a render leaves, which commits with its pages."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from zlib import crc32

from control.db import baselines, templates
from control.db.baselines import StoredBaseline
from control.db.transaction import Transaction
from control.model.coverage import GapCause
from control.model.target import Target
from control.probe import claims, deploys, experiments
from control.probe.comparison import differing
from control.probe.coverage import TemplateFindings, planned_gap
from control.probe.patch_review import PatchComparison, judge_patch
from control.probe.rules import Rulebook, path_of
from control.probe.watches.learning import watch_requests, watch_rule
from protos.baseline_pb2 import Baseline, Template
from protos.inputs_pb2 import Experiment, Input, Script
from protos.render_pb2 import DeviceResult

MAX_STYLESHEETS = 20

# What a check found out about a page, which its next render does not disprove.
_LASTING = (
    GapCause.REFUSED,
    GapCause.FAILING,
    GapCause.RESTLESS,
    GapCause.COUNTER,
    GapCause.DISPUTED,
    GapCause.UNEXPLAINED,
)


class BaselineWriter:
    """Collects the baselines of a batch of results, and what they show about their templates."""

    def __init__(self, tx: Transaction, ids: Sequence[int]) -> None:
        self.experiments: dict[int, Experiment] = {}
        """After `flush`, those to ask the renderers for, by the URL's id."""
        self.patch_comparisons: dict[int, PatchComparison] = {}
        """By the id of each URL whose patches a result replaces."""
        self._tx = tx
        self._book = Rulebook(tx.settings)
        self._old = baselines.load(tx, ids)
        self._new: dict[Target, tuple[Baseline | None, Sequence[DeviceResult]]] = {}

    def rendered(
        self, row: Target, devices: Sequence[DeviceResult], granted_at: float, *, whole: bool
    ) -> float | None:
        """Take a URL's results, and return its `checked_at`.

        While one device keeps an older page, the old baseline stays.
        """
        old = self._old.get(row.id)
        if not (devices and (whole or old is None)):
            return row.checked_at
        new = baseline_after(old and old.baseline, row, devices, self._book, self._tx.now)
        if new or old:
            self._new[row] = new, devices
        return granted_at if new and (new.inputs or new.watches or new.rule) else None

    def flush(self) -> None:
        if not self._new:
            return
        tx = self._tx
        names = {each.baseline.template for each in self._old.values()}
        names |= {new.template for new, _ in self._new.values() if new}
        with templates.editing(tx, names) as known:
            written = [
                (row.id, new, self._learn(row, new, devices, known), _has_offers(devices))
                for row, (new, devices) in self._new.items()
                if new
            ]
        baselines.put_rendered(tx, written)
        had_gaps = (row.id for row in self._new if row.id in self._old and self._old[row.id].cause)
        baselines.drop_render_checks(tx, list(had_gaps))
        if dropped := [row.id for row, (new, _) in self._new.items() if new is None]:
            baselines.delete(tx, dropped)
        rewired = {
            row: requests
            for row, (new, _) in self._new.items()
            if (requests := _requests(new))
            != _requests(self._old[row.id].baseline if row.id in self._old else None)
        }
        if rewired:
            watched = [
                (row.id, request, crc32(path_of(row.key).encode()))
                for row, requests in rewired.items()
                for request in requests
            ]
            baselines.set_requests(tx, [row.id for row in rewired], watched)

    def _learn(
        self,
        row: Target,
        new: Baseline,
        devices: Sequence[DeviceResult],
        known: dict[str, Template],
    ) -> GapCause | None:
        """Bring the page's templates up to date, and return the page's gap in coverage."""
        tx, lasting = self._tx, None
        old = self._old.get(row.id) or StoredBaseline(Baseline(), None)
        if before := known.get(old.baseline.template):
            deploys.note_render(tx, before, row.id, old.baseline, new)
        if not new.template:
            return planned_gap(new, TemplateFindings(Template()), tx.settings.probe)
        if (template := known.get(new.template)) is None:
            template = known[new.template] = _new_template(row, new, devices)
        # A script may get a new name and keep its bytes, which makes no new template.
        elif (scripts := _scripts_of(devices)) != template.scripts[:]:
            del template.scripts[:]
            template.scripts.extend(scripts)
        if (compared := self.patch_comparisons.get(row.id)) and not new.rule:
            judge_patch(tx, row, compared, known, old.baseline, new)
        if template is before and not new.rule:
            lasting = old.cause if old.cause in _LASTING else None
            _count_disputes(old.baseline, new, set(template.hidden), lasting)
            lasting = experiments.weigh_render(tx, template, old.baseline, new) or lasting
        if (
            new.pages
            and not new.rule
            and (asked := experiments.ask(template, new, row.key, tx.now))
        ):
            self.experiments[row.id] = asked
            experiments.add_names(template, devices)
        return planned_gap(new, TemplateFindings(template), tx.settings.probe) or lasting


def baseline_after(
    old: Baseline | None, row: Target, devices: Sequence[DeviceResult], book: Rulebook, now: float
) -> Baseline | None:
    """Return the baseline of a render, or None if there is nothing to keep."""
    match, settings = book.find(row.key), book.settings.probe
    snapshots = [device.snapshot for device in devices if device.HasField("snapshot")]
    new = Baseline(pages=[each.digest for each in snapshots], vouches=True, rendered_at=now)
    if not (match or settings.learn):
        return None
    if all(device.observations.HasField("record") for device in devices):
        _take_records(new, row.route, devices, only_documents=match is not None)
    elif not match:
        new.recipe = book.learned_recipe
        watch_requests(new, devices, settings)
    if match:
        watch_rule(new, old, match, devices)
    if old and (old.awaits_render or old.mismatch):
        stated = [new.offers, *(watch.answer.offers for watch in new.watches)]
        found = (claims.disagreement(s.facts.offers, each) for each in stated for s in snapshots)
        new.mismatch = next(filter(None, found), "")
    return new


def template_id(route: str, by_device: Iterable[int]) -> str:
    """Name the template of a route's page, given `InputRecord.template` for each device."""
    identity = repr((route, sorted(set(by_device))))
    return blake2b(identity.encode(), digest_size=6).hexdigest()


def _take_records(
    new: Baseline, route: str, devices: Sequence[DeviceResult], *, only_documents: bool
) -> None:
    records = [device.observations.record for device in devices]
    new.template = template_id(route, (record.template for record in records))
    # A deploy may change what one device shows, and not the others.
    new.content = sum({record.content for record in records}) % 2**32
    new.prices = sum({record.prices for record in records}) % 2**32
    new.traits.extend(sorted({trait for record in records for trait in record.traits[:]}))
    seen: dict[tuple[int, int], Input] = {}
    for made in (made for record in records for made in record.inputs[:]):
        twin = seen.setdefault((made.id, made.answer.status), made)
        is_new = twin is made or made.varies_by_device or differing(twin.answer, made.answer)
        if is_new and (made.is_document or not only_documents):
            new.inputs.append(made)
    if not only_documents:
        new.partial = any(record.truncated for record in records)
        shown = [offer for device in devices for offer in device.snapshot.facts.offers]
        new.offers.extend(devices[0].observations.document_offers or shown)


def _new_template(row: Target, new: Baseline, devices: Sequence[DeviceResult]) -> Template:
    return Template(
        id=new.template,
        route=row.route,
        example=row.key,
        scripts=_scripts_of(devices),
        stylesheets=devices[0].observations.stylesheets[:MAX_STYLESHEETS],
        has_priced_inputs=any(made.price_fields for made in new.inputs),
    )


def _scripts_of(devices: Sequence[DeviceResult]) -> list[Script]:
    ran = {s.url: s for device in devices for s in device.observations.record.scripts[:]}
    return [ran[url] for url in sorted(ran)]


def _count_disputes(old: Baseline, new: Baseline, hidden: set[int], cause: GapCause | None) -> None:
    """Count the inputs for which a check saw a change, and this render did not."""
    by_id = {was.id: was for was in reversed(old.inputs)}
    by_kind = {was.kind: was for was in reversed(old.inputs)}
    for made in new.inputs:
        was = by_id.get(made.id) or by_kind.get(made.kind)
        if was and was.HasField("latest"):
            alarm = differing(was.answer, was.latest) - hidden - set(made.token_fields)
            is_borne_out = made.answer.status != was.answer.status or (
                made.answer.status == was.latest.status
                and not alarm.isdisjoint(differing(was.answer, made.answer))
            )
            made.disputes = 0 if is_borne_out else was.disputes + 1
        elif was and cause is GapCause.DISPUTED:
            made.disputes = was.disputes


def _has_offers(devices: Sequence[DeviceResult]) -> bool:
    return any(device.snapshot.facts.offers for device in devices)


def _requests(baseline: Baseline | None) -> set[int]:
    """Return the ids of a page's requests. Its document is among them, for hints."""
    if baseline is None:
        return set()
    return baselines.requests_in(baseline) | {made.id for made in baseline.inputs[:1]}
