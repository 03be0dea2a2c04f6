"""Pages, their previous snapshots, the bodies that they share by content, and scripts' verdicts."""

import gzip
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from control.db import deltas
from control.db.targets import Selection
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.findings import Finding
from control.model.page import Pages, StoredPage, as_header_lines
from control.model.target import Target
from prerender_core.freshness import Reading, Verdict
from prerender_core.sites import Location
from prerender_core.store.reader import READ_PAGE, reading_from
from protos.render_pb2 import Snapshot

CURRENT, PREVIOUS = "pages", "previous_pages"
_COLUMNS = ", ".join(StoredPage._fields)
_PUT = f"""
    INSERT INTO {{table}} ({_COLUMNS}) VALUES ({", ".join("?" * len(StoredPage._fields))})
    ON CONFLICT (target_id, device)
    DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in StoredPage._fields[2:])}
"""
_PUT_WHOLE = {
    CURRENT: _PUT.format(table=CURRENT),
    PREVIOUS: _PUT.format(table=PREVIOUS)
    + ", own_digest = NULL, own_markdown_digest = NULL, delta = NULL, markdown_delta = NULL",
}
_SELECTED = {
    CURRENT: _COLUMNS,
    PREVIOUS: ", ".join(
        f"coalesce(own_{name}, {name})" if name.endswith("digest") else name
        for name in StoredPage._fields
    ),
}
_RENEWED = ("rendered_at", "fresh_until", "generation", "verified_at", "facts", "patched_by")
_RENEW = f"""
    UPDATE pages SET {", ".join(f"{c} = ?" for c in _RENEWED)} WHERE target_id = ? AND device = ?
"""
_DROP_UNUSED_BODIES = """
    DELETE FROM bodies WHERE digest IN :digests
    AND NOT EXISTS (SELECT 1 FROM pages WHERE pages.digest = bodies.digest)
    AND NOT EXISTS (SELECT 1 FROM previous_pages WHERE previous_pages.digest = bodies.digest)
    AND NOT EXISTS (SELECT 1 FROM pages WHERE markdown_digest = bodies.digest)
    AND NOT EXISTS (SELECT 1 FROM previous_pages WHERE markdown_digest = bodies.digest)
"""


def load(tx: Transaction, ids: Sequence[int], table: str = CURRENT) -> defaultdict[int, Pages]:
    """Read these URLs' pages, leaving out any whose body is missing."""
    found: defaultdict[int, Pages] = defaultdict(dict)
    for row in tx.db.rows(
        f"SELECT {_SELECTED[table]} FROM {table} p WHERE target_id IN :ids"
        " AND EXISTS (SELECT 1 FROM bodies WHERE digest = p.digest) ORDER BY target_id, device",
        ids=list(ids),
    ):
        page = StoredPage._make(row)
        found[page.target_id][page.device] = page
    return found


def html(tx: Transaction, target_id: int, device: str, table: str = CURRENT) -> bytes:
    """Return a page's HTML, or nothing if there is no such page."""
    if table == PREVIOUS and (bodies := deltas.unpacked(tx, target_id, device)):
        return next(iter(bodies.values()))
    query = f"SELECT digest FROM {table} WHERE target_id = :id AND device = :device"
    return deltas.whole_body(tx, tx.db.value(query, id=target_id, device=device) or "")


def reading(tx: Transaction, location: Location, device: str) -> Reading:
    """Read a URL as a proxy would."""
    asked = {"key": location.key, "device": device, "route": location.route.name}
    return reading_from(tx.db.row(READ_PAGE, **asked))


def find(
    tx: Transaction, selection: Selection, device: str, start: int, most: int
) -> list[tuple[str, str, float, float]]:
    """Return the key, device, render time and end of freshness of the selected URLs' pages."""
    return tx.db.rows(
        "SELECT key, device, p.rendered_at, p.fresh_until"
        f" FROM targets JOIN pages p ON target_id = id WHERE ({selection.condition})"
        " AND :device IN ('', device) ORDER BY key, device LIMIT :most OFFSET :start",
        device=device,
        most=most,
        start=start,
        **selection.parameters,
    )


def count_changed(tx: Transaction, route: str, since: float) -> int:
    return int(
        tx.db.value(
            "SELECT count(*) FROM targets t JOIN pages p ON p.target_id = t.id"
            " WHERE t.route = :route AND t.rendered_at >= :since"
            " AND p.modified_at >= :since AND p.rendered_at >= :since",
            route=route,
            since=since,
        )
    )


