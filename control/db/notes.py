"""Small facts that outlive a restart, and the settings that operators have overridden."""

from collections.abc import Iterable, Mapping

from control.db.transaction import Transaction


def get(tx: Transaction, name: str) -> str | None:
    value: str | None = tx.db.value("SELECT value FROM notes WHERE name = :name", name=name)
    return value


def put(tx: Transaction, name: str, value: str) -> None:
    tx.db.run(
        "INSERT INTO notes VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = :value",
        name=name,
        value=value,
    )


def starting_with(tx: Transaction, prefix: str) -> dict[str, str]:
    return dict(tx.db.rows("SELECT name, value FROM notes WHERE name LIKE :it", it=f"{prefix}%"))


def delete(tx: Transaction, names: list[str]) -> None:
    tx.db.run("DELETE FROM notes WHERE name IN :names", names=names)


def overrides(tx: Transaction) -> dict[str, str]:
    return dict(tx.db.rows("SELECT key, value FROM overrides"))


def overrides_with_authors(tx: Transaction) -> list[tuple[str, str, str, float]]:
    return tx.db.rows("SELECT key, value, set_by, set_at FROM overrides")


def change_overrides(
    tx: Transaction, values: Mapping[str, str], cleared: Iterable[str], by: str
) -> None:
    tx.db.run("DELETE FROM overrides WHERE key IN :keys", keys=[*cleared, *values])
    rows = [(key, text, by, tx.now) for key, text in values.items()]
    tx.db.run_many("INSERT INTO overrides VALUES (?, ?, ?, ?)", rows)
