"""A shop that knows what it changed says so."""

import gzip

import aiohttp
import pytest

from prerender_core import url_lists
from prerender_core.errors import OperatorError
from prerender_core.freshness import Freshness
from prerender_core.url_lists import parse_url_list
from tests.kit.control import SITE, TOKEN
from tests.kit.renderer import gone
from tests.kit.storefront import sqlite_only


async def post(control, token=TOKEN, **body):
    url, headers = (
        f"{control.plane.console_url}/hooks/changed",
        {"Authorization": f"Bearer {token}"},
    )
    async with aiohttp.request("POST", url, headers=headers, **body) as response:
        return response.status, await response.json()


async def test_declared_urls_are_marked_and_the_rest_accounted_for(start_control, shop):
    control = await shop.open(start_control)
    urls = ["/p/0", f"{SITE}/p/1?utm_source=x", "/never-seen", "https://other.example/", "/a.png"]
    answer = await control.admin("ReportChanged", urls=urls)
    assert (answer.marked, answer.unknown, answer.invalid) == (2, 1, 2)
    assert await shop.worths() == {Freshness.CHANGED: 2, Freshness.FRESH: 1}
    assert await shop.render_due() == ["/p/0", "/p/1"]


@sqlite_only
async def test_the_hook_needs_the_token_and_takes_lines_or_json(start_control, shop):
    control = await shop.open(start_control, console={"listen": "127.0.0.1:0"})
    assert (await post(control, token="wrong", data="/p/0"))[0] == 401
    assert (await post(control, json={"urls": "/p/0"}))[0] == 400
    assert await shop.worths() == {Freshness.FRESH: 3}
    many = "".join(f"{SITE}/{'x' * 400}/{n}\n" for n in range(3000))
    status, answer = await post(control, data=many + "/p/0")
    assert (status, answer["marked"], answer["unknown"]) == (200, 1, 3000)
    assert (await post(control, json={"urls": ["/p/1"]}))[1]["marked"] == 1
    assert await shop.worths() == {Freshness.CHANGED: 2, Freshness.FRESH: 1}


@pytest.mark.parametrize(
    "data",
    [
        "/a\n/b,é\n".encode(),
        "\ufeff# tonight\r\n/a \r\n\r\n/b,é\r\n/a".encode(),
        "/a\r/b,é".encode("utf-16"),
        "/a\n/b,é".encode("cp1252"),
        gzip.compress("/a\n/b,é".encode(), mtime=0),
        'URL\n/a\n"/b,é"'.encode(),
        'sku,url\n1,/a\n2,"/b,é"'.encode(),
        "1;/a\n2;/b,é".encode(),
        '["/a", "/b,é"]'.encode(),
    ],
)
def test_a_list_is_read_as_people_save_it(data):
    assert parse_url_list(data) == ["/a", "/b,é"]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(b"PK\x03\x04\0\0", "not text"), (b"\x1f\x8b\x08", "damaged"), (b"/a\n/b\n/c", "split it")],
)
def test_a_list_that_cannot_be_taken_is_refused_whole(data, complaint, monkeypatch):
    monkeypatch.setattr(url_lists, "MAX_URLS", 2)
    with pytest.raises(OperatorError, match=complaint):
        parse_url_list(data)


@pytest.mark.parametrize("others", [0, 20])
async def test_a_url_that_was_just_published_is_no_longer_a_remembered_404(control, clock, others):
    await control.render("/known", gone())
    clock.advance(5)
    urls = ["/known", "/new/shoe", *(f"/new/{n}" for n in range(others))]
    await control.admin("ReportChanged", urls=urls)
    voided = [(await control.read(path)).purged_at for path in ("/known", "/new/shoe", "/other")]
    assert voided == [clock.now(), clock.now(), 0]
