"""Reading and writing baselines."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from control.probe.learning import Learner
from control.probe.rules import Rulebook, path_of
from control.schedule.target import Target
from control.store import Transaction
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import DeviceResult, Facts, ProductOffer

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
    """Variants of a page differ only in their query, and sharing among those does not count."""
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


def put(tx: Transaction, written: Iterable[tuple[int, Baseline, int]]) -> None:
    """Each is a row's id, its baseline and the pass that acted. The rows must be locked."""
    tx.db.run_many(
        _PUT,
        [
            (i, new.rule, acted_in, tx.now if new.watches else None, new.SerializeToString())
            for i, new, acted_in in written
        ],
    )


def note_probed(tx: Transaction, ids: list[int]) -> None:
    tx.db.run(
        "UPDATE baselines SET probed_at = :now WHERE target_id IN :ids AND probed_at IS NOT NULL",
        now=tx.now,
        ids=ids,
    )


class BaselineWriter:
    """Collects the baselines of a batch of results, to commit with their pages."""

    def __init__(self, tx: Transaction, ids: Sequence[int]) -> None:
        query = "SELECT target_id, data FROM baselines WHERE target_id IN :ids"
        self._tx = tx
        self._learner = Learner(Rulebook(tx.settings), tx.now)
        self._old = {i: Baseline.FromString(data) for i, data in tx.db.rows(query, ids=list(ids))}
        self._new: dict[Target, Baseline | None] = {}

    def rendered(self, row: Target, devices: Sequence[DeviceResult], *, whole: bool) -> None:
        """While one device keeps an older page, the older baseline has to stay too."""
        old = self._old.get(row.id)
        if devices and (whole or old is None):
            new = self._learner.after_render(old, row.key, devices)
            if new or old:
                self._new[row] = new

    def flush(self) -> None:
        if not self._new:
            return
        db = self._tx.db
        put(self._tx, ((row.id, new, 0) for row, new in self._new.items() if new))
        if dropped := [row.id for row, new in self._new.items() if new is None]:
            db.run("DELETE FROM baselines WHERE target_id IN :ids", ids=dropped)
        rewired = {
            row: _requests(new)
            for row, new in self._new.items()
            if _requests(new) != _requests(self._old.get(row.id))
        }
        if rewired:
            ids = [row.id for row in rewired]
            db.run("DELETE FROM watched_requests WHERE target_id IN :ids", ids=ids)
            db.run_many(
                "INSERT INTO watched_requests VALUES (:id, :request, :path)",
                [
                    {"id": row.id, "request": request, "path": crc32(path_of(row.key).encode())}
                    for row, requests in rewired.items()
                    for request in requests
                ],
            )


def _requests(baseline: Baseline | None) -> set[int]:
    watches = baseline.watches if baseline and not baseline.rule else ()
    return {watch.id for watch in watches if not watch.is_document}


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