def count_restorable(tx: Transaction, selection: Selection, since: float) -> tuple[int, int]:
    """Count the pages that a rollback would replace, and those that would then not be served."""
    return tx.db.rows(
        f"""
        SELECT count(*), count(*) FILTER (WHERE old.generation < t.generation OR EXISTS (
            SELECT 1 FROM invalidations WHERE scope IN ('all', t.route) AND at >= old.verified_at
        ))
        FROM (SELECT id, generation, route FROM targets WHERE {selection.condition}) AS t
        JOIN pages p ON p.target_id = t.id AND p.modified_at >= :since AND p.rendered_at >= :since
        JOIN previous_pages old ON old.target_id = t.id AND old.device = p.device
        WHERE :any_age OR old.modified_at < :since OR old.rendered_at < :since
        """,
        **{**selection.parameters, "since": since, "any_age": not since},
    )[0]


def mean_bytes(tx: Transaction) -> float | None:
    """Estimate what a page's bodies take from a sample of them."""
    mean = tx.db.value("""
        SELECT avg((SELECT sum(length(gzip)) FROM bodies WHERE digest IN (html, markdown_digest)))
        FROM (SELECT digest AS html, markdown_digest FROM pages LIMIT 1000) AS sample
    """)
    return mean and float(mean)


def store_bytes(tx: Transaction) -> int:
    return tx.db.bytes_used()


class PageWriter:
    """Collects the page writes of a batch of results, to send each statement once."""

    def __init__(self, tx: Transaction, *, keep_previous: bool) -> None:
        self._tx = tx
        self._keep_previous = keep_previous
        self._bodies: dict[str, bytes] = {}
        self._repacked: dict[str, bytes] = {}
        """A render compresses the same page better than its patch did."""
        self._renewed: list[StoredPage] = []
        self._new: list[StoredPage] = []
        self._replaced: list[StoredPage] = []

    def store(self, page: StoredPage, snapshot: Snapshot, replaced: StoredPage | None) -> None:
        if replaced and page.repeats(replaced):
            self._renewed.append(page)
            if replaced.patched and not page.patched:
                self._repacked[page.digest] = snapshot.gzip
                self._repacked[page.markdown_digest] = snapshot.markdown.gzip
            return
        self._bodies[page.digest] = snapshot.gzip
        if page.markdown_digest:
            self._bodies[page.markdown_digest] = snapshot.markdown.gzip
        self._new.append(page)
        self._replaced += [replaced] if replaced else []

    def flush(self) -> None:
        tx = self._tx
        renewal = attrgetter(*_RENEWED, "target_id", "device")
        tx.db.run_many(_RENEW, [renewal(page) for page in self._renewed])
        _add_bodies(tx, self._bodies)
        repacked = [(body, digest) for digest, body in sorted(self._repacked.items())]
        tx.db.run_many("UPDATE bodies SET gzip = ? WHERE digest = ?", repacked)
        put(tx, self._new)
        # A URL with a page has no verdict, whatever became of the row that the verdict was for.
        if ids := [page.target_id for page in (*self._new, *self._renewed)]:
            _delete_verdicts(tx, ids)
        if self._replaced and self._keep_previous:
            displaced = _bodies_of_previous(tx, self._replaced)
            put(tx, self._replaced, PREVIOUS)
        else:
            displaced = [digest for page in self._replaced for digest in page.digests]
        _drop_unused_bodies(tx, displaced)


def put(tx: Transaction, pages: Iterable[StoredPage], table: str = CURRENT) -> None:
    tx.db.run_many(_PUT_WHOLE[table], list(pages))


def restore(tx: Transaction, pages: list[StoredPage], replaced: list[StoredPage]) -> None:
    """Make previous pages the current ones, and drop those that they replace."""
    let_go = _bodies_of_previous(tx, pages)
    for page in pages:
        bodies = deltas.unpacked(tx, page.target_id, page.device)
        _add_bodies(tx, {it: gzip.compress(body, 6, mtime=0) for it, body in bodies.items()})
    put(tx, pages)
    _delete_verdicts(tx, [page.target_id for page in pages])
    tx.db.run_many(
        "DELETE FROM previous_pages WHERE target_id = ? AND device = ?",
        [(page.target_id, page.device) for page in pages],
    )
    _drop_unused_bodies(tx, let_go + [digest for page in replaced for digest in page.digests])


def pack_previous(tx: Transaction, packed: list[deltas.PackedPage]) -> None:
    """Keep some previous pages as deltas, and drop their whole bodies."""
    _drop_unused_bodies(tx, deltas.put(tx, packed))


def carry_forward(tx: Transaction, rows: Sequence[Target]) -> None:
    """Keep these rows' right pages and verdicts in service through their next generation."""
    for table in (CURRENT, "verdicts"):
        tx.db.run_many(
            f"UPDATE {table} SET generation = generation + 1"
            " WHERE target_id = ? AND generation = ?",
            [(row.id, row.generation) for row in rows],
        )


