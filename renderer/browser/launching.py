"""Where Chromium is, and how it is started."""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.async_api import Browser, BrowserType, Error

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
    "--enable-features=NetworkServiceInProcess2",
    # Helper threads shorten a page's wait, but cost CPU that other tabs could use.
    "--js-flags=--single-threaded --no-flush-bytecode --max-old-space-size=1024",
)
_WITHOUT_PICTURES = ("--blink-settings=imagesEnabled=false", "--disable-remote-fonts")


async def launch(chromium: BrowserType, settings: RendererSettings, *, pictures: bool) -> Browser:
    executable = find_executable(settings.browser)
    try:
        return await chromium.launch(
            executable_path=executable,
            args=[
                *_CONFINED,
                *_FRUGAL,
                *(() if pictures else (*_WITHOUT_PICTURES, thumbnail_window(executable))),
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
    """None leaves Playwright to use its own download."""
    if configured is None:
        return next(filter(None, map(shutil.which, EXECUTABLES)), None)
    if found := shutil.which(configured.expanduser()):
        return found
    raise OperatorError(
        f"no browser at {configured}; correct renderer.browser, or drop it and run {INSTALL}"
    )


def thumbnail_window(executable: str | None) -> str:
    """See Profile.metrics. If a full browser's toolbars fill its window, animations never end."""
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
