"""Running totals that outlive a restart: shells served, and whatever a limit refused."""

from collections.abc import Mapping

from control.store import Transaction


def add(tx: Transaction, amounts: Mapping[str, int]) -> None:
    tx.db.run_many(
        "INSERT INTO counters VALUES (:name, :amount)"
        " ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value",
        [{"name": name, "amount": amount} for name, amount in sorted(amounts.items()) if amount],
    )


def totals(tx: Transaction) -> dict[str, int]:
    return dict(tx.db.rows("SELECT name, value FROM counters"))
