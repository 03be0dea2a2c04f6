"""Everything that the health checks look at, from one snapshot, and the shape of what they say."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from control.db import telemetry
from control.db.transaction import Transaction
from control.maintenance.disk import share_used
from control.model.timestamps import moment_of
from control.model.traffic import NodeState, Totals
from control.reports.status import read_queue, read_status
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import DAY, HOUR, MINUTE
from prerender_core.telemetry.catalogue import RENDER_CAPACITY
from prerender_core.telemetry.companion import node_name
from protos.admin_pb2 import Status
from protos.operations_pb2 import Queue, SearchUrlsRequest
from protos.probe_pb2 import ProbeStatus


class LocalFacts(NamedTuple):
    """What this control plane knows and the store does not."""

    capacity: float
    ignored_overrides: Mapping[str, str]
    probe: ProbeStatus
    store_damage: str = ""


class Survey(NamedTuple):
    now: float
    settings: Settings
    status: Status
    queue: Queue
    probe: ProbeStatus
    nodes: list[NodeState]
    has_renderers: bool
    disk_share: float
    """Of the store's limit, or 0 if none is known."""
    ignored_overrides: Mapping[str, str]
    quarter_hour: Totals
    hour: Totals
    day: Totals
    store_damage: str = ""

    @property
    def living(self) -> list[NodeState]:
        return [node for node in self.nodes if not node.silent]

    @property
    def oldest_change_seconds(self) -> float:
        status = self.status
        return max(0, self.now - moment_of(status.oldest_changed_at)) if status.due_changed else 0


def take_survey(tx: Transaction, local: LocalFacts) -> Survey:
    heard = telemetry.nodes(tx)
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
        quarter_hour=telemetry.totals(tx, 15 * MINUTE),
        hour=telemetry.totals(tx, HOUR),
        day=telemetry.totals(tx, DAY),
        store_damage=local.store_damage,
    )


class Level(IntEnum):
    OK = 0
    UNKNOWN = 1
    WATCH = 2
    BAD = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class CheckResult(NamedTuple):
    level: Level
    figure: str
    detail: str
    advice: str = ""
    """Shown only when the level is watch or bad."""
    urls: SearchUrlsRequest | None = None
    """The search that finds the URLs behind the figure."""


def unknown(detail: str) -> CheckResult:
    return CheckResult(Level.UNKNOWN, "no data", detail)


def grade(value: float, *, watch: float, bad: float = float("inf")) -> Level:
    return Level.BAD if value >= bad else Level.WATCH if value >= watch else Level.OK


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")
