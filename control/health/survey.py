from collections.abc import Mapping
from typing import NamedTuple

from control.health.queue import read_queue
from control.ledger.disk import share_used
from control.ledger.status import read_status
from control.store import Transaction
from control.telemetry import nodes, series
from control.telemetry.nodes import Heard
from control.telemetry.series import Totals
from control.timestamps import moment_of
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import DAY, HOUR, MINUTE
from prerender_core.telemetry.catalogue import RENDER_CAPACITY
from prerender_core.telemetry.companion import node_name
from protos.admin_pb2 import Status
from protos.operations_pb2 import Queue
from protos.probe_pb2 import ProbeStatus


class Local(NamedTuple):
    """What this control plane knows and the store does not."""

    capacity: float
    ignored_overrides: Mapping[str, str]
    probe: ProbeStatus


class Survey(NamedTuple):
    now: float
    settings: Settings
    status: Status
    queue: Queue
    probe: ProbeStatus
    nodes: list[Heard]
    has_renderers: bool
    disk_share: float
    """Of the store's limit, or 0 if none is known."""
    ignored_overrides: Mapping[str, str]
    quarter_hour: Totals
    hour: Totals
    day: Totals

    @property
    def living(self) -> list[Heard]:
        return [node for node in self.nodes if not node.silent]

    @property
    def oldest_change_seconds(self) -> float:
        status = self.status
        return max(0, self.now - moment_of(status.oldest_changed_at)) if status.due_changed else 0


def take_survey(tx: Transaction, local: Local) -> Survey:
    heard = nodes.heard(tx)
    capacity = local.capacity + sum(
        node.total(RENDER_CAPACITY) or 0
        for node in heard
        if not node.silent and node.report.name != node_name("control")
    )
    return Survey(
        now=tx.now,
        settings=tx.settings,
        status=read_status(tx),
        queue=read_queue(tx, capacity),
        probe=local.probe,
        nodes=heard,
        has_renderers=capacity > 0,
        disk_share=share_used(tx),
        ignored_overrides=local.ignored_overrides,
        quarter_hour=series.totals(tx, 15 * MINUTE),
        hour=series.totals(tx, HOUR),
        day=series.totals(tx, DAY),
    )
