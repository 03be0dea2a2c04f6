"""Notices renders that show what another URL's did: a maintenance page, or junk URLs."""

import gzip
from dataclasses import dataclass, field
from zlib import crc32

from control.model.findings import Finding
from control.model.outages import section_of, site_of
from protos.render_pb2 import Observations

CONTENTS_KEPT = 256
SECTIONS_KEPT = 1024
# So many duplicates in a row make new URLs junk: in one section, or in any not seen before.
JUNK_IN_A_SECTION = 10
JUNK_ON_A_SITE = 50


def content_of(finding: Finding) -> int | None:
    """Return a checksum of what a render showed, leaving out its URL, or None if it failed."""
    if (snapshot := finding.snapshot) is None:
        return finding.status if finding.by_script else None
    if not snapshot.markdown.gzip:
        return crc32(snapshot.digest.encode())
    _, _, text = gzip.decompress(snapshot.markdown.gzip).partition(b"\n---\n")  # front matter
    return crc32(text, crc32(snapshot.facts.title.encode()))


def is_static(observations: Observations) -> bool:
    """Tell whether a render loaded no script of the site's and no data, like a plain notice."""
    record = observations.record
    return len(record.inputs) == 1 and not record.scripts


@dataclass
class RecentContent:
    """What the latest renders showed, and how many new URLs in a row have shown nothing new."""

    first_keys: dict[int, str] = field(default_factory=dict)
    """By content, the first URL that showed it."""
    streaks: dict[str, int] = field(default_factory=dict)
    static_sites: frozenset[str] = frozenset()
    """Those whose latest new content was static."""

    def copy(self) -> "RecentContent":
        return RecentContent(dict(self.first_keys), dict(self.streaks), self.static_sites)

    def first_with(self, content: int, key: str) -> str:
        """Note what a URL showed, and return the first URL that lately showed the same."""
        first = self.first_keys.pop(content, key)
        _put(self.first_keys, content, first, CONTENTS_KEPT)
        return first

    def note_static(self, key: str, is_static: bool) -> None:
        site, before = {site_of(key)}, self.static_sites
        self.static_sites = before | site if is_static else before - site

    def count_first_render(self, key: str, *, is_duplicate: bool) -> None:
        for scope in _scopes(key):
            streak = self.streaks.pop(scope, 0)
            _put(self.streaks, scope, streak + 1 if is_duplicate else 0, SECTIONS_KEPT)

    def is_junk(self, key: str) -> bool:
        """Tell whether new URLs like this one have lately been nothing but duplicates."""
        section, site = (self.streaks.get(scope) for scope in _scopes(key))
        is_site_flooded = section != 0 and (site or 0) >= JUNK_ON_A_SITE
        return is_site_flooded or (section or 0) >= JUNK_IN_A_SECTION


def _scopes(key: str) -> tuple[str, str]:
    return section_of(key) + ("?" if "?" in key else "*"), site_of(key)


def _put[K, V](newest_last: dict[K, V], key: K, value: V, most: int) -> None:
    newest_last[key] = value
    if len(newest_last) > most:
        del newest_last[next(iter(newest_last))]
