"""The checksums of the scripts that a tab has been given, and which scripts are really data."""

import re

from yarl import URL

MOST_SCRIPTS = 5000
# One change is a deploy. A script that changes on this many fetches in a row is generated.
CHANGES_WHEN_RESTLESS = 2

_VERSION = re.compile(r"\b(?:v|ver|version)=[^&]*")
_SEPARATORS = re.compile(r"[/?&=.,]")


class ScriptHistory:
    """Remembers each script's checksum, since the browser may take the script from its cache."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int]] = {}
        """By URL: the checksum, and how many fetches in a row have changed it."""

    def note(self, url: str, checksum: int) -> None:
        last, changes = self._seen.pop(url, (checksum, 0))
        self._seen[url] = checksum, changes + 1 if checksum != last else 0
        if len(self._seen) > MOST_SCRIPTS:
            del self._seen[next(iter(self._seen))]

    def checksum(self, url: str) -> int | None:
        return self._seen[url][0] if url in self._seen else None

    def is_restless(self, url: str) -> bool:
        return self._seen.get(url, (0, 0))[1] >= CHANGES_WHEN_RESTLESS


def subject_words(page_url: str) -> set[str]:
    """Return the parts of a page's URL that name its subject: the last segment and query values."""
    url = URL(page_url, encoded=True)
    last = url.raw_path.rstrip("/").rpartition("/")[2]
    values = (pair.partition("=")[2] for pair in url.raw_query_string.split("&"))
    return {last, last.partition(".")[0], *re.findall(r"\d{3,}", last), *values} - {""}


def is_for_one_page(script: URL, cache_control: str, page_url: str) -> bool:
    """Return whether a script holds one page's data, as `/price.js?id=7` does for `/products/7`."""
    words = _SEPARATORS.split(_VERSION.sub("", script.raw_path_qs))
    return "immutable" not in cache_control and not subject_words(page_url).isdisjoint(words)
