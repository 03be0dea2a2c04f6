"""A digest of JSON that leaves out request ids, view counters and the like.

Such a value makes every answer's bytes differ. If experiments show that the page displays none of
them, a check compares this digest instead, and need not parse an answer that is otherwise the same.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

# Each costs one search through the answer.
MOST_KEYS = 4

_RESTLESS_KEY = re.compile(
    r"(?:request|req|trace|span|correlation|query)_?id|(?:page_?)?view(?:s|_?count)|nonce|timestamp"
    r"|took(?:_?ms)?|elapsed\w*|latency\w*|processing_?time\w*|server_?time"
    r"|(?:generated|served)_?at",
    re.IGNORECASE | re.ASCII,
)


def keys_to_mask(fields: Iterable[str]) -> list[str]:
    """Return the keys of those of an answer's fields whose names say that they never repeat."""
    keys = {name.rpartition(".")[2] for name in fields}
    return sorted(filter(_RESTLESS_KEY.fullmatch, keys))[:MOST_KEYS]


def masked_digest(body: bytes, keys: Iterable[str]) -> int:
    """Return a digest of JSON text without the numbers and plain strings under these keys."""
    for key in keys:
        body = _value_under(key).sub(f'{key}":'.encode(), body)
    return len(body) << 32 | crc32(body)


@lru_cache(maxsize=256)
def _value_under(key: str) -> re.Pattern[bytes]:
    # It starts with the key and not with its quote, because the search stops at each first letter.
    return re.compile(rf'{key}":(?<=[^\\]"{key}":) ?(?:-?\d[\d.]*|"[\w:.+/= -]*")'.encode())
