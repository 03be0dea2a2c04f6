"""Running totals that outlive a restart: shells served, and whatever a limit refused."""

from collections.abc import Mapping

from control.store import Transaction
from control.telemetry import series


def add(tx: Transaction, amounts: Mapping[str, int]) -> None:
    tx.db.run_many(
        "INSERT INTO counters VALUES (:name, :amount)"
        " ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value",
        [{"name": name, "amount": amount} for name, amount in sorted(amounts.items()) if amount],
    )
    series.add(tx, {(series.EVENTS, name): amount for name, amount in amounts.items()})


def totals(tx: Transaction) -> dict[str, int]:
    return dict(tx.db.rows("SELECT name, value FROM counters"))
