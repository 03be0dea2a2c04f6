"""What samples have shown about each template's devices."""

from collections.abc import Collection, Iterable, Sequence

from control.db.transaction import Transaction
from prerender_core.settings.values import DAY
from protos.sharing_pb2 import DeviceSamples

# A template that has no pages is remembered this long after its last sample.
KEPT_FOR = 30 * DAY


def load(tx: Transaction, templates: Collection[str], lock: str = "") -> dict[str, DeviceSamples]:
    query = f"SELECT template, data FROM device_samples WHERE template IN :ids ORDER BY 1 {lock}"
    rows = tx.db.rows(query, ids=list(templates))
    return {template: DeviceSamples.FromString(data) for template, data in rows}


def lock(tx: Transaction, templates: Collection[str]) -> dict[str, DeviceSamples]:
    """Lock these templates' samples, adding those that are new."""
    known = load(tx, templates, "FOR UPDATE")
    if new := sorted(set(templates).difference(known)):
        query = "INSERT INTO device_samples VALUES (?, ?, FALSE, ?) ON CONFLICT DO NOTHING"
        tx.db.run_many(query, [(template, tx.now, b"") for template in new])
        known |= load(tx, new, "FOR UPDATE")
    return known


def save(tx: Transaction, changed: Iterable[tuple[str, DeviceSamples, bool]]) -> None:
    """Take each template, its samples, and whether its copies have to be recalled anew."""
    tx.db.run_many(
        "UPDATE device_samples SET changed_at = ?, recalling = (recalling OR ?), data = ?"
        " WHERE template = ?",
        [(tx.now, recall, it.SerializeToString(), template) for template, it, recall in changed],
    )


def being_recalled(tx: Transaction) -> dict[str, DeviceSamples]:
    return load(tx, tx.db.column("SELECT template FROM device_samples WHERE recalling"))


def end_recall(tx: Transaction, template: str, *, withdrew: bool) -> None:
    """Close a recall, unless it only filed the copies and they have since been found wrong."""
    if lock(tx, [template])[template].withdraws_copies == withdrew:
        tx.db.run("UPDATE device_samples SET recalling = FALSE WHERE template = :id", id=template)


def with_different_pages(tx: Transaction, ids: Sequence[int]) -> set[int]:
    """Find the URLs whose devices have different pages stored."""
    query = (
        "SELECT target_id FROM pages WHERE target_id IN :ids AND device IN :devices"
        " GROUP BY target_id HAVING count(DISTINCT digest) > 1"
    )
    return set(tx.db.column(query, ids=list(ids), devices=list(tx.settings.devices.default)))


def prune(tx: Transaction) -> None:
    tx.db.run(
        "DELETE FROM device_samples WHERE changed_at < :before AND NOT EXISTS ("
        " SELECT 1 FROM baselines WHERE baselines.template = device_samples.template)",
        before=tx.now - KEPT_FOR,
    )
