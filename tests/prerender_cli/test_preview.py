import asyncio
import json
import struct
import sys
from pathlib import Path
from subprocess import PIPE

from prerender_cli.demo.shop import Shop
from tests.kit.browser import app


async def preview(*arguments):
    command = Path(sys.executable).with_name("prerender")
    process = await asyncio.create_subprocess_exec(
        command, "preview", *arguments, stdout=PIPE, stderr=PIPE
    )
    out, errors = await process.communicate()
    return process.returncode, out.decode(), errors.decode()


async def test_both_sides_are_shown_and_the_snapshot_and_a_screenshot_saved(tmp_path):
    html, png = tmp_path / "page.html", tmp_path / "page.png"
    async with Shop(products=3) as shop:
        product = shop.catalogue[1]
        code, out, _ = await preview(
            f"https://shop.test{product.path}",
            *("--origin", shop.url, "--device", "mobile", "--json"),
            *("--html", html, "--screenshot", png, "--compare"),
        )
    report = json.loads(out)
    assert (code, report["outcome"], report["failed_requests"]) == (0, "snapshot", [])
    assert (report["without"]["offers"], report["with"]["offers"]) == (0, 1)
    assert report["with"]["words"] > report["without"]["words"]
    assert report["comparison"]["keeps_content"]
    assert product.name in html.read_text()
    assert struct.unpack(">I", png.read_bytes()[16:20]) == (412,)


async def test_a_refused_render_names_the_request_and_fails(origin):
    origin.serve("/", "<title>[red]\x1b[2J</title>" + app("await fetch('/api'); show('Error')"))
    code, out, errors = await preview(origin.url)
    assert f"failed request: GET {origin.url}/api: status 404" in out
    assert r"[red]\x1b[2J" in out
    assert (code, errors.count("\n")) == (1, 1)
    assert "refused (request_failed)" in errors


async def test_a_url_that_is_not_one_gets_one_line():
    code, _, errors = await preview("shop/mugs")
    assert (code, errors.count("\n")) == (1, 1)
    assert "is not an http or https URL" in errors
