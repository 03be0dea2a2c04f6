"""What `prerender up` holds of the machine, and whether that levels off."""

from collections import Counter, defaultdict
from contextlib import suppress
from statistics import median

import psutil

from tests.kit.processes import is_alive

ROLES = ("control", "proxy", "renderer")
# How far a figure may rise: by this share of itself, and this much more.
ALLOWANCES = {
    "memory": (0.05, 4),
    "descriptors": (0.10, 8),
    "threads": (0.10, 8),  # libuv starts four in each worker, whenever they are first needed
    "processes": (0, 0),
    "store": (0.10, 0.4),  # traffic figures and admin calls are kept for longer than a run
    "store's log": (0, 4.2),  # its file stays as large as the biggest burst of writes
    "temporary files": (0, 0),
}
# Its tabs come and go, and the renderer replaces it when it is worn.
BROWSER_ALLOWANCE = 0.5


def processes_by_kind(supervisor):
    """The supervisor, each role, Playwright's driver, and Chromium with its own first."""
    kinds = defaultdict(list, supervisor=[supervisor])
    for child in supervisor.children():
        with suppress(psutil.Error, StopIteration):
            kinds[next(word for word in child.cmdline() if word in ROLES)].append(child)
            for driver in child.children():
                kinds["driver"].append(driver)
                kinds["browser"] += driver.children(recursive=True)
    return kinds


class Gauge:
    def __init__(self, supervisor, data, temporary):
        self._supervisor, self._data, self._temporary = supervisor, data, temporary
        self._ever_seen = set()

    def read(self):
        """Maps what is measured, and whose it is, to a count or to megabytes."""
        figures, kinds = Counter(), processes_by_kind(self._supervisor)
        for kind, processes in kinds.items():
            owner = "browser" if kind == "driver" else kind
            for process in processes:
                with suppress(psutil.Error):
                    # Not what it shares, which depends on what else runs on the machine.
                    memory = process.memory_info()
                    figures["memory", owner] += (memory.rss - getattr(memory, "shared", 0)) / 1e6
                    figures["descriptors", owner] += process.num_fds()
                    figures["threads", owner] += process.num_threads()
                    figures["processes", "browser" if owner == "browser" else "roles"] += 1
        family = {process for processes in kinds.values() for process in processes}
        self._ever_seen |= family
        figures["processes", "orphans"] = len(self.survivors() - family)
        for file in self._data.iterdir():
            with suppress(FileNotFoundError):
                name = "store's log" if file.name.endswith("-wal") else "store"
                figures[name, ""] += file.stat().st_size / 1e6
        figures["temporary files", ""] = len(list(self._temporary.iterdir()))
        return figures

    def survivors(self):
        self._ever_seen = set(filter(is_alive, self._ever_seen))
        return self._ever_seen


def levels(windows):
    """Each figure's median in each window of readings, and whether the last is level with all."""
    for measure, (share, more) in ALLOWANCES.items():
        owners = {who for reading in windows[-1] for what, who in reading if what == measure}
        for owner in sorted(owners):
            medians = [median(reading[measure, owner] for reading in each) for each in windows]
            allowed = 1 + (BROWSER_ALLOWANCE if owner == "browser" else share)
            is_level = medians[-1] <= min(medians) * allowed + more
            yield f"{measure}, {owner}".rstrip(", "), medians, is_level
