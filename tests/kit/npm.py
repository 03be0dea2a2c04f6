"""Packages from npm, installed from a lock file when they are first needed."""

import fcntl
import subprocess
from pathlib import Path

APPS = Path(__file__).parents[1] / "renderer" / "apps"


def install(folder):
    lock = folder / "package-lock.json"
    installed = folder / "node_modules" / "installed-lock.json"
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # test workers get here together
        if not installed.exists() or installed.read_bytes() != lock.read_bytes():
            command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
            subprocess.run(command, cwd=folder, check=True)
            installed.write_bytes(lock.read_bytes())


def build_apps(out, *names):
    """The React, Vue and Lit shops, or those named: each bundle's path on a site and its source."""
    install(APPS)
    subprocess.run(["node", "build.js", out, *names], cwd=APPS, check=True)
    return {f"/{bundle.name}": bundle.read_text() for bundle in Path(out).iterdir()}


def shell_of(framework):
    return f"<!doctype html><div id=app></div><script type=module src=/{framework}.js></script>"
