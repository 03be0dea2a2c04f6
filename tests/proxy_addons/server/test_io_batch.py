"""What the work that is saved on each request must not change."""

import asyncio
import random
from unittest.mock import Mock

import structlog

from proxy_addons.mitm.driver import LayerDriver
from proxy_addons.server.io_batch import IoBatch
from tests.kit.origin import SHELL
from tests.kit.proxy import GOOGLEBOT, Proxy
from tests.kit.renderer import page


async def test_reads_keep_their_order_and_one_that_crashes_loses_no_other():
    batch, taken, broken, sound = IoBatch(), [], Mock(), Mock()
    with structlog.testing.capture_logs() as lines:
        batch.read(broken, Mock(side_effect=ValueError), b"x")
        for data in b"1", b"2", b"3":
            batch.read(sound, taken.append, data)
        await asyncio.sleep(0)
    assert taken == [b"1", b"2", b"3"]
    assert (broken.abort.called, sound.abort.called) == (True, False)
    assert [line["event"] for line in lines] == ["connection_crashed"]


async def test_plain_requests_need_no_layers_until_one_is_not_plain(
    clock, plane, lines, monkeypatch
):
    html = random.Random(0).randbytes(150_000).hex()
    await plane.render("/heavy", page(html))
    started, start = [], LayerDriver._start_layers
    monkeypatch.setattr(LayerDriver, "_start_layers", lambda it: started.append(it) or start(it))

    async with Proxy(clock, plane.tree) as proxy:
        once, kept = await proxy.connect(), await proxy.connect()
        assert (await once.ask("/", connection="close")).text == SHELL
        assert await once.rest() == b""
        assert (await kept.ask("/")).text == SHELL
        assert not started

        assert (await kept.ask("/", "POST", body=b"x")).text == SHELL
        for encoding in "gzip", "identity", "identity":
            reply = await kept.ask("/heavy", agent=GOOGLEBOT, accept_encoding=encoding)
            assert reply.text == html
        assert len(started) == 1
        kept.close()
