"""The faults that the last analysis of the site found, and its summaries."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf import json_format

from control.db import notes
from control.db.transaction import Transaction
from protos.site_pb2 import ListCrawlersResponse, SiteReport

_REPORT = "site report"
_COVERAGE = "crawler coverage"


class StoredFinding(NamedTuple):
    target_id: int
    kind: str
    since: float
    causes: str
    detail: str
    template: str


class FindingFilter(NamedTuple):
    kind: str
    cause: str = ""
    template: str = ""


_COLUMNS = ", ".join(f"f.{column}" for column in StoredFinding._fields)
# The URL may have been retired since it was read.
_PUT = """
    INSERT INTO site_findings SELECT id, :kind, :since, :causes, :detail, :template
    FROM targets WHERE id = :target_id
    ON CONFLICT (target_id, kind) DO UPDATE SET since = excluded.since, causes = excluded.causes,
        detail = excluded.detail, template = excluded.template
"""


def of_urls_between(
    tx: Transaction, after: int, until: int
) -> defaultdict[int, dict[str, StoredFinding]]:
    found: defaultdict[int, dict[str, StoredFinding]] = defaultdict(dict)
    query = f"SELECT {_COLUMNS} FROM site_findings f WHERE target_id BETWEEN :first AND :until"
    for row in tx.db.rows(query, first=after + 1, until=until):
        found[row[0]][row[1]] = StoredFinding._make(row)
    return found


def change(tx: Transaction, put: Sequence[StoredFinding], ended: Sequence[StoredFinding]) -> None:
    tx.db.run_many(_PUT, [finding._asdict() for finding in put])
    tx.db.run_many(
        "DELETE FROM site_findings WHERE target_id = ? AND kind = ?",
        [(finding.target_id, finding.kind) for finding in ended],
    )


def count_since(tx: Transaction, kind: str, since: float) -> int:
    query = "SELECT count(*) FROM site_findings WHERE kind = :kind AND since >= :since"
    return int(tx.db.value(query, kind=kind, since=since))


def following(
    tx: Transaction, only: FindingFilter, since: float, target_id: int, most: int
) -> list[tuple[StoredFinding, str, str]]:
    """Return the next findings of one kind, oldest first, each with its URL's key and route."""
    # A text holds a line if taking that line out changes it. The databases share no other search.
    with_cause = "AND replace(:end || causes || :end, :line, '') != :end || causes || :end"
    with_template = "AND template = :template"
    rows = tx.db.rows(
        f"""
        SELECT {_COLUMNS}, t.key, t.route FROM (
            SELECT * FROM site_findings WHERE kind = :kind AND (since, target_id) > (:since, :id)
            {with_cause if only.cause else ""} {with_template if only.template else ""}
            ORDER BY since, target_id LIMIT :most
        ) f JOIN targets t ON t.id = f.target_id ORDER BY f.since, f.target_id
        """,
        kind=only.kind,
        since=since,
        id=target_id,
        end="\n",
        line=f"\n{only.cause}\n",
        template=only.template,
        most=most,
    )
    return [(StoredFinding._make(finding), key, route) for *finding, key, route in rows]


def put_summaries(tx: Transaction, report: SiteReport, coverage: ListCrawlersResponse) -> None:
    notes.put(tx, _REPORT, json_format.MessageToJson(report, indent=None))
    notes.put(tx, _COVERAGE, json_format.MessageToJson(coverage, indent=None))


def report_summary(tx: Transaction) -> SiteReport:
    stored = notes.get(tx, _REPORT) or "{}"
    return json_format.Parse(stored, SiteReport(), ignore_unknown_fields=True)


def coverage_summary(tx: Transaction) -> ListCrawlersResponse:
    stored = notes.get(tx, _COVERAGE) or "{}"
    return json_format.Parse(stored, ListCrawlersResponse(), ignore_unknown_fields=True)
