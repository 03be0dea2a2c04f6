"""What renders record for the site report, and URLs read together with all of that."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from control.db.targets import Selection
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.coverage import GapCause
from control.model.findings import Finding
from control.model.page import StoredPage
from control.model.site_url import SiteUrl, key_named
from control.model.target import Cause
from prerender_core.freshness import Standing
from prerender_core.store.connection import Row
from protos.details_pb2 import StoredDetails
from protos.render_pb2 import Facts

LISTED = Selection("listed")

_PUT = """
    INSERT INTO page_details VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (target_id) DO UPDATE SET
        rendered_at = excluded.rendered_at, content = excluded.content, data = excluded.data,
        changed_at = CASE page_details.content WHEN excluded.content THEN page_details.changed_at
                     ELSE excluded.changed_at END
"""
_URLS = f"""
    SELECT t.id, t.key, t.route, t.standing, t.cause, t.listed, t.outcome, t.reason, t.rendered_at,
        t.listed AND EXISTS (SELECT 1 FROM listings WHERE listings.target_id = t.id),
        b.template, coalesce(b.cause, '{GapCause.NOT_WATCHED}'), d.rendered_at, d.changed_at, d.data
    FROM (SELECT * FROM targets WHERE cause != '{Cause.SETTINGS}' AND {{which}}) t
    LEFT JOIN page_details d ON d.target_id = t.id LEFT JOIN baselines b ON b.target_id = t.id
    ORDER BY t.id
"""
_PAGES = """
    SELECT target_id, device, size, rendered_at, modified_at, patched_by, facts FROM pages
    WHERE target_id IN :ids
"""


class DetailsWriter:
    """Collects the details of a batch of results, to send each statement once."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._rows: list[Row] = []

    def rendered(
        self,
        target_id: int,
        findings: Mapping[str, Finding],
        before: StoredPage | None,
        after: StoredPage | None,
    ) -> None:
        """Note a result that was believed on every device, given the first device's pages."""
        stored = StoredDetails()
        for device, found in findings.items():
            if found.snapshot and found.snapshot.HasField("details"):
                details = found.snapshot.details
                if details not in stored.devices.values():
                    stored.devices[device].CopyFrom(details)
        now, content = self._tx.now, after.content if after else ""
        # A patch, or a release that kept no details, may have stored this content already.
        changed_at = min(before.modified_at, now) if before and before.content == content else now
        self._rows.append((target_id, now, content, changed_at, stored.SerializeToString()))

    def flush(self) -> list[int]:
        """Write them, and return their URLs' ids."""
        self._tx.db.run_many(_PUT, self._rows)
        return [row[0] for row in self._rows]


def urls_after(tx: Transaction, last_id: int, among: Selection) -> list[SiteUrl]:
    """Read the next batch of the selected URLs, in the order of their ids."""
    which = f"id > :last_id AND ({among.condition}) ORDER BY id LIMIT {BATCH_ROWS}"
    return _read(tx, which, last_id=last_id, **among.parameters)


def urls_with_keys(tx: Transaction, keys: Iterable[str]) -> list[SiteUrl]:
    return _read(tx, "key IN :keys", keys=list(keys))


def urls_with_ids(tx: Transaction, ids: Iterable[int]) -> list[SiteUrl]:
    return _read(tx, "id IN :ids", ids=list(ids))


def with_details(tx: Transaction, ids: Collection[int]) -> set[int]:
    query = "SELECT target_id FROM page_details WHERE target_id IN :ids AND length(data) > 0"
    return set(tx.db.column(query, ids=list(ids)))


def has_more_urls_than(tx: Transaction, number: int) -> bool:
    return tx.db.row("SELECT id FROM targets LIMIT 1 OFFSET :number", number=number) is not None


def _read(tx: Transaction, which: str, **parameters: object) -> list[SiteUrl]:
    rows = tx.db.rows(_URLS.format(which=which), **parameters)
    pages: defaultdict[int, dict[str, Row]] = defaultdict(dict)
    for page in tx.db.rows(_PAGES, ids=[row[0] for row in rows]):
        pages[page[0]][page[1]] = page[2:]
    return [_site_url(tx, row, pages[row[0]]) for row in rows]


def _site_url(tx: Transaction, row: Row, pages: Mapping[str, Row]) -> SiteUrl:
    target_id, key, route, standing, cause, listed, outcome, reason, rendered_at = row[:9]
    in_sitemap, template, gap, detailed_at, changed_at, data = row[9:]
    devices: Sequence[str] = tx.settings.devices.default
    facts, size, describes_a_page = {}, 0, not pages
    for device in devices:
        if page := pages.get(device):
            page_size, page_rendered_at, modified_at, patched_by, stored_facts = page
            facts[device] = Facts.FromString(stored_facts)
            size = max(size, page_size)
            changed_at = modified_at if patched_by or not changed_at else changed_at
            # After a rollback, the details are those of the page that was taken away.
            describes_a_page |= page_rendered_at == detailed_at
    stored = StoredDetails.FromString(data if data and describes_a_page else b"").devices
    details = {device: stored[device] for device in devices if device in stored}
    canonical = next((it.canonical for it in facts.values()), "")
    if canonical and canonical != key:
        canonical = key_named(canonical, tx.settings.served)
    return SiteUrl(
        id=target_id,
        key=key,
        route=route,
        standing=Standing(standing),
        cause=Cause(cause),
        listed=bool(listed),
        outcome=outcome,
        reason=reason,
        rendered_at=rendered_at,
        in_sitemap=bool(in_sitemap),
        template=template or "",
        gap=GapCause(gap) if gap and tx.settings.probe.enabled else None,
        content_changed_at=changed_at if facts else None,
        size=size,
        facts=facts,
        details=details,
        canonical_elsewhere="" if canonical == key else canonical,
    )
