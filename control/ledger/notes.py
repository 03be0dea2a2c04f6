"""Small facts that outlive a restart."""

from control.store import Transaction


def get(tx: Transaction, name: str) -> str | None:
    value: str | None = tx.db.value("SELECT value FROM notes WHERE name = :name", name=name)
    return value


def put(tx: Transaction, name: str, value: str) -> None:
    tx.db.run(
        "INSERT INTO notes VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = :value",
        name=name,
        value=value,
    )
