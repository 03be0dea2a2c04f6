"""The service listener of the whole system, with a real browser."""

import struct

from tests.kit.service import ask_at
from tests.kit.system import System

SETTINGS = {"PRERENDER_SERVICE__LISTEN": "127.0.0.1:0", "PRERENDER_SERVE__MISS_WAIT": "60s"}


def size_of(png):
    assert png.startswith(b"\x89PNG"), png[:200]
    return struct.unpack(">II", png[16:24])


async def test_two_workers_serve_pages_markdown_and_screenshots(shop, tmp_path):
    product = shop.catalogue[1]
    url = shop.url + product.path
    async with System.up(tmp_path, shop.url, "--workers", 2, env=SETTINGS) as system:
        port = int(system.ready["service"].rpartition(":")[2])
        assert product.name in (await ask_at(port, f"/{url}")).text
        markdown = (await ask_at(port, f"/{url}", accept="text/markdown")).text
        assert f'canonical: "{url}"' in markdown
        assert f"# {product.name}\n" in markdown
        assert f"| {product.price} |" in markdown

        framed = f"/render?url={url}&width=320&height=100&renderType="
        assert size_of((await ask_at(port, f"{framed}png")).body) == (320, 100)
        assert size_of((await ask_at(port, f"{framed}png&fullpage=true")).body)[1] > 100
        assert (await ask_at(port, f"{framed}pdf")).body.startswith(b"%PDF")
        photo = await ask_at(port, f"/screenshot/{url}?mobile", "POST")
        assert (photo.headers["content-type"], photo.body[:2]) == ("image/jpeg", b"\xff\xd8")
        assert (await ask_at(port, f"/screenshot/{shop.url}/nowhere")).status == 404
        await system.admin("pause")
        assert (await ask_at(port, f"/screenshot/{url}")).status == 503
    assert not system.errors
