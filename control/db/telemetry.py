"""Counters, series over time, and each process's latest heartbeat.

They are in the store so that any control plane can answer for the whole cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from control.db.transaction import Transaction
from control.model.traffic import (
    EVENTS,
    KEPT_FOR,
    NodeState,
    Totals,
    current_nodes,
    growth,
    step_for,
    step_start,
)
from prerender_core.settings.values import DAY, HOUR
from protos.edge_pb2 import NodeReport

SILENCE_SHOWN_FOR = HOUR
# Longer than that, because a node that comes back is counted from its last report.
REPORT_KEPT_FOR = DAY


def count(tx: Transaction, amounts: Mapping[str, int]) -> None:
    """Add to the running totals, such as shells served and whatever a limit refused."""
    tx.db.run_many(
        "INSERT INTO counters VALUES (:name, :amount)"
        " ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value",
        [{"name": name, "amount": amount} for name, amount in sorted(amounts.items()) if amount],
    )
    add_to_series(tx, {(EVENTS, name): amount for name, amount in amounts.items()})


def counters(tx: Transaction) -> dict[str, int]:
    return dict(tx.db.rows("SELECT name, value FROM counters"))


def totals(tx: Transaction, window: float) -> Totals:
    step = step_for(window)
    found: Totals = defaultdict(Counter)
    for name, label, total in tx.db.rows(
        "SELECT name, label, sum(value) FROM series WHERE step = :step AND at >= :since"
        " GROUP BY name, label",
        step=step,
        since=step_start(tx.now - window, step),
    ):
        found[name][label] = round(total)
    return found


def steps(
    tx: Transaction, stored_step: int, start: int, step: int
) -> list[tuple[str, str, int, float]]:
    """Return the series, label, index and sum of each `step` seconds since `start`."""
    return tx.db.rows(
        "SELECT name, label, (at - :start) / :step, sum(value) FROM series"
        " WHERE step = :stored_step AND at >= :start GROUP BY 1, 2, 3",
        start=start,
        step=step,
        stored_step=stored_step,
    )


def record_heartbeat(tx: Transaction, report: NodeReport) -> None:
    """Keep a node's report, and add what it has counted since its last to the series."""
    query = "SELECT report FROM nodes WHERE name = :name FOR UPDATE"
    before = NodeReport.FromString(tx.db.value(query, name=report.name) or b"")
    if before.started_at != report.started_at:
        before = NodeReport()
    if before.leaving:  # its farewell overtook this one
        return
    add_to_series(tx, growth(before.samples, report.samples))
    tx.db.run(
        "INSERT INTO nodes VALUES (:name, :now, :report)"
        " ON CONFLICT (name) DO UPDATE SET seen_at = :now, report = :report",
        name=report.name,
        now=tx.now,
        report=report.SerializeToString(),
    )


def nodes(tx: Transaction) -> list[NodeState]:
    rows = tx.db.rows(
        "SELECT report, seen_at FROM nodes WHERE seen_at > :since ORDER BY name",
        since=tx.now - SILENCE_SHOWN_FOR,
    )
    return current_nodes(((NodeReport.FromString(report), at) for report, at in rows), tx.now)


def prune(tx: Transaction) -> None:
    tx.db.run_many(
        "DELETE FROM series WHERE step = :step AND at < :before",
        [
            {"step": step, "before": step_start(tx.now - kept, step)}
            for step, kept in KEPT_FOR.items()
        ],
    )
    tx.db.run("DELETE FROM nodes WHERE seen_at < :before", before=tx.now - REPORT_KEPT_FOR)


def add_to_series(tx: Transaction, amounts: Mapping[tuple[str, str], float]) -> None:
    """Add each amount, by series and label, at every resolution, so nothing is ever rolled up."""
    tx.db.run_many(
        "INSERT INTO series VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (step, at, name, label) DO UPDATE SET value = series.value + excluded.value",
        [
            (step, step_start(tx.now, step), name, label, amount)
            for step in KEPT_FOR
            for (name, label), amount in sorted(amounts.items())
            if amount > 0
        ],
    )
