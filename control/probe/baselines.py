"""Makes the baselines of a batch of results."""

from collections.abc import Sequence
from zlib import crc32

from control.db import baselines
from control.db.transaction import Transaction
from control.model.target import Target
from control.probe.learning import Learner
from control.probe.rules import Rulebook, path_of
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import DeviceResult


class BaselineWriter:
    """Collects the baselines of a batch of results, to commit with their pages."""

    def __init__(self, tx: Transaction, ids: Sequence[int]) -> None:
        self._tx = tx
        self._learner = Learner(Rulebook(tx.settings), tx.now)
        self._old = baselines.load(tx, ids)
        self._new: dict[Target, Baseline | None] = {}

    def rendered(self, row: Target, devices: Sequence[DeviceResult], *, whole: bool) -> None:
        """While one device keeps an older page, the older baseline has to stay too."""
        old = self._old.get(row.id)
        if devices and (whole or old is None):
            new = self._learner.after_render(old, row.key, devices)
            if new or old:
                self._new[row] = new

    def flush(self) -> None:
        if not self._new:
            return
        baselines.put(self._tx, ((row.id, new, 0) for row, new in self._new.items() if new))
        if dropped := [row.id for row, new in self._new.items() if new is None]:
            baselines.delete(self._tx, dropped)
        rewired = {
            row: _requests(new)
            for row, new in self._new.items()
            if _requests(new) != _requests(self._old.get(row.id))
        }
        if rewired:
            watched = [
                (row.id, request, crc32(path_of(row.key).encode()))
                for row, requests in rewired.items()
                for request in requests
            ]
            baselines.set_requests(self._tx, [row.id for row in rewired], watched)


def _requests(baseline: Baseline | None) -> set[int]:
    watches = baseline.watches if baseline and not baseline.rule else ()
    return {watch.id for watch in watches if not watch.is_document}
