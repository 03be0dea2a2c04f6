import asyncio
import base64

import pytest
from yarl import URL

from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.settings.pages import PageSettings
from renderer.egress.gateway import USERNAME, TabGateway
from renderer.traffic import Traffic

SITE = "http://shop.test"


async def status_of(gateway, request, password):
    credentials = base64.b64encode(f"{USERNAME}:{password}".encode()).decode()
    offer = f"Proxy-Authorization: Basic {credentials}\r\n" if password else ""
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(gateway.url).port)
    writer.write(f"{request} HTTP/1.1\r\nHost: shop.test\r\n{offer}\r\n".encode())
    line = await reader.readline()
    writer.close()
    return int(line.split()[1])


@pytest.mark.parametrize(
    ("line", "refusal"), [(f"GET {SITE}/", 407), ("GET /", 407), ("CONNECT shop.test:80", 403)]
)
async def test_only_its_own_tab_may_use_a_gateway(origin, line, refusal):
    origin.serve("/")
    settings = check_settings({"sites": [{"url": SITE, "origin": origin.url}]})
    async with Upstreams(LiveSettings(settings)) as upstreams:
        gateway = TabGateway(upstreams)
        with gateway.open_to(Traffic(settings, PageSettings(), f"{SITE}/")):
            assert [await status_of(gateway, line, it) for it in ("", "wrong")] == [refusal] * 2
            assert origin.requests == []
            assert await status_of(gateway, line, gateway.password) == 200
        gateway.close()
