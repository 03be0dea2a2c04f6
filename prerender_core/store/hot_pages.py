"""The pages that a proxy has read lately, within a budget of bytes."""

from collections import OrderedDict
from collections.abc import Iterable

from prerender_core.freshness import Reading

ENTRY_BYTES = 1000

type PageId = tuple[str, str, str, bool]
"""Key, device, route, and whether it is the Markdown."""


class HotPages:
    def __init__(self, budget: int) -> None:
        self.size = 0
        self._budget = budget
        self._entries: OrderedDict[PageId, tuple[Reading, int, int]] = OrderedDict()
        self._by_target: dict[int, set[PageId]] = {}

    def get(self, page_id: PageId) -> Reading | None:
        if (entry := self._entries.get(page_id)) is None:
            return None
        self._entries.move_to_end(page_id)
        return entry[0]

    def put(self, page_id: PageId, reading: Reading, target_id: int) -> None:
        """Only a reading with a page is kept: a miss must become a hit as soon as it can."""
        if page_id in self._entries:
            self._remove(page_id)
        if reading.page is None:
            return
        size = ENTRY_BYTES + len(page_id[0]) + len(reading.page.gzip) + len(reading.page.headers)
        if size <= self._budget:
            self._entries[page_id] = (reading, target_id, size)
            self._by_target.setdefault(target_id, set()).add(page_id)
            self.size += size
        while self.size > self._budget:
            self._remove(next(iter(self._entries)))

    def forget(self, target_ids: Iterable[int]) -> None:
        for target_id in target_ids:
            for page_id in list(self._by_target.get(target_id, ())):
                self._remove(page_id)

    def clear(self) -> None:
        self._entries.clear()
        self._by_target.clear()
        self.size = 0

    def _remove(self, page_id: PageId) -> None:
        _, target_id, size = self._entries.pop(page_id)
        self.size -= size
        self._by_target[target_id].remove(page_id)
        if not self._by_target[target_id]:
            del self._by_target[target_id]
