from contextlib import AsyncExitStack

import pytest
import structlog

from tests.kit.control import SITE, Control, merged
from tests.kit.proxy import Proxy, RawOrigin
from tests.kit.services import free_port


@pytest.fixture(params=["lane", "addons"])
def path(request):
    """Both ways through the proxy must behave alike."""
    return {"proxy": {"express_lane": request.param == "lane"}}


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def lines(caplog):
    """The log. No test may leave a crash in it."""
    with structlog.testing.capture_logs([structlog.processors.format_exc_info]) as lines:
        yield lines
    crashes = [line["exception"] for line in lines if line["event"] == "connection_crashed"]
    assert not crashes, crashes[0]
    assert not [r for r in caplog.get_records("call") if r.levelname == "ERROR"]


@pytest.fixture
async def plane(clock, origin, tmp_path):
    origin.serve("*")
    async with Control(clock, data=tmp_path, site=SITE, origin=origin.url) as plane:
        yield plane


@pytest.fixture
async def proxy(clock, plane, path, lines):
    """With a control plane and a store."""
    async with Proxy(clock, merged(plane.tree, path)) as proxy:
        yield proxy


@pytest.fixture
def start(clock, origin, tmp_path, lines, stack):
    """Starts a proxy that has neither, in front of `origin` or of a raw script."""

    async def start(script=None, *, tree=(), **changes):
        raw = script and await stack.enter_async_context(RawOrigin(script))
        alone = {
            "data": tmp_path,
            "site": SITE,
            "origin": (raw or origin).url,
            "control": {"listen": f"127.0.0.1:{free_port()}"},
        }
        proxy = await stack.enter_async_context(Proxy(clock, merged(alone, dict(tree)), **changes))
        proxy.origin = raw or origin
        return proxy

    return start


@pytest.fixture
def alone(start, path):
    """`start`, on each path in turn."""
    return lambda script=None, **changes: start(script, tree=path, **changes)
