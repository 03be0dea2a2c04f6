"""Templates, with what experiments and deploys have shown about each."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from control.db.transaction import BATCH_ROWS, Transaction
from protos.baseline_pb2 import Template

_PUT = """
    INSERT INTO templates (id, untried, deploy_open, deploy_noticed_at, data) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET untried = excluded.untried, data = excluded.data,
        deploy_open = excluded.deploy_open, deploy_noticed_at = excluded.deploy_noticed_at
"""
_HAS_PAGES = "EXISTS (SELECT 1 FROM baselines WHERE template = templates.id)"
_WITNESSES = """
    SELECT id, (
        SELECT b.target_id FROM baselines b JOIN targets t ON t.id = b.target_id
        WHERE b.template = templates.id AND t.standing = 'active' LIMIT 1
    ) FROM templates WHERE id > :after AND {has_pages} ORDER BY id LIMIT :most
"""


def load(tx: Transaction, names: Collection[str], lock: str = "") -> dict[str, Template]:
    if not (wanted := [name for name in names if name]):
        return {}
    query = f"SELECT id, data FROM templates WHERE id IN :names ORDER BY id {lock}"
    return {name: Template.FromString(data) for name, data in tx.db.rows(query, names=wanted)}


@contextmanager
def editing(tx: Transaction, names: Collection[str]) -> Iterator[dict[str, Template]]:
    """Lock some templates, and afterwards save those that were changed or added."""
    known = load(tx, names, "FOR UPDATE")
    before = {name: each.SerializeToString(deterministic=True) for name, each in known.items()}
    yield known
    tx.db.run_many(
        _PUT,
        [
            (name, is_untried(each), _is_deploy_open(each), each.deploy_noticed_at, data)
            for name, each in known.items()
            if (data := each.SerializeToString(deterministic=True)) != before.get(name)
        ],
    )


def is_untried(template: Template) -> bool:
    return template.has_snapshots and bool(template.pending or not template.experiments)


def _is_deploy_open(template: Template) -> bool:
    return template.deploy_outcome != template.deploy_applied


def note_changed(tx: Transaction, names: Collection[str]) -> None:
    """Note that checks have found pages of these templates changed, to within a few seconds."""
    if wanted := [name for name in names if name]:
        tx.db.run(
            "UPDATE templates SET changed_at = :now"
            " WHERE id IN :names AND NOT changed_at BETWEEN :now - 5 AND :now",
            names=wanted,
            now=tx.now,
        )


def untried(tx: Transaction) -> list[str]:
    query = f"SELECT id FROM templates WHERE untried AND {_HAS_PAGES} ORDER BY id LIMIT :most"
    return tx.db.column(query, most=BATCH_ROWS)


def count_untried(tx: Transaction) -> int:
    return int(tx.db.value(f"SELECT count(*) FROM templates WHERE untried AND {_HAS_PAGES}"))


def witnesses(tx: Transaction, after: str) -> dict[str, int]:
    """Return one URL's id for each of the next templates, or 0 for one with no page in service."""
    rows = tx.db.rows(_WITNESSES.format(has_pages=_HAS_PAGES), after=after, most=BATCH_ROWS)
    return {name: target_id or 0 for name, target_id in rows}


def with_open_deploys(tx: Transaction) -> list[Template]:
    stored = tx.db.column("SELECT data FROM templates WHERE deploy_open ORDER BY id")
    return [Template.FromString(data) for data in stored]


def latest_deploys(tx: Transaction, most: int) -> list[Template]:
    query = (
        "SELECT data FROM templates WHERE deploy_noticed_at > 0"
        " ORDER BY deploy_noticed_at DESC, id LIMIT :most"
    )
    return [Template.FromString(data) for data in tx.db.column(query, most=most)]


def largest(tx: Transaction, most: int) -> list[tuple[Template, int]]:
    """Return the templates with the most URLs, each with their number."""
    sizes = tx.db.rows(
        "SELECT template, count(*) AS urls FROM baselines WHERE template != ''"
        " GROUP BY template ORDER BY urls DESC, template LIMIT :most",
        most=most,
    )
    known = load(tx, [name for name, _ in sizes])
    return [(known[name], urls) for name, urls in sizes if name in known]


def delete_unused(tx: Transaction, deployed_before: float) -> None:
    """Delete the templates that no page has, once their deploy is no longer news."""
    tx.db.run(
        f"DELETE FROM templates WHERE deploy_noticed_at < :before AND NOT {_HAS_PAGES}",
        before=deployed_before,
    )
