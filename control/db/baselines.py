"""Reads and writes what a URL's answers are compared with, and how far that covers the URL."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from control.db import invalidations
from control.db.targets import Selection
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.coverage import GapCause
from control.model.passes import template_in
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Baseline
from protos.render_pb2 import Facts, ProductOffer

# Pages, and what only a page's script declared. The origin's own 404 has its own rechecks.
PROBED = "(t.standing = 'active' OR t.cause = 'page')"

_SUBJECTS = f"""
    SELECT t.id, t.key, t.route, t.last_visit_at,
           coalesce(b.revision, 0), coalesce(b.acted_in, 0), b.cause, b.data
    FROM targets t LEFT JOIN baselines b ON b.target_id = t.id WHERE {PROBED}
"""
_RIGHT_PAGES = """
    SELECT p.target_id, p.facts FROM pages p JOIN targets t ON t.id = p.target_id
    WHERE p.target_id IN :ids AND p.generation = t.generation
"""
_PUT_RENDERED = """
    INSERT INTO baselines VALUES (?, 1, ?, 0, ?, ?, ?, ?)
    ON CONFLICT (target_id) DO UPDATE SET revision = baselines.revision + 1, rule = excluded.rule,
        template = excluded.template, cause = excluded.cause, has_offers = excluded.has_offers,
        data = excluded.data
"""
_PUT_CHECKED = """
    INSERT INTO baselines VALUES (?, 1, ?, ?, '', '', FALSE, ?)
    ON CONFLICT (target_id) DO UPDATE SET revision = baselines.revision + 1, rule = excluded.rule,
        acted_in = CASE excluded.acted_in WHEN 0 THEN baselines.acted_in ELSE excluded.acted_in END,
        data = excluded.data
"""
# A later render or check stands, unless its time is from a clock that has since been set back.
_NOTE_CHECKED = """
    UPDATE targets SET checked_at = :at
    WHERE id = :id AND (checked_at IS NULL OR checked_at < :at OR checked_at > :now)
"""
_LONGEST_UNCHECKED = f"""
    SELECT key, checked_at FROM targets t WHERE checked_at {{when}} AND {PROBED}
    ORDER BY checked_at LIMIT 1
"""
# Longer ago than any request can have taken, or than two control planes' clocks differ.
_CLOCK_SLACK = 60.0


class Subject(NamedTuple):
    """All that the probe needs to know of a URL."""

    id: int
    key: str
    route: str
    last_visit_at: float | None
    revision: int
    """0 if it has no baseline."""
    acted_in: int
    cause: GapCause | None
    baseline: Baseline
    invalidated_at: float
    """The stamp of the invalidation that covered its route when it was read, or 0."""
    facts: list[bytes]
    """Of its pages that are not already known to be wrong, without repeats."""

    def offers(self) -> list[Sequence[ProductOffer]]:
        return [Facts.FromString(facts).offers for facts in self.facts]


class StoredBaseline(NamedTuple):
    baseline: Baseline
    cause: GapCause | None


def of_template(template: str) -> Selection:
    condition = "id IN (SELECT target_id FROM baselines WHERE template = :template)"
    return Selection(condition, {"template": template})


def outside(templates: Collection[str]) -> Selection:
    """Select the URLs that belong to none of these templates."""
    inside = "SELECT 1 FROM baselines WHERE target_id = targets.id AND template IN :templates"
    return Selection(f"NOT EXISTS ({inside})", {"templates": list(templates)})


def with_gap(causes: Collection[GapCause | None], *, negated: bool = False) -> Selection:
    """Select the URLs whose baseline has one of these gaps. None stands for no gap."""
    found = "SELECT 1 FROM baselines b WHERE b.target_id = targets.id AND b.cause IN :causes"
    names = [str(cause or "") for cause in causes]
    if None not in causes and not negated:  # only gaps are indexed
        gaps = "SELECT target_id FROM baselines WHERE cause IN :causes AND cause != ''"
        return Selection(f"id IN ({gaps})", {"causes": names})
    return Selection(f"{'NOT ' * negated}EXISTS ({found})", {"causes": names})


def subjects_after(tx: Transaction, scope: str, after: int, most: int) -> list[Subject]:
    within = "" if scope == ALL_ROUTES else "AND t.route = :scope"
    if template := template_in(scope):
        # As an expression, so that the rows are walked by id and not sorted for every batch.
        within, scope = "AND coalesce(b.template, '') = :scope", template
    clause = f"AND t.id > :after {within} ORDER BY t.id LIMIT :most"
    return _subjects(tx, clause, scope=scope, after=after, most=most)


def subjects(tx: Transaction, ids: Sequence[int]) -> list[Subject]:
    return _subjects(tx, "AND t.id IN :ids ORDER BY t.id", ids=list(ids))


def subject_at(tx: Transaction, key: str) -> list[Subject]:
    return _subjects(tx, "AND t.key = :key", key=key)


def subjects_making(tx: Transaction, requests: range, most: int) -> list[Subject]:
    """Return some of the URLs that make a request whose id is in this range."""
    ids = tx.db.column(
        "SELECT target_id FROM watched_requests WHERE request BETWEEN :first AND :last LIMIT :most",
        first=requests[0],
        last=requests[-1],
        most=most,
    )
    return subjects(tx, ids) if ids else []


def ids_in(tx: Transaction, template: str, most: int) -> list[int]:
    """Return the ids of some of a template's pages."""
    return tx.db.column(
        "SELECT t.id FROM baselines b JOIN targets t ON t.id = b.target_id"
        " WHERE b.template = :template AND t.standing = 'active' LIMIT :most",
        template=template,
        most=most,
    )


