"""The whole system, with a real browser, in front of the demo shop."""

import asyncio
import json
import re

import aiohttp

from tests.kit.services import find_program
from tests.kit.system import ANY_PORTS, PERSON, System
from tests.kit.waiting import eventually

PATIENT = {"PRERENDER_SERVE__CHECK_WAIT": "60s", "PRERENDER_SERVE__MISS_WAIT": "60s"}


async def test_a_person_gets_the_shell_and_a_crawler_the_page_even_after_a_restart(shop, tmp_path):
    product = shop.catalogue[1]
    async with System.up(tmp_path, shop.url, env=PATIENT) as system:
        assert system.events("trial")
        person = await system.get(product.path, PERSON)
        assert (person.cache_status, product.name in person.text) == (None, False)

        first = await system.get(product.path)
        assert first.cache_status == "prerender; fwd=miss; detail=rendered"
        assert product.name in first.text
        assert product.price in first.text
        assert (await system.get("/products/13")).status == 404
        await system.admin("pause")

    async with system:
        again = await system.get(product.path)
        assert (again.cache_status, again.text) == ("prerender; hit", first.text)
        status = await system.admin("status")
        assert (status["total"], status["states"]["fresh"], status["paused"]) == (2, 1, True)


async def test_the_log_tells_a_urls_story_and_no_secret(shop, tmp_path):
    (tmp_path / "settings.yaml").write_text(
        "log: {level: debug}\nserve: {miss_wait: 60s}\n"
        f"sites:\n- url: https://shop.example\n  origin: {shop.url}\n  headers: {{X-Key: hush-1}}"
    )
    arguments = ("up", "--config", "settings.yaml", *ANY_PORTS)
    async with System(tmp_path, *arguments, env={"PRERENDER_TOKEN": "hush-2"}) as system:
        page = await system.get("/products/2", Host="shop.example", Cookie="session=hush-3")
        await system.get("/", PERSON, Host="shop.example", Authorization="Bearer hush-4")
        command_lines = [word for process in system.descendants() for word in process.cmdline()]

    assert 'href="https://shop.example/products/2"' in page.text
    story = [json.loads(line) for line in system.lines if "shop.example/products/2" in line]
    assert {"job_granted", "result", "request"} <= {event["event"] for event in story}
    request = next(event for event in story if event["event"] == "request")
    assert {"crawler", "device", "decision", "reason"} <= request.keys()
    assert "hush" not in "".join(system.lines + system.errors + command_lines)
    assert not system.events("trial")


async def test_the_demo_prints_what_to_try_and_it_works(tmp_path):
    async with System(tmp_path, "demo", "--products", 2, *ANY_PORTS, env=PATIENT) as demo:
        await eventually(lambda: any("Ctrl-C" in line for line in demo.errors))
        tour = "".join(demo.errors)
        assert f"curl -i -A Googlebot http://{demo.ready['listen']}/products/1" in tour
        assert "Bracken Jumper" in (await demo.get("/products/1", "Googlebot")).text
        assert (await demo.admin("explain", "/products/1"))["state"] == "fresh"

        price = re.search(r"curl -d price=19.99 (\S+)", tour)[1]
        async with aiohttp.request("POST", price, data={"price": "19.99"}) as changed:
            assert changed.status == 200
        assert ">$19.99<" in (await demo.get("/products/1", "Googlebot")).text

        sitemap = re.search(r"sitemap add (\S+)", tour)[1]
        report = await demo.admin("sitemap", "add", sitemap, "--wait")
        assert (report["listed"], report["added"], report["failed"]) == (2, 1, 0)


async def test_roles_started_apart_find_each_other(shop, tmp_path):
    site = ("--origin", shop.url)
    async with System(tmp_path, "control", *site, "--control-listen", "127.0.0.1:0") as control:
        joining = (*site, "--control", control.ready["control"])
        async with (
            System(tmp_path, "renderer", *joining) as renderer,
            System(tmp_path, "proxy", *joining, "--listen", "127.0.0.1:0", env=PATIENT) as proxy,
        ):
            assert shop.catalogue[3].name in (await proxy.get("/products/3")).text
    assert [role.process.returncode for role in (control, renderer, proxy)] == [0, 0, 0]


async def test_grpcurl_finds_the_api_by_reflection(origin, tmp_path):
    arguments = ("control", "--origin", origin.url, "--control-listen", "127.0.0.1:0")
    async with System(tmp_path, *arguments, env={"PRERENDER_TOKEN": "token"}) as control:

        async def grpcurl(verb, token="token"):
            process = await asyncio.create_subprocess_exec(
                *(find_program("grpcurl"), "-plaintext", "-emit-defaults"),
                *("-H", f"authorization: Bearer {token}", control.ready["control"], verb),
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            return (await process.communicate())[0].decode()

        services = set((await grpcurl("list")).split())
        assert {f"prerender.v1.{name}" for name in ("Admin", "Render", "Edge")} <= services
        assert json.loads(await grpcurl("prerender.v1.Admin/GetStatus"))["total"] == 0
        assert "Unauthenticated" in await grpcurl("prerender.v1.Admin/GetStatus", token="wrong")
