"""The browser processes that a test has started."""

from contextlib import suppress

import psutil


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def browser_processes(root=None):
    """Chromium and Playwright's driver, among the descendants of `root` or of this process."""
    found = []
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.Error):
            if is_alive(process) and any(word in process.name() for word in ("chrom", "node")):
                found.append(process)
    return found
