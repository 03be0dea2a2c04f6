"""Counts over time. Each is added at every resolution, so nothing has to be rolled up."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from control.store import Transaction
from prerender_core.settings.values import DAY, HOUR

KEPT_FOR = {10: HOUR, 300: DAY, 3600: 31 * DAY}
"""Seconds in a step, to how long such steps are kept."""

EVENTS = "events"
"""The series of the ledger's counters."""

type Totals = defaultdict[str, Counter[str]]
"""Series to label to count."""


def add(tx: Transaction, amounts: Mapping[tuple[str, str], float]) -> None:
    """`amounts` is keyed by series and label."""
    tx.db.run_many(
        "INSERT INTO series VALUES (:step, :at, :name, :label, :amount)"
        " ON CONFLICT (step, at, name, label) DO UPDATE SET value = series.value + excluded.value",
        [
            {"step": step, "at": floor(tx.now, step), "name": name, "label": label, "amount": n}
            for step in KEPT_FOR
            for (name, label), n in sorted(amounts.items())
            if n > 0
        ],
    )


def step_for(window: float) -> int:
    """The finest resolution that reaches that far back."""
    return next(step for step, kept_for in KEPT_FOR.items() if window <= kept_for)


def floor(moment: float, step: int) -> int:
    return int(moment // step) * step


def totals(tx: Transaction, window: float) -> Totals:
    step = step_for(window)
    found: Totals = defaultdict(Counter)
    for name, label, total in tx.db.rows(
        "SELECT name, label, sum(value) FROM series WHERE step = :step AND at >= :since"
        " GROUP BY name, label",
        step=step,
        since=floor(tx.now - window, step),
    ):
        found[name][label] = round(total)
    return found


def prune(tx: Transaction) -> None:
    tx.db.run_many(
        "DELETE FROM series WHERE step = :step AND at < :before",
        [{"step": step, "before": floor(tx.now - kept, step)} for step, kept in KEPT_FOR.items()],
    )
