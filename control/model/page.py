"""A stored page, and what a render or a rollback puts in its place."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from control.model.cadence import LAST_PAGE_KEPT_FOR
from control.model.target import Target
from control.model.transitions import without_pages
from prerender_core.wording import one_line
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
    patched_by: str = ""
    """The template whose proofs it was patched by, if it is a patch."""

    @property
    def patched(self) -> bool:
        return bool(self.patched_by)

    @property
    def digests(self) -> tuple[str, str]:
        """The keys of its rows in `bodies`."""
        return self.digest, self.markdown_digest

    @property
    def content(self) -> str:
        """A digest that differs when what a reader sees does, and not for a nonce or a class."""
        return self.markdown_digest or self.digest

    def read_facts(self) -> Facts:
        return Facts.FromString(self.facts)

    def repeats(self, other: Self) -> bool:
        """Tell whether crawlers would get the same bytes from both."""
        return (self.digests, self.headers) == (other.digests, other.headers)

    def changed_since(self, moment: float) -> bool:
        return min(self.modified_at, self.rendered_at) >= moment


type Pages = dict[str, StoredPage]
"""One URL's pages, by device."""


def summarised(target: Target, pages: Pages, devices: Collection[str], now: float) -> Target:
    """Bring a row's summary of its pages for these devices up to date."""
    right = [
        page
        for page in pages.values()
        if page.generation == target.generation and page.device in devices
    ]
    if not right:
        return without_pages(target, now)
    return target._replace(
        fresh_until=max(page.fresh_until for page in right),
        verified_at=max(page.verified_at for page in right),
        patched_at=(target.patched_at or now) if any(page.patched for page in right) else None,
        unserved_since=None,
    )


def rendered_page(
    target: Target,
    device: str,
    snapshot: Snapshot,
    old: StoredPage | None,
    now: float,
    *,
    fresh_until: float,
    stamp: float,
) -> StoredPage:
    """Make the page that stores a snapshot. It keeps `old`'s date if it has the same content."""
    page = StoredPage(
        target_id=target.id,
        device=device,
        digest=snapshot.digest,
        size=snapshot.size,
        headers=as_header_lines((header.name, header.value) for header in snapshot.headers),
        modified_at=_next_modified_at(old, now),
        rendered_at=now,
        fresh_until=fresh_until,
        generation=target.generation,
        verified_at=stamp,
        facts=snapshot.facts.SerializeToString(),
        markdown_digest=snapshot.markdown.digest,
        markdown_size=snapshot.markdown.size,
    )
    return page._replace(modified_at=old.modified_at) if old and page.repeats(old) else page


def patched_page(
    target: Target, old: StoredPage, snapshot: Snapshot, template: str, now: float
) -> StoredPage:
    """Make the page that stores a patch. It is as old as the render that it was made from."""
    page = rendered_page(
        target, old.device, snapshot, old, now, fresh_until=old.fresh_until, stamp=old.verified_at
    )
    modified_at = old.modified_at if page.digests == old.digests else page.modified_at
    return page._replace(
        headers=old.headers,
        modified_at=modified_at,
        rendered_at=old.rendered_at,
        patched_by=template,
    )


def as_previous(page: StoredPage, target: Target) -> StoredPage:
    """Keep a replaced page for a rollback. If its URL had changed, it stays wrong for good."""
    if target.changed_at is None:
        return page
    return page._replace(generation=min(page.generation, target.generation - 1))


def as_last_copy(page: StoredPage, target: Target, now: float) -> StoredPage:
    """Keep the page of a URL that has gone. Its `fresh_until` then says how long it is kept."""
    return as_previous(page, target)._replace(fresh_until=now + LAST_PAGE_KEPT_FOR)


def restored(previous: StoredPage, current: StoredPage | None, now: float) -> StoredPage:
    """Put a previous page back. It keeps its generation, so one that was wrong still is."""
    modified_at = _next_modified_at(current, now)
    fresh_until = current.fresh_until if current else now
    return previous._replace(modified_at=modified_at, fresh_until=fresh_until)


def as_header_lines(headers: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{one_line(name)}: {one_line(value, 4096)}" for name, value in headers)


def _next_modified_at(old: StoredPage | None, now: float) -> float:
    """Date new content. Last-Modified counts whole seconds, and two must never share one."""
    return now if old is None else max(now, int(old.modified_at) + 1.0)
