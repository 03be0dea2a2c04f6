"""What the proxy tells the negative cache, and what it is told."""

from collections.abc import Sequence
from typing import NamedTuple

from prerender_core.freshness import Reading
from prerender_core.sites import Location

DEAD_STATUSES = frozenset({404, 410})
ALIVE_STATUSES = range(200, 400)
MAX_BODY_BYTES = 1 << 20


class Question(NamedTuple):
    """A crawler's GET or HEAD for a page that has no snapshot to serve."""

    location: Location
    reading: Reading
    crawler: str
    device: str
    method: str = "GET"
    credentials: bool = False
    """Whether the request had a Cookie or an Authorization header."""


class Reply(NamedTuple):
    """The origin's answer to a question."""

    status: int
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""
    """Still in its Content-Encoding. Collect it only for DEAD_STATUSES, and stop once it is
    longer than MAX_BODY_BYTES."""
    complete: bool = True
    """False if the origin cut the body short."""


class Answer(NamedTuple):
    """A remembered 404 or 410. The fields mean what a `Page`'s do."""

    status: int
    headers: str
    gzip: bytes
    size: int
    confirmed_at: float
    """When the request that last found the URL dead started."""
