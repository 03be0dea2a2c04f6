"""A page's links in the compact form that renderers send and the store keeps.

It is a line for each key, in the page's order, compressed with zlib. The keys that may be followed
come first, then an empty line, and then those marked `nofollow`.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple


class Links(NamedTuple):
    followed: list[str]
    nofollow: list[str]


def pack_links(followed: Iterable[str], nofollow: Iterable[str] = ()) -> bytes:
    return zlib.compress("\n\n".join(map("\n".join, (followed, nofollow))).encode(), 9)


def unpack_links(packed: bytes) -> Links:
    followed, _, nofollow = zlib.decompress(packed).decode().partition("\n\n")
    return Links(followed.split(), nofollow.split())
