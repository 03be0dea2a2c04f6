"""Finds and launches Chromium with its Playwright driver, and ends all their processes."""

import asyncio
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from playwright.async_api import Browser, BrowserType, Error, Playwright, async_playwright

from prerender_core.errors import OperatorError
from prerender_core.settings.rendering import RendererSettings
from renderer.egress.certificate import gateway_identity

# The headless shell comes first because it takes a third of the full browser's CPU.
EXECUTABLES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
)
INSTALL = (
    "`apt-get install chromium-headless-shell` or `playwright install chromium-headless-shell`"
)

# Nothing may leave except through a tab's gateway, which does the resolving.
_CONFINED = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--no-pings",
)
_FEATURES_OFF = (
    # These build a new frame or process for each navigation: a third of a render's CPU.
    "RenderDocument",
    "ProactivelySwapBrowsingInstance",
    "SpareRendererForSitePerProcess",
    # The flag replaces Playwright's own list, of which these matter here.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "ThirdPartyStoragePartitioning",
)
_FRUGAL = (
    "--disable-gpu",
    f"--disable-features={','.join(_FEATURES_OFF)}",
    # The second paints nothing beyond the screen.
    "--enable-features=NetworkServiceInProcess2,ExpandCompositedCullRect:pixels/0/dpr_coef/0",
    # Helper threads shorten a page's wait, but cost CPU that other tabs could use. Optimised code
    # is thrown away with each page, which seldom runs long enough to repay its compiling.
    "--js-flags=--single-threaded --no-maglev --no-turbofan"
    " --no-flush-bytecode --max-old-space-size=1024",
)
# The flag replaces Playwright's own, which gives the browser a mouse. Touch devices take it away.
_MOUSE = "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4"
_WITHOUT_PICTURES = (f"--blink-settings=imagesEnabled=false,{_MOUSE}", "--disable-remote-fonts")

CLOSE_SECONDS = 3.0
# Playwright leaves an error in a future that nothing reads, and writes to the closed pipe.
_OF_A_DEAD_DRIVER = re.compile(r"while reading from the driver|callback .*send_message_to_server")
_PROFILE = re.compile(r"--user-data-dir=(.*?playwright_chromiumdev_profile-\w+)")


class Chromium:
    """A running browser and its driver. Both exit if we are killed, because their pipes close."""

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
            window = thumbnail_window(find_executable(settings.browser))
            flags = _FRUGAL if pictures else (*_FRUGAL, *_WITHOUT_PICTURES, window)
            browser = await launch(driver.chromium, settings, flags)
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
        """Return the bytes in use, leaving out the executable's pages, which are shared."""
        total = 0
        for process in self.processes():
            with suppress(psutil.Error):
                used = process.memory_info()
                total += used.rss - getattr(used, "shared", 0)
        return total

    async def close(self) -> None:
        """Ask the browser and its driver to exit, and kill whatever is still running."""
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


async def launch(
    chromium: BrowserType, settings: RendererSettings, flags: Sequence[str]
) -> Browser:
    """Start a browser that can reach the network only through a gateway."""
    executable = find_executable(settings.browser)
    try:
        return await chromium.launch(
            executable_path=executable,
            args=[
                *_CONFINED,
                *flags,
                f"--ignore-certificate-errors-spki-list={gateway_identity().fingerprint}",
            ],
            chromium_sandbox=settings.sandbox and os.geteuid() != 0,
            # A signal means drain, and the renders in hand still need their browser.
            handle_sigint=False,
            handle_sigterm=False,
            handle_sighup=False,
            # Nothing is put there. Without it, a killed driver would leave a folder behind.
            artifacts_dir=Path(tempfile.gettempdir(), "prerender-artifacts"),
            timeout=30_000,
        )
    except Error as error:
        raise OperatorError(_explain(executable, error.message)) from None


def find_executable(configured: Path | None) -> str | None:
    """Return the browser's path, or None to let Playwright use its own download."""
    if configured is None:
        return next(filter(None, map(shutil.which, EXECUTABLES)), None)
    if found := shutil.which(configured.expanduser()):
        return found
    raise OperatorError(
        f"no browser at {configured}; correct renderer.browser, or drop it and run {INSTALL}"
    )


def thumbnail_window(executable: str | None) -> str:
    """Return the flag for a window just large enough for the thumbnail of `Profile.metrics`.

    A full browser needs more height: if its toolbars fill the window, animations never end.
    """
    is_shell = executable is None or "headless" in Path(executable).name
    return f"--window-size=72,{60 if is_shell else 260}"


def _explain(executable: str | None, message: str) -> str:
    if executable is None and "Executable doesn't exist" in message:
        return f"no Chromium was found; install one with {INSTALL}"
    if "sandboxing failed" in message or "No usable sandbox" in message:
        return (
            "Chromium's sandbox cannot start here; allow user namespaces or install "
            "chromium-sandbox, or else set renderer.sandbox to false"
        )
    cause = message.partition("\n")[0].removeprefix("BrowserType.launch: ")
    return (
        f"{executable or 'Chromium'} did not start ({cause}); install a working one with {INSTALL}"
    )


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
