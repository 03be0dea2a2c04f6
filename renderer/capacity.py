"""How many jobs a renderer takes, and when it takes none."""

import math
import os
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path

import psutil

from prerender_core.settings.schema import Settings

BROWSER_BYTES = 500_000_000
SLOT_BYTES = 400_000_000
# A job spends about half its time waiting for the site.
SLOTS_PER_CPU = 2
MAX_SLOTS = 16
MAX_WARM_SITES = 4
MAX_PAUSE_SECONDS = 60.0

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def slots_for(settings: Settings) -> int:
    return settings.renderer.slots or slots_within(*_machine())


def slots_within(cpus: float, memory: int) -> int:
    """A quarter of the memory is left for everything else."""
    by_memory = int(memory * 0.75 - BROWSER_BYTES) // SLOT_BYTES
    return max(1, min(math.ceil(cpus * SLOTS_PER_CPU), by_memory, MAX_SLOTS))


def spare_tabs_for(settings: Settings) -> int:
    """A tab serves one site and device. Opening one costs more than two renders."""
    sites = min(len(settings.served.all), MAX_WARM_SITES)
    return slots_for(settings) * len(settings.devices.default) * sites


def memory_allowance(settings: Settings) -> int:
    return settings.renderer.recycle_memory or BROWSER_BYTES + SLOT_BYTES * slots_for(settings)


def pause_after(pushbacks_running: int, retry_after: float) -> float:
    """Seconds without new jobs: what the host asked for, or longer each time that it refuses."""
    return min(max(retry_after, 2.0 ** min(pushbacks_running - 1, 16)), MAX_PAUSE_SECONDS)


def parse_retry_after(header: str, now: float) -> float:
    """Seconds to wait, or 0 if the header does not say."""
    if header.isascii() and header.isdigit():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - now)
    except ValueError:
        return 0.0


def cgroup_limits(root: Path, membership: str) -> tuple[float, float]:
    """Return the lowest limits on CPUs and memory, given the text of /proc/self/cgroup.

    A group's parents limit it too, and in a container the group itself is mounted at the root.
    """
    cpus = memory = math.inf
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)  # version 2 names no controllers
        group = Path(path.lstrip("/"))
        for folder in (root / controllers / each for each in (group, *group.parents)):
            match _limits(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
                case [quota, period]:
                    cpus = min(cpus, quota / period)
            memory = min([memory, *_limits(folder, "memory.max", "memory.limit_in_bytes")])
    return cpus, memory


def _limits(folder: Path, *names: str) -> list[int]:
    """Read the numbers in those of the files that exist. No limit is written as `max` or -1."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdecimal()]


@cache
def _machine() -> tuple[float, int]:
    """Return the CPUs and bytes of memory that this process may use."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpus = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    membership = _MEMBERSHIP.read_text() if _MEMBERSHIP.exists() else ""
    cpu_limit, memory_limit = cgroup_limits(_CGROUP, membership)
    return min(cpus, cpu_limit), int(min(psutil.virtual_memory().total, memory_limit))
