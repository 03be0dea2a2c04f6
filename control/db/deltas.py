"""Previous snapshots, kept as their difference from the snapshot that replaced them.

A new price changes a few bytes of a large page, so this nearly halves the store. A packed row
names the newer bodies as its own, which keeps them stored for as long as it needs them.
"""

import gzip
import sys
import zlib
from typing import NamedTuple

from control.db.transaction import Transaction

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# An index has this condition. A smaller page is not worth the work.
_WHOLE = """
    SELECT old.target_id, old.device, old.digest, old.markdown_digest,
           coalesce(p.digest, ''), coalesce(p.markdown_digest, '')
    FROM previous_pages old LEFT JOIN pages p USING (target_id, device)
    WHERE old.delta IS NULL AND old.size > 50000 LIMIT :most
"""
_IS_UNCHANGED = """
    target_id = :target_id AND device = :device AND delta IS NULL
    AND digest = :digest AND markdown_digest = :markdown_digest
"""
_PACK = f"""
    UPDATE previous_pages SET own_digest = digest, own_markdown_digest = markdown_digest,
        digest = :base, markdown_digest = :markdown_base,
        delta = :delta, markdown_delta = :markdown_delta
    WHERE {_IS_UNCHANGED} AND EXISTS (
        SELECT 1 FROM pages WHERE target_id = :target_id AND device = :device
        AND digest = :base AND markdown_digest = :markdown_base
    )
"""
_LEAVE_WHOLE = f"UPDATE previous_pages SET delta = :delta WHERE {_IS_UNCHANGED}"


class PackedPage(NamedTuple):
    target_id: int
    device: str
    digest: str
    markdown_digest: str
    base: str
    markdown_base: str
    delta: bytes = b""
    """Empty if the page is to stay whole."""
    markdown_delta: bytes = b""


def make(tx: Transaction, most: int) -> list[PackedPage]:
    """Work out the deltas of some previous pages that are still whole. It only reads."""
    return [_packed(tx, PackedPage(*row)) for row in tx.db.rows(_WHOLE, most=most)]


def put(tx: Transaction, packed: list[PackedPage]) -> list[str]:
    """Store the deltas whose pages are still as they were. Return the bodies that they let go."""
    for page in packed:
        tx.db.run(_PACK if page.delta else _LEAVE_WHOLE, **page._asdict())
    return [it for page in packed if page.delta for it in (page.digest, page.markdown_digest)]


def unpacked(tx: Transaction, target_id: int, device: str) -> dict[str, bytes]:
    """Return a packed previous page's HTML and then its Markdown, by their digests."""
    row = tx.db.row(
        "SELECT own_digest, digest, delta, own_markdown_digest, markdown_digest, markdown_delta"
        " FROM previous_pages WHERE target_id = :id AND device = :device"
        " AND own_digest IS NOT NULL",
        id=target_id,
        device=device,
    )
    return {
        digest: zstd.decompress(delta, _as_prefix(whole_body(tx, base)))
        for digest, base, delta in ((row[:3], row[3:]) if row else ())
        if digest
    }


def _packed(tx: Transaction, page: PackedPage) -> PackedPage:
    if not page.base:  # its URL has gone
        return page
    try:
        html, markdown = (
            zstd.compress(whole_body(tx, old), zstd_dict=_as_prefix(whole_body(tx, new)))
            for old, new in ((page.digest, page.base), (page.markdown_digest, page.markdown_base))
        )
    except (OSError, EOFError, zlib.error):  # a damaged body must not hold up the others
        return page
    whole = tx.db.value("SELECT length(gzip) FROM bodies WHERE digest = :it", it=page.digest) or 0
    return page._replace(delta=html, markdown_delta=markdown) if 2 * len(html) < whole else page


def whole_body(tx: Transaction, digest: str) -> bytes:
    """Return the HTML or Markdown with this digest, or nothing if it is not stored whole."""
    stored = tx.db.value("SELECT gzip FROM bodies WHERE digest = :digest", digest=digest)
    return gzip.decompress(stored or b"")


def _as_prefix(base: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(base.ljust(8), is_raw=True).as_prefix  # it needs at least eight bytes
