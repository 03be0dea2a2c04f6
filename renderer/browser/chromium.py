"""One browser and its Playwright driver, from launch to the last process."""

import asyncio
import logging
import os
import re
import shutil
from contextlib import suppress
from typing import Self

import psutil
from playwright.async_api import Browser, Error, Playwright, async_playwright

from prerender_core.errors import OperatorError
from prerender_core.settings.rendering import RendererSettings
from renderer.browser.launching import launch

CLOSE_SECONDS = 3.0
# Playwright leaves an error in a future that nothing reads, and writes to the closed pipe.
_OF_A_DEAD_DRIVER = re.compile(r"while reading from the driver|callback .*send_message_to_server")
_PROFILE = re.compile(r"--user-data-dir=(.*?playwright_chromiumdev_profile-\w+)")


class Chromium:
    """Neither outlives us, even if we are killed: each exits when its parent's pipe closes."""

    def __init__(self, driver: Playwright, browser: Browser, process: psutil.Process) -> None:
        root = next(parent for parent in process.parents() if parent.ppid() == os.getpid())
        self.browser = browser
        self._driver = driver
        self._root = root
        self._profiles = _PROFILE.findall(" ".join(process.cmdline()))
        # Remembered, because a crash orphans them and they can then no longer be found.
        self._seen = {root, *root.children(recursive=True)}

    @classmethod
    async def start(cls, settings: RendererSettings, *, pictures: bool) -> Self:
        logging.getLogger("asyncio").addFilter(_is_worth_logging)
        driver = None
        try:
            driver = await async_playwright().start()
            browser = await launch(driver.chromium, settings, pictures=pictures)
            return cls(driver, browser, await _process_of(browser))
        except BaseException as error:
            if driver:
                await driver.stop()
            # A dead driver raises a bare Exception.
            if isinstance(error, Error | psutil.Error) or type(error) is Exception:
                raise OperatorError(
                    "the browser exited as it started; check that the machine has memory to spare"
                ) from None
            raise

    @property
    def is_running(self) -> bool:
        try:
            return self.browser.is_connected() and self._root.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            self._seen = self._seen | set(self._root.children(recursive=True))
        self._seen = {process for process in self._seen if process.is_running()}
        return list(self._seen)

    def memory(self) -> int:
        """In bytes, leaving out the executable's own pages, which all the processes share."""
        total = 0
        for process in self.processes():
            with suppress(psutil.Error):
                used = process.memory_info()
                total += used.rss - getattr(used, "shared", 0)
        return total

    async def close(self) -> None:
        """Ask, then kill."""
        processes = [process for process in self.processes() if process != self._root]
        with suppress(Exception):  # a dead driver raises a bare Exception
            await asyncio.wait_for(self.browser.close(), CLOSE_SECONDS)
        _kill(processes)
        with suppress(Exception):
            await asyncio.wait_for(self._driver.stop(), CLOSE_SECONDS)
        _kill([self._root])
        # Waiting also reaps the orphans, which are ours when we run as PID 1.
        await asyncio.to_thread(_wait_for_exit, processes)
        for profile in self._profiles:  # the driver deletes it, unless the driver was killed
            await asyncio.to_thread(shutil.rmtree, profile, ignore_errors=True)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return not _OF_A_DEAD_DRIVER.search(record.getMessage())


async def _process_of(browser: Browser) -> psutil.Process:
    session = await browser.new_browser_cdp_session()
    listed = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
    return psutil.Process(next(found["id"] for found in listed if found["type"] == "browser"))


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _wait_for_exit(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE or process.ppid() == os.getpid():
                process.wait(0.5)
