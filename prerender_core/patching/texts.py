"""A page as three texts, which a patch changes alike: its HTML, its Markdown and its facts."""

import hashlib
from typing import Any, NamedTuple, Self

import orjson
from isal import isal_zlib

from protos.render_pb2 import Facts, Markdown, Snapshot

HTML, MARKDOWN, FACTS = range(3)
# A patch's bodies are stored only until its render, so speed counts for more than size.
COMPRESSION = 1
_GZIP = 31

_OFFER_FIELDS = ("sku", "price", "currency", "availability")


class PageTexts(NamedTuple):
    html: bytes
    markdown: bytes
    facts: bytes
    """Those that can hold a price or an availability, as JSON."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        facts, markdown = snapshot.facts, snapshot.markdown.gzip
        offers = [{name: getattr(each, name) for name in _OFFER_FIELDS} for each in facts.offers]
        stated = orjson.dumps({"title": facts.title, "h1": facts.h1, "offers": offers})
        return cls(
            isal_zlib.decompress(snapshot.gzip, _GZIP),
            isal_zlib.decompress(markdown, _GZIP),
            stated,
        )

    def as_snapshot(self, old: Snapshot) -> Snapshot:
        """Return the snapshot that has these texts, and is otherwise the old one."""
        snapshot = Snapshot(**_packed(self.html), facts=old.facts, headers=old.headers)
        if self.markdown:
            snapshot.markdown.CopyFrom(Markdown(**_packed(self.markdown)))
        for name in ("title", "h1", "offers"):
            snapshot.facts.ClearField(name)
        snapshot.facts.MergeFrom(Facts(**orjson.loads(self.facts)))
        return snapshot


def _packed(body: bytes) -> dict[str, Any]:
    return {
        "gzip": isal_zlib.compress(body, COMPRESSION, _GZIP),
        "digest": hashlib.sha256(body).hexdigest()[:32],
        "size": len(body),
    }