def with_causes(tx: Transaction, template: str, causes: Collection[GapCause]) -> list[Subject]:
    """Return up to a batch of a template's URLs that have one of these gaps."""
    ids = tx.db.column(
        "SELECT target_id FROM baselines WHERE template = :template AND cause IN :causes"
        f" LIMIT {BATCH_ROWS}",
        template=template,
        causes=list(map(str, causes)),
    )
    return subjects(tx, ids)


def shared_requests(tx: Transaction, among: Sequence[Subject], known: Collection[int]) -> list[int]:
    """Find the requests that many pages make. Pages that differ only in query count as one."""
    asked = {request for subject in among for request in requests_in(subject.baseline)}
    return tx.db.column(
        # It stops at the last path that it needs, where a count would visit a million rows.
        "SELECT DISTINCT request FROM watched_requests w WHERE target_id IN :ids"
        " AND request IN :requests AND :many = (SELECT count(*) FROM ("
        "   SELECT DISTINCT path FROM watched_requests WHERE request = w.request LIMIT :many"
        " ) AS paths)",
        ids=[subject.id for subject in among],
        requests=[request for request in asked if request not in known],
        many=tx.settings.probe.shared_by,
    )


def requests_in(baseline: Baseline) -> set[int]:
    """Return the ids of a page's requests for data."""
    if baseline.rule:
        return set()
    data = {made.id for made in baseline.inputs[:] if not made.is_document}
    return data | {watch.id for watch in baseline.watches[:] if not watch.is_document}


def revisions(tx: Transaction, ids: Sequence[int]) -> dict[int, int]:
    query = "SELECT target_id, revision FROM baselines WHERE target_id IN :ids"
    return dict(tx.db.rows(query, ids=list(ids)))


def load(tx: Transaction, ids: Sequence[int]) -> dict[int, StoredBaseline]:
    query = "SELECT target_id, cause, data FROM baselines WHERE target_id IN :ids"
    return {
        i: StoredBaseline(Baseline.FromString(data), _cause(cause))
        for i, cause, data in tx.db.rows(query, ids=list(ids))
    }


def put_rendered(
    tx: Transaction, written: Sequence[tuple[int, Baseline, GapCause | None, bool]]
) -> None:
    """Store renders' baselines, each with its row's id, its gap, and whether it has offers."""
    tx.db.run_many(
        _PUT_RENDERED,
        [
            (i, new.rule, new.template, str(cause or ""), has_offers, new.SerializeToString())
            for i, new, cause, has_offers in written
        ],
    )


def put(tx: Transaction, written: Iterable[tuple[int, Baseline, int]]) -> None:
    """Store checks' baselines, each with its locked row's id and the pass that acted."""
    rows = [(i, new.rule, acted_in, new.SerializeToString()) for i, new, acted_in in written]
    tx.db.run_many(_PUT_CHECKED, rows)


