"""Compares each result with the latest ones, to notice maintenance pages and junk URLs."""

from collections.abc import Mapping

from control.db import targets, telemetry
from control.db.transaction import Transaction
from control.model.duplicates import RecentContent, content_of, is_static
from control.model.findings import Finding
from control.model.outages import site_of
from control.model.page import Pages
from control.model.route_health import has_a_say
from control.model.target import Target
from protos.render_pb2 import DeviceResult


class DuplicateScreen:
    """One for each transaction. It changes `recent`, so that must be the transaction's own copy."""

    def __init__(self, tx: Transaction, recent: RecentContent) -> None:
        self._tx = tx
        self._recent = recent
        self._repeats: dict[int, bool] = {}
        """By id, whether a URL showed what another has."""
        self._static: dict[int, bool] = {}
        self._found_junk = False

    def marked(
        self,
        row: Target,
        findings: dict[str, Finding],
        seen: Mapping[str, DeviceResult],
        stored: Pages,
    ) -> dict[str, Finding]:
        """Mark new content that is an unrelated URL's, or that is static unlike the site's last."""
        device, finding = next(iter(findings.items()))
        old, snapshot = stored.get(device), finding.snapshot
        if old and snapshot and old.content == (snapshot.markdown.digest or snapshot.digest):
            return findings
        if (content := content_of(finding)) is None:
            return findings
        first = self._recent.first_with(content, row.key)
        self._repeats[row.id] = first != row.key
        if snapshot is None:
            return findings
        is_duplicate = first.partition("?")[0] != row.key.partition("?")[0]
        self._static[row.id] = is_static(seen[device].observations)
        is_odd = self._static[row.id] and site_of(row.key) not in self._recent.static_sites
        return {
            device: it._replace(is_duplicate=is_duplicate, is_oddly_static=is_odd)
            for device, it in findings.items()
        }

    def count(self, row: Target) -> None:
        """Take note of a result that no outage explains."""
        if row.id in self._static:
            self._recent.note_static(row.key, self._static[row.id])
        if row.id in self._repeats and not (has_a_say(row) or row.outcome):
            self._recent.count_first_render(row.key, is_duplicate=self._repeats[row.id])
            self._found_junk |= self._recent.is_junk(row.key)

    def refuse_junk(self) -> None:
        """Take back the admission of waiting URLs that are like those that turned out junk."""
        if self._found_junk:
            waiting = targets.lock_never_tried(self._tx)
            junk = [row for row in waiting if self._recent.is_junk(row.key)]
            targets.forget(self._tx, junk, "URLs like it all show the same content")
            telemetry.count(self._tx, {"refused_duplicate_content": len(junk)})
