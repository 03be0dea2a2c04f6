"""Text that came from a site, made safe to show on a terminal."""

import re

# Control characters drive a terminal; the rest reorder or break a line, or cannot be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, *, keep: str = "") -> str:
    """Spell out each such character as an escape, except those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
