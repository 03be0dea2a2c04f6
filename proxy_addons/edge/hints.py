"""Notices in people's traffic that an input of some pages may have moved.

Only checksums of a URL and an ETag leave the worker. No body is read, and a request pays for no
more than a place in a list, which is looked at afterwards.
"""

from collections.abc import Iterable

from prerender_core.urls import etag_checksum, url_checksum
from protos.edge_pb2 import ReportVisitsRequest

# In each report. On a busy worker this is a sample of the reads, and nearly all of the writes.
MOST_READS = 100
MOST_WRITES = 100
MAX_REMEMBERED = 50_000

_WRITES = frozenset({"POST", "PUT", "PATCH", "DELETE"})

type Headers = Iterable[tuple[bytes, bytes]]


class HintBuffer:
    def __init__(self) -> None:
        self._reads: list[tuple[str, bytes, Headers]] = []
        self._writes: set[tuple[str, bytes]] = set()
        self._etags: dict[int, int] = {}

    def note(self, method: str, site: str, target: bytes, status: int, headers: Headers) -> None:
        """Note the origin's answer to a person."""
        if method == "GET":
            if status == 200 and len(self._reads) < MOST_READS:
                self._reads.append((site, target, headers))
        elif method in _WRITES and 200 <= status < 400 and len(self._writes) < MOST_WRITES:
            self._writes.add((site, target))

    def move_into(self, report: ReportVisitsRequest) -> None:
        if len(self._etags) >= MAX_REMEMBERED:
            self._etags.clear()
        for site, target, headers in self._reads:
            if tag := next((value for name, value in headers if name.lower() == b"etag"), None):
                url, etag = url_checksum(site.encode() + target), etag_checksum(tag)
                if self._etags.get(url) != etag:
                    self._etags[url] = etag
                    report.hints.add(url=url, etag=etag)
        for site, target in self._writes:
            for written in {target, target.partition(b"?")[0]}:
                report.hints.add(url=url_checksum(site.encode() + written))
        self._reads, self._writes = [], set()
