"""An installed wheel has everything that `prerender up` needs, far from the checkout."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.kit.services import find_program
from tests.kit.system import System

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def installed(tmp_path):
    """scripts/check-install names a full installation. This one borrows our dependencies."""
    if program := os.environ.get("INSTALLED_PRERENDER"):
        return program
    home = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=CHECKOUT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    install = ("pip", "install", "-q", "--offline", "--no-deps", "--python", home, wheel)
    subprocess.run([find_program("uv"), *install], check=True)
    # Python does not read the .pth files of a borrowed folder, so the checkout stays out of reach.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin/prerender"


async def test_an_installation_renders_a_page(installed, shop, tmp_path):
    async with System.up(tmp_path, shop.url, program=installed) as system:
        assert (await system.admin("render", "/products/1"))["outcome"] == "rendered"
        assert shop.catalogue[1].name in (await system.get("/products/1")).text
