"""Reads and writes what the probe compares a URL's answers with."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from control.db.transaction import Transaction
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import Facts, ProductOffer

# Pages, and what only a page's script declared. The origin's own 404 has its own rechecks.
PROBED = "(t.standing = 'active' OR t.cause = 'page')"

_SUBJECTS = f"""
    SELECT t.id, t.key, t.route, coalesce(b.revision, 0), coalesce(b.acted_in, 0), b.data
    FROM targets t LEFT JOIN baselines b ON b.target_id = t.id WHERE {PROBED}
"""
_RIGHT_PAGES = """
    SELECT p.target_id, p.facts FROM pages p JOIN targets t ON t.id = p.target_id
    WHERE p.target_id IN :ids AND p.generation = t.generation
"""
_PUT = """
    INSERT INTO baselines VALUES (?, 1, ?, ?, ?, ?)
    ON CONFLICT (target_id) DO UPDATE SET revision = baselines.revision + 1, rule = excluded.rule,
        acted_in = CASE excluded.acted_in WHEN 0 THEN baselines.acted_in ELSE excluded.acted_in END,
        probed_at = excluded.probed_at, data = excluded.data
"""

_LONGEST_UNPROBED = f"""
    SELECT t.key, b.probed_at FROM baselines b JOIN targets t ON t.id = b.target_id
    WHERE b.probed_at IS NOT NULL AND {PROBED} ORDER BY b.probed_at LIMIT 1
"""


class Subject(NamedTuple):
    """All that the probe needs to know of a URL."""

    id: int
    key: str
    route: str
    revision: int
    """0 if it has no baseline."""
    acted_in: int
    baseline: Baseline
    facts: list[bytes]
    """Of its pages that are not already known to be wrong, without repeats."""

    def offers(self) -> list[Sequence[ProductOffer]]:
        return [Facts.FromString(facts).offers for facts in self.facts]


def subjects_after(tx: Transaction, scope: str, after: int, most: int) -> list[Subject]:
    within = "" if scope == ALL_ROUTES else "AND t.route = :scope"
    clause = f"AND t.id > :after {within} ORDER BY t.id LIMIT :most"
    return _subjects(tx, clause, scope=scope, after=after, most=most)


def subjects(tx: Transaction, ids: Sequence[int]) -> list[Subject]:
    return _subjects(tx, "AND t.id IN :ids ORDER BY t.id", ids=list(ids))


def shared_requests(tx: Transaction, among: Iterable[Subject], known: Collection[int]) -> list[int]:
    """Find the requests that many pages make. Pages that differ only in query count as one."""
    asked = {watch.id for subject in among for watch in subject.baseline.watches[:] if watch.id}
    return tx.db.column(
        "SELECT request FROM watched_requests WHERE request IN :requests"
        " GROUP BY request HAVING count(DISTINCT path) >= :many",
        requests=[request for request in asked if request not in known],
        many=tx.settings.probe.shared_by,
    )


def revisions(tx: Transaction, ids: Sequence[int]) -> dict[int, int]:
    query = "SELECT target_id, revision FROM baselines WHERE target_id IN :ids"
    return dict(tx.db.rows(query, ids=list(ids)))


def load(tx: Transaction, ids: Sequence[int]) -> dict[int, Baseline]:
    query = "SELECT target_id, data FROM baselines WHERE target_id IN :ids"
    return {i: Baseline.FromString(data) for i, data in tx.db.rows(query, ids=list(ids))}


def put(tx: Transaction, written: Iterable[tuple[int, Baseline, int]]) -> None:
    """Store baselines of locked rows, each given with its row's id and the pass that acted."""
    tx.db.run_many(
        _PUT,
        [
            (i, new.rule, acted_in, tx.now if new.watches else None, new.SerializeToString())
            for i, new, acted_in in written
        ],
    )


def delete(tx: Transaction, ids: list[int]) -> None:
    tx.db.run("DELETE FROM baselines WHERE target_id IN :ids", ids=ids)


def set_requests(tx: Transaction, ids: list[int], requests: list[tuple[int, int, int]]) -> None:
    """Replace these URLs' requests. Each is a URL's id, a request's id and its path's checksum."""
    tx.db.run("DELETE FROM watched_requests WHERE target_id IN :ids", ids=ids)
    tx.db.run_many("INSERT INTO watched_requests VALUES (?, ?, ?)", requests)


def note_probed(tx: Transaction, ids: list[int]) -> None:
    tx.db.run(
        "UPDATE baselines SET probed_at = :now WHERE target_id IN :ids AND probed_at IS NOT NULL",
        now=tx.now,
        ids=ids,
    )


def probed_at(tx: Transaction, target_id: int) -> float | None:
    query = "SELECT probed_at FROM baselines WHERE target_id = :id"
    moment: float | None = tx.db.value(query, id=target_id)
    return moment


def count_watched(tx: Transaction) -> int:
    return int(tx.db.value("SELECT count(*) FROM baselines WHERE probed_at IS NOT NULL"))


def longest_unprobed(tx: Transaction) -> tuple[str, float | None]:
    return tx.db.row(_LONGEST_UNPROBED) or ("", None)


def _subjects(tx: Transaction, clause: str, **parameters: object) -> list[Subject]:
    rows = tx.db.rows(f"{_SUBJECTS} {clause}", **parameters)
    found = {
        i: Subject(i, key, route, revision, acted_in, Baseline.FromString(data or b""), [])
        for i, key, route, revision, acted_in, data in rows
    }
    for target_id, facts in tx.db.rows(_RIGHT_PAGES, ids=list(found)):
        if facts not in found[target_id].facts:
            found[target_id].facts.append(facts)
    return list(found.values())