def end_freshness(tx: Transaction, ids: list[int]) -> int:
    return tx.db.run(
        "UPDATE pages SET fresh_until = :now WHERE target_id IN :ids AND fresh_until > :now",
        now=tx.now,
        ids=ids,
    )


def add_verdicts(
    tx: Transaction, target: Target, findings: Mapping[str, Finding], stamp: float
) -> None:
    """Store what each device's script declared, which the origin's plain 200 would not say."""
    tx.db.run_many(
        "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (target_id, device) DO UPDATE"
        " SET status = excluded.status, headers = excluded.headers,"
        " generation = excluded.generation, verified_at = excluded.verified_at",
        [
            (
                target.id,
                device,
                it.status,
                as_header_lines(it.headers),
                target.generation,
                stamp,
            )
            for device, it in findings.items()
            if it.by_script
        ],
    )


def verdicts(tx: Transaction, target_id: int) -> dict[str, Verdict]:
    rows = tx.db.rows(
        "SELECT device, status, headers, generation, verified_at FROM verdicts"
        " WHERE target_id = :id ORDER BY device",
        id=target_id,
    )
    return {device: Verdict._make(verdict) for device, *verdict in rows}


def verify_verdicts(tx: Transaction, target: Target, invalidated_at: float, at: float) -> int:
    """Vouch for a URL's verdicts that an invalidation covers, and return how many it did."""
    return tx.db.run(
        "UPDATE verdicts SET verified_at = :at"
        " WHERE target_id = :id AND generation = :generation AND verified_at <= :invalidated_at",
        at=at,
        id=target.id,
        generation=target.generation,
        invalidated_at=invalidated_at,
    )


def delete_all(tx: Transaction, ids: list[int]) -> int:
    """Delete everything that is stored for these URLs, and return how many current pages went."""
    _delete_verdicts(tx, ids)
    _delete(tx, ids, PREVIOUS)
    return _delete(tx, ids, CURRENT)


def withdraw(tx: Transaction, target_id: int, copies: list[StoredPage]) -> int:
    """Delete a URL's pages and verdicts, keeping `copies` as its previous pages.

    Return how many pages went.
    """
    if copies:
        delete_previous(tx, [target_id])
        put(tx, copies, PREVIOUS)
    _delete_verdicts(tx, [target_id])
    return _delete(tx, [target_id], CURRENT)


def delete_devices(tx: Transaction, deleted: Sequence[StoredPage]) -> None:
    """Delete some devices' pages, with the previous ones that a rollback would put back."""
    for device in sorted({page.device for page in deleted}):
        ids = [page.target_id for page in deleted if page.device == device]
        for table in (PREVIOUS, CURRENT):
            _delete(tx, ids, table, device)


def delete_previous(tx: Transaction, ids: list[int]) -> int:
    return _delete(tx, ids, PREVIOUS)


def delete_some_previous(tx: Transaction) -> int:
    ids = tx.db.column("SELECT target_id FROM previous_pages LIMIT :most", most=BATCH_ROWS)
    return delete_previous(tx, ids)


def _add_bodies(tx: Transaction, bodies: Mapping[str, bytes]) -> None:
    query = "INSERT INTO bodies (digest, gzip) VALUES (?, ?) ON CONFLICT DO NOTHING"
    tx.db.run_many(query, sorted(bodies.items()))


def _bodies_of_previous(tx: Transaction, pages: Sequence[StoredPage]) -> list[str]:
    """Return the digests of the bodies that these pages' URLs keep for their previous pages."""
    query = "SELECT digest, markdown_digest FROM previous_pages WHERE target_id IN :ids"
    rows = tx.db.rows(query, ids=[page.target_id for page in pages])
    return [digest for digests in rows for digest in digests]


def _delete_verdicts(tx: Transaction, ids: list[int]) -> None:
    tx.db.run("DELETE FROM verdicts WHERE target_id IN :ids", ids=ids)


def _delete(tx: Transaction, ids: list[int], table: str, device: str = "") -> int:
    deleted = tx.db.rows(
        f"DELETE FROM {table} WHERE target_id IN :ids AND :device IN ('', device)"
        " RETURNING digest, markdown_digest",
        ids=ids,
        device=device,
    )
    _drop_unused_bodies(tx, [digest for digests in deleted for digest in digests])
    return len(deleted)


def _drop_unused_bodies(tx: Transaction, digests: list[str]) -> None:
    if digests:
        # Two control planes that each drop one of a body's last two uses would both leave it.
        tx.db.take_turn_at("SELECT 1 FROM bodies WHERE digest IN :d ORDER BY digest", d=digests)
        tx.db.run(_DROP_UNUSED_BODIES, digests=digests)
