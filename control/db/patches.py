"""Patched pages, and the templates whose patches a render has contradicted."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from control.db.transaction import BATCH_ROWS, Transaction
from protos.render_pb2 import Facts, Markdown, Snapshot


class Mismatch(NamedTuple):
    template: str
    at: float
    key: str
    difference: str


def snapshots(tx: Transaction, ids: Sequence[int]) -> defaultdict[int, dict[str, Snapshot]]:
    """Return the bodies and facts of these URLs' pages that are not known to be wrong."""
    found: defaultdict[int, dict[str, Snapshot]] = defaultdict(dict)
    for target_id, device, digest, facts, html, markdown in tx.db.rows(
        "SELECT t.id, p.device, p.digest, p.facts, h.gzip, m.gzip FROM targets t"
        " JOIN pages p ON p.target_id = t.id AND p.generation = t.generation"
        " JOIN bodies h ON h.digest = p.digest JOIN bodies m ON m.digest = p.markdown_digest"
        " WHERE t.id IN :ids",
        ids=list(ids),
    ):
        found[target_id][device] = Snapshot(
            gzip=html,
            digest=digest,
            facts=Facts.FromString(facts),
            markdown=Markdown(gzip=markdown),
        )
    return found


def count_patched(tx: Transaction) -> int:
    return int(tx.db.value("SELECT count(*) FROM targets WHERE patched_at IS NOT NULL"))


def add_mismatch(tx: Transaction, mismatch: Mismatch) -> None:
    """Turn patching off for a template. From this commit on, no proxy serves its patches."""
    tx.db.run_many(
        "INSERT INTO patch_mismatches VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", [mismatch]
    )


def turned_off(tx: Transaction) -> set[str]:
    return set(tx.db.column("SELECT template FROM patch_mismatches"))


def mismatches(tx: Transaction) -> dict[str, Mismatch]:
    """Return them by template, with the latest first. A template that has gone has none."""
    rows = tx.db.rows(
        "SELECT template, at, key, difference FROM patch_mismatches m"
        " WHERE EXISTS (SELECT 1 FROM baselines WHERE template = m.template) ORDER BY at DESC"
    )
    return {row[0]: Mismatch._make(row) for row in rows}


def contradicted(tx: Transaction) -> list[int]:
    """Return the ids of some URLs that still have a patch of a template with a mismatch."""
    return tx.db.column(
        "SELECT target_id FROM pages WHERE patched_by != ''"
        f" AND patched_by IN (SELECT template FROM patch_mismatches) LIMIT {BATCH_ROWS}"
    )


def forget_patches(tx: Transaction, ids: list[int]) -> None:
    """Stop treating as patches the pages of URLs whose generation has been raised."""
    tx.db.run("UPDATE pages SET patched_by = '' WHERE target_id IN :ids", ids=ids)
