"""Recalls the pages that one device was given from another, once their template has been parted."""

from functools import partial

from control.db import baselines, pages, sharing, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.page import summarised
from control.model.target import Target
from control.model.transitions import file_now
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from protos.sharing_pb2 import DeviceSamples

# Another control plane may have been the one that found the difference.
LOOK_EVERY = 1.0


class CopyRecaller:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock

    async def run(self) -> None:
        await repeat("copies", Alarm(self._clock), self._look)

    async def _look(self) -> float:
        await recall_copies(self._store)
        return self._clock.now() + LOOK_EVERY


async def recall_copies(store: Store) -> None:
    for template, samples in (await store.read(sharing.being_recalled)).items():
        await store.walk(baselines.of_template(template), partial(_recall, samples))
        await store.write(sharing.end_recall, template, withdrew=samples.withdraws_copies)


def _recall(samples: DeviceSamples, tx: Transaction, rows: list[Target]) -> int:
    """File the URLs whose devices have had one page since before the parting."""
    stored, edits, withdrawn = pages.load(tx, [row.id for row in rows]), [], []
    for row in rows:
        own, first = stored[row.id], stored[row.id].get(samples.devices[0])
        copies = [
            page
            for device, page in own.items()
            if first
            and device in samples.devices[1:]
            and page.digest == first.digest
            and page.rendered_at <= samples.parted_at
        ]
        if copies and samples.withdraws_copies:
            withdrawn += [own.pop(page.device) for page in copies]
        if copies:
            filed = file_now(row, tx.now)
            edits.append((row, summarised(filed, own, tx.settings.devices.default, tx.now)))
    pages.delete_devices(tx, withdrawn)
    targets.save(tx, edits, f"its template's devices differ at {samples.parted_by}")
    return len(edits)
