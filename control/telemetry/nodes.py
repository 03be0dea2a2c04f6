"""Heartbeats: who is alive, and their latest figures."""

from typing import NamedTuple

from control.store import Transaction
from control.telemetry import series
from control.telemetry.traffic import growth
from control.timestamps import timestamp
from prerender_core.errors import BadRequestError
from prerender_core.settings.values import DAY, HOUR
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.catalogue import Metric, is_declared
from protos.edge_pb2 import NodeReport
from protos.operations_pb2 import Node

MISSED_HEARTBEATS = 3
SILENCE_SHOWN_FOR = HOUR
# Longer than that, because a node that comes back is counted from its last report.
REPORT_KEPT_FOR = DAY
MOST_REPORT_BYTES = 2 << 20


class Heard(NamedTuple):
    report: NodeReport
    seen_at: float
    silent: bool

    def total(self, metric: Metric, *labels: str) -> float | None:
        """Over the series that start with these labels, or None if there are none."""
        values = [
            sample.value
            for sample in self.report.samples
            if sample.metric == metric.name and tuple(sample.labels[: len(labels)]) == labels
        ]
        return sum(values) if values else None

    def summary(self) -> Node:
        report = self.report
        return Node(
            name=report.name,
            role=report.role,
            host=report.host,
            started_at=timestamp(report.started_at),
            seen_at=timestamp(self.seen_at),
            silent=self.silent,
            loop_lag_p99_seconds=self.total(catalogue.LOOP_LAG_SECONDS, "p99"),
            memory_bytes=self.total(catalogue.MEMORY_BYTES) or 0,
            requests=self.total(catalogue.REQUESTS) or 0,
            settings_refused=report.settings_refused,
            awaiting_restart=report.awaiting_restart,
        )


def record(tx: Transaction, sent: NodeReport) -> None:
    if not (sent.name and sent.name.isprintable()) or sent.ByteSize() > MOST_REPORT_BYTES:
        raise BadRequestError("a heartbeat needs a name, and must be smaller than 2 MB")
    report = NodeReport()
    report.CopyFrom(sent)
    del report.samples[:]
    report.samples.extend(sample for sample in sent.samples if is_declared(sample))

    query = "SELECT report FROM nodes WHERE name = :name FOR UPDATE"
    before = NodeReport.FromString(tx.db.value(query, name=report.name) or b"")
    if before.started_at != report.started_at:
        before = NodeReport()
    if before.leaving:  # its farewell overtook this one
        return
    series.add(tx, growth(before.samples, report.samples))
    tx.db.run(
        "INSERT INTO nodes VALUES (:name, :now, :report)"
        " ON CONFLICT (name) DO UPDATE SET seen_at = :now, report = :report",
        name=report.name,
        now=tx.now,
        report=report.SerializeToString(),
    )


def heard(tx: Transaction) -> list[Heard]:
    """The living, and the silent that nothing has replaced."""
    nodes = []
    for blob, seen_at in tx.db.rows(
        "SELECT report, seen_at FROM nodes WHERE seen_at > :since ORDER BY name",
        since=tx.now - SILENCE_SHOWN_FOR,
    ):
        report = NodeReport.FromString(blob)
        if not report.leaving:
            silent = tx.now - seen_at > MISSED_HEARTBEATS * max(report.interval_seconds, 1)
            nodes.append(Heard(report, seen_at, silent))
    return [node for node in nodes if not any(_replaces(other, node) for other in nodes)]


def prune(tx: Transaction) -> None:
    tx.db.run("DELETE FROM nodes WHERE seen_at < :before", before=tx.now - REPORT_KEPT_FOR)


def _replaces(new: Heard, old: Heard) -> bool:
    return (
        old.silent
        and (new.report.host, new.report.role) == (old.report.host, old.report.role)
        and new.report.started_at > old.seen_at
    )