def delete(tx: Transaction, ids: list[int]) -> None:
    tx.db.run("DELETE FROM baselines WHERE target_id IN :ids", ids=ids)


def set_requests(tx: Transaction, ids: list[int], requests: list[tuple[int, int, int]]) -> None:
    """Replace these URLs' requests. Each is a URL's id, a request's id and its path's checksum."""
    tx.db.run("DELETE FROM watched_requests WHERE target_id IN :ids", ids=ids)
    tx.db.run_many("INSERT INTO watched_requests VALUES (?, ?, ?)", requests)


def note_checked(tx: Transaction, moments: Iterable[tuple[int, float]]) -> None:
    """Take each URL's id, and when the oldest answer of its check was asked for."""
    rows = [{"id": i, "at": min(at, tx.now), "now": tx.now} for i, at in sorted(moments)]
    tx.db.run_many(_NOTE_CHECKED, rows)


def set_gaps(tx: Transaction, gaps: Iterable[tuple[int, int, GapCause | None]]) -> None:
    """Take each URL's id, the revision of its baseline that was judged, and its gap."""
    tx.db.run_many(
        "UPDATE baselines SET cause = ? WHERE target_id = ? AND revision = ?",
        [(str(cause or ""), i, revision) for i, revision, cause in gaps],
    )


def queue_render_checks(tx: Transaction, ranked: Iterable[tuple[int, float]]) -> None:
    tx.db.run_many(
        "INSERT INTO render_checks SELECT id, :rank FROM targets WHERE id = :id"
        " ON CONFLICT (target_id) DO UPDATE SET rank = excluded.rank",
        [{"id": i, "rank": rank} for i, rank in ranked],
    )


def drop_render_checks(tx: Transaction, ids: Sequence[int]) -> None:
    if ids:
        tx.db.run("DELETE FROM render_checks WHERE target_id IN :ids", ids=list(ids))


def first_render_checks(tx: Transaction, most: int) -> list[int]:
    query = "SELECT target_id FROM render_checks ORDER BY rank DESC LIMIT :most"
    return tx.db.column(query, most=most)


def count_gaps(tx: Transaction) -> dict[GapCause | None, int]:
    """Count the URLs that have a baseline, by their gap."""
    rows = tx.db.rows("SELECT cause, count(*) FROM baselines WHERE cause != '' GROUP BY cause")
    gaps = {_cause(cause): urls for cause, urls in rows}
    return gaps | {None: tx.db.value("SELECT count(*) FROM baselines") - sum(gaps.values())}


def summaries(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[str, GapCause | None]]:
    """Return the template and the gap of each of these URLs that has a baseline."""
    query = "SELECT target_id, template, cause FROM baselines WHERE target_id IN :ids"
    return {i: (name, _cause(cause)) for i, name, cause in tx.db.rows(query, ids=list(ids))}


def longest_unchecked(tx: Transaction) -> tuple[str, float | None]:
    """Return a URL and when it was checked. A time in the future counts as never, which is None."""
    future = _LONGEST_UNCHECKED.format(when="> :soon")
    if found := tx.db.row(future, soon=tx.now + _CLOCK_SLACK):
        return found[0], None
    return tx.db.row(_LONGEST_UNCHECKED.format(when="IS NOT NULL")) or ("", None)


def _cause(stored: str | None) -> GapCause | None:
    return GapCause(stored) if stored else None


def _subjects(tx: Transaction, clause: str, **parameters: object) -> list[Subject]:
    scopes, found = invalidations.in_force(tx), {}
    for i, key, route, visited_at, revision, acted_in, cause, data in tx.db.rows(
        f"{_SUBJECTS} {clause}", **parameters
    ):
        baseline, stamp = Baseline.FromString(data or b""), scopes.covering(route)
        found[i] = Subject(
            i, key, route, visited_at, revision, acted_in, _cause(cause), baseline, stamp, []
        )
    for target_id, facts in tx.db.rows(_RIGHT_PAGES, ids=list(found)):
        if facts not in found[target_id].facts:
            found[target_id].facts.append(facts)
    return list(found.values())
