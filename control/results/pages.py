"""Pages, their previous snapshots, and the bodies that they share by content."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from control.results.findings import Finding, one_line
from control.schedule.filing import without_pages
from control.schedule.target import Target
from control.store import Transaction
from protos.render_pb2 import Facts, Snapshot


class StoredPage(NamedTuple):
    """A row of `pages` or `previous_pages`. The fields are those of `freshness.Page`."""

    target_id: int
    device: str
    digest: str
    size: int
    headers: str
    modified_at: float
    rendered_at: float
    fresh_until: float
    generation: int
    verified_at: float
    facts: bytes
    markdown_digest: str = ""
    markdown_size: int = 0

    @property
    def digests(self) -> tuple[str, str]:
        """Of its rows of `bodies`."""
        return self.digest, self.markdown_digest

    @property
    def content(self) -> str:
        """Differs when what a reader sees does, and not for a nonce or a class name."""
        return self.markdown_digest or self.digest

    def read_facts(self) -> Facts:
        return Facts.FromString(self.facts)


type Pages = dict[str, StoredPage]
"""One URL's pages, by device."""

CURRENT, PREVIOUS = "pages", "previous_pages"
_COLUMNS = ", ".join(StoredPage._fields)
_PUT = f"""
    INSERT INTO {{table}} ({_COLUMNS}) VALUES ({", ".join("?" * len(StoredPage._fields))})
    ON CONFLICT (target_id, device)
    DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in StoredPage._fields[2:])}
"""
_RENEWED = ("rendered_at", "fresh_until", "generation", "verified_at", "facts")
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
    """A page whose body is missing is no page."""
    found: defaultdict[int, Pages] = defaultdict(dict)
    for row in tx.db.rows(
        f"SELECT {_COLUMNS} FROM {table} p WHERE target_id IN :ids"
        " AND EXISTS (SELECT 1 FROM bodies WHERE digest = p.digest) ORDER BY target_id, device",
        ids=list(ids),
    ):
        page = StoredPage._make(row)
        found[page.target_id][page.device] = page
    return found


def body(tx: Transaction, page: StoredPage) -> bytes:
    return bytes(tx.db.value("SELECT gzip FROM bodies WHERE digest = :d", d=page.digest))


def summarised(tx: Transaction, target: Target, pages: Pages) -> Target:
    """The row, with its summary of `pages` brought up to date."""
    right = [
        page
        for page in pages.values()
        if page.generation == target.generation and page.device in tx.settings.devices.default
    ]
    if not right:
        return without_pages(target, tx.now)
    return target._replace(
        fresh_until=max(page.fresh_until for page in right),
        verified_at=max(page.verified_at for page in right),
        unserved_since=None,
    )


def next_modified_at(old: StoredPage | None, now: float) -> float:
    """Last-Modified counts whole seconds, and two contents must never share one."""
    return now if old is None else max(now, int(old.modified_at) + 1.0)


class PageWriter:
    """Collects the page writes of a batch of results, to send each statement once."""

    def __init__(self, tx: Transaction, *, keep_previous: bool) -> None:
        self._tx = tx
        self._keep_previous = keep_previous
        self._bodies: dict[str, bytes] = {}
        self._renewed: list[StoredPage] = []
        self._new: list[StoredPage] = []
        self._replaced: list[StoredPage] = []

    def store(
        self,
        target: Target,
        device: str,
        snapshot: Snapshot,
        old: StoredPage | None,
        *,
        fresh_until: float,
        granted_at: float,
    ) -> StoredPage:
        page = StoredPage(
            target_id=target.id,
            device=device,
            digest=snapshot.digest,
            size=snapshot.size,
            headers=_header_lines((header.name, header.value) for header in snapshot.headers),
            modified_at=next_modified_at(old, self._tx.now),
            rendered_at=self._tx.now,
            fresh_until=fresh_until,
            generation=target.generation,
            verified_at=granted_at,
            facts=snapshot.facts.SerializeToString(),
            markdown_digest=snapshot.markdown.digest,
            markdown_size=snapshot.markdown.size,
        )
        if old and (old.digests, old.headers) == (page.digests, page.headers):
            page = page._replace(modified_at=old.modified_at)
            self._renewed.append(page)
        else:
            self._bodies[page.digest] = snapshot.gzip
            if page.markdown_digest:
                self._bodies[page.markdown_digest] = snapshot.markdown.gzip
            self._new.append(page)
            self._replaced += [old] if old else []
        return page

    def flush(self) -> None:
        tx = self._tx
        renewal = attrgetter(*_RENEWED, "target_id", "device")
        tx.db.run_many(_RENEW, [renewal(page) for page in self._renewed])
        tx.db.run_many(
            "INSERT INTO bodies (digest, gzip) VALUES (?, ?) ON CONFLICT DO NOTHING",
            sorted(self._bodies.items()),
        )
        put(tx, self._new)
        displaced = self._replaced
        if self._replaced and self._keep_previous:
            older = load(tx, [page.target_id for page in self._replaced], PREVIOUS)
            displaced = [page for pages in older.values() for page in pages.values()]
            put(tx, self._replaced, PREVIOUS)
        drop_unused_bodies(tx, [digest for page in displaced for digest in page.digests])


def put(tx: Transaction, pages: Iterable[StoredPage], table: str = CURRENT) -> None:
    tx.db.run_many(_PUT.format(table=table), list(pages))


def put_verdicts(
    tx: Transaction, target: Target, findings: Mapping[str, Finding], granted_at: float
) -> None:
    """Replace what these devices' crawlers are told in place of the origin's plain 200."""
    tx.db.run(
        "DELETE FROM verdicts WHERE target_id = :id AND device IN :devices",
        id=target.id,
        devices=list(findings),
    )
    tx.db.run_many(
        "INSERT INTO verdicts VALUES (:id, :device, :status, :headers, :generation, :verified_at)",
        [
            {
                "id": target.id,
                "device": device,
                "status": finding.status,
                "headers": _header_lines(finding.headers),
                "generation": target.generation,
                "verified_at": granted_at,
            }
            for device, finding in findings.items()
            if finding.by_script
        ],
    )


def end_freshness(tx: Transaction, ids: list[int]) -> int:
    return tx.db.run(
        "UPDATE pages SET fresh_until = :now WHERE target_id IN :ids AND fresh_until > :now",
        now=tx.now,
        ids=ids,
    )


def delete(tx: Transaction, ids: list[int], table: str) -> int:
    deleted = tx.db.rows(
        f"DELETE FROM {table} WHERE target_id IN :ids RETURNING digest, markdown_digest", ids=ids
    )
    drop_unused_bodies(tx, [digest for digests in deleted for digest in digests])
    return len(deleted)


def delete_all(tx: Transaction, ids: list[int]) -> int:
    """Everything stored for these URLs. Returns how many current pages that was."""
    tx.db.run("DELETE FROM verdicts WHERE target_id IN :ids", ids=ids)
    delete(tx, ids, PREVIOUS)
    return delete(tx, ids, CURRENT)


def drop_unused_bodies(tx: Transaction, digests: list[str]) -> None:
    if digests:
        # Two control planes that each drop one of a body's last two uses would both leave it.
        tx.db.take_turn_at("SELECT 1 FROM bodies WHERE digest IN :d ORDER BY digest", d=digests)
        tx.db.run(_DROP_UNUSED_BODIES, digests=digests)


def _header_lines(headers: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{one_line(name)}: {one_line(value, 4096)}" for name, value in headers)
