"""A module that uses `studio` shares one browser, and so runs on one event loop."""

import subprocess

import pytest
import pytest_asyncio

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.engine import Engine
from tests.kit.browser import Studio
from tests.kit.origin import ScriptedOrigin


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_engine():
    settings = LiveSettings(check_settings({}))
    async with Engine(settings) as engine:
        yield engine, settings


@pytest_asyncio.fixture(loop_scope="module")
async def studio(shared_engine):
    async with ScriptedOrigin() as origin:
        yield Studio(*shared_engine, origin)


@pytest_asyncio.fixture(loop_scope="module")
async def other():
    """A second host, on another loopback port."""
    async with ScriptedOrigin() as other:
        yield other


@pytest.fixture
def certificate(tmp_path):
    """A key and a self-signed certificate for 127.0.0.1, in one file."""
    pem = tmp_path / "origin.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=origin"
    )
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return pem
