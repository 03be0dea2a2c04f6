"""Compares each result's devices, and accepts only the copies that samples vouch for."""

from collections.abc import Iterable, Sequence

from control.db import sharing
from control.db.transaction import Transaction
from control.model.jobs import Grant
from control.model.page import Pages
from control.model.sharing import Sharing, add_sample, covers, is_enabled, sharing_of, with_one_page
from control.model.target import Target
from control.probe.baselines import template_id
from prerender_core.likeness import Likeness, likeness_of, may_be_copied
from protos.render_pb2 import DeviceResult, Result
from protos.sharing_pb2 import SharingPermit


class DeviceComparer:
    def __init__(self, tx: Transaction, results: Iterable[tuple[Grant, Result]]) -> None:
        self.permits: dict[int, SharingPermit] = {}
        """For the renderers, by job."""
        self._tx = tx
        self._templates = {
            grant.token: template_id(grant.route, [result.devices[0].observations.record.template])
            for grant, result in results
            if is_enabled(tx.settings) and _is_comparable(grant, result)
        }
        self._samples = sharing.lock(tx, set(self._templates.values())) if self._templates else {}
        self._before = {
            template: (it.SerializeToString(), (it.parted_by, it.withdraws_copies))
            for template, it in self._samples.items()
        }

    def devices_of(
        self, grant: Grant, row: Target, result: Result, stored: Pages
    ) -> Sequence[DeviceResult] | None:
        """Return what each device saw, or None if the result has copies that may be wrong."""
        results, tx = result.devices[:], self._tx
        has_copies = any(each.is_copy for each in results)
        template = self._templates.get(grant.token)
        if template is None:
            if has_copies:
                self._answer(grant, results[0], None)
            return None if has_copies else results
        samples = self._samples[template]
        if has_copies:
            if covers(samples, grant.devices, results[0].observations.record.traits[:]):
                return with_one_page(results)
            self._answer(grant, results[0], None)
            return None
        likeness, was_parted = likeness_of(results), bool(samples.parted_by)
        digests = {stored[device].digest if device in stored else None for device in grant.devices}
        had_one_page = len(digests) == 1 and None not in digests
        add_sample(samples, row, results, likeness, tx.now, had_one_page=had_one_page)
        if sharing_of(samples, grant.devices) is Sharing.SHARED:
            self._answer(grant, results[0], samples.traits)
        elif samples.was_shared:
            self._answer(grant, results[0], None)
        if samples.parted_by and not was_parted:
            tx.log("devices_parted", key=row.key, template=template, by=likeness.name.lower())
        # Markdown follows the layout, and would change whenever a copy gave way to a sample.
        if likeness is Likeness.SAME:
            for other in results[1:]:
                other.snapshot.markdown.CopyFrom(results[0].snapshot.markdown)
        return results

    def flush(self) -> None:
        changed = []
        for template, samples in self._samples.items():
            data, recall = self._before[template]
            if samples.SerializeToString() != data:
                is_news = (samples.parted_by, samples.withdraws_copies) != recall
                changed.append((template, samples, is_news and samples.was_shared))
        if changed:
            sharing.save(self._tx, changed)

    def _answer(self, grant: Grant, first: DeviceResult, traits: Iterable[int] | None) -> None:
        self.permits[grant.token] = SharingPermit(
            route=grant.route,
            template=first.observations.record.template,
            traits=traits,
            is_revoked=traits is None,
        )


def _is_comparable(grant: Grant, result: Result) -> bool:
    has_every_device = tuple(each.device for each in result.devices) == grant.devices
    return len(grant.devices) > 1 and has_every_device and may_be_copied(result.devices[0])
