"""The nginx recipe as it is shipped, with only its three addresses changed."""

import shutil
import socket
from pathlib import Path

import aiohttp
import pytest

from prerender_core.crawlers.known import KNOWN_CRAWLERS
from tests.kit.origin import SHELL, ScriptedOrigin, greeting_through
from tests.kit.proxy import GOOGLEBOT, HOST, PERSON, Proxy
from tests.kit.renderer import page
from tests.kit.services import Server, find_program

RECIPE = Path(__file__).parents[2] / "deploy/nginx"
CUBOT = "Mozilla/5.0 (Linux; Android 12; CUBOT P80) Chrome/120.0 Mobile Safari/537.36"
MAIN = """
    daemon off; master_process off; pid nginx.pid; events {}
    http {
        access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        include prerender.conf;
    }
"""


class Nginx(Server):
    def __init__(self, site_port, prerender_port, patience="15s"):
        super().__init__()
        recipe = (
            (RECIPE / "prerender.conf")
            .read_text()
            .replace(":3000;", f":{site_port};")
            .replace(":8080 ", f":{prerender_port} ")
            .replace("listen 80;", f"listen 127.0.0.1:{self.port};")
            .replace("timeout 15s", f"timeout {patience}")
        )
        (self.folder / "prerender.conf").write_text(recipe)
        (self.folder / "nginx.conf").write_text(MAIN)
        shutil.copy(RECIPE / "crawlers.map", self.folder)

    def command(self):
        return [find_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    async def ask(self, agent, method="GET", **headers):
        """The status, whether prerender answered, and the body."""
        url, headers = f"http://127.0.0.1:{self.port}/a", headers | {"User-Agent": agent}
        async with aiohttp.request(method, url, headers=headers | {"Host": HOST}) as answer:
            return answer.status, "Cache-Status" in answer.headers, await answer.text()


@pytest.fixture(autouse=True)
def site(origin):
    origin.serve("/a")


async def test_only_crawlers_are_diverted_and_only_while_we_are_up(control, origin, clock):
    await control.render("/a", page("rendered"))
    proxy = await Proxy(clock, control.tree).__aenter__()
    with Nginx(origin.port, proxy.worker.address.port) as nginx:
        for token in (token for crawler in KNOWN_CRAWLERS for token in crawler.tokens):
            assert await nginx.ask(f"{token}1".removesuffix("$1").lstrip("^").title()) == (
                200,
                True,
                "rendered",
            )
        assert await nginx.ask("AcmeBot/1.0") == (200, True, "rendered")
        assert not origin.requests

        assert await nginx.ask(PERSON) == (200, False, SHELL)
        assert await nginx.ask(f"{PERSON} WhatsApp/2") == (200, False, SHELL)
        assert await nginx.ask(CUBOT) == (200, False, SHELL)
        assert await nginx.ask(GOOGLEBOT, "POST") == (200, False, SHELL)
        assert await nginx.ask(GOOGLEBOT, **{"X-Prerender": "1"}) == (200, False, SHELL)

        await proxy.__aexit__()
        for _ in range(4):  # before and after nginx gives the node up
            assert await nginx.ask(GOOGLEBOT) == (200, False, SHELL)


async def test_a_frozen_proxy_costs_a_crawler_only_the_timeout(origin):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Nginx(origin.port, silent.getsockname()[1], patience="200ms") as nginx,
    ):
        assert await nginx.ask(GOOGLEBOT) == (200, False, SHELL)
        silent.settimeout(0)
        with silent.accept()[0] as connection:
            assert connection.recv(100).startswith(b"GET /a ")


@pytest.mark.parametrize(("status", "is_relayed"), [(502, False), (504, False), (404, True)])
async def test_our_own_gateway_errors_fall_back_to_the_site(origin, status, is_relayed):
    async with ScriptedOrigin() as prerender:
        policy = {"Content-Security-Policy": "https://cdn.example " * 400}
        prerender.serve("/a", "ours", status=status, headers=policy)
        with Nginx(origin.port, prerender.port) as nginx:
            got, _, text = await nginx.ask(GOOGLEBOT)
    assert (got, text) == ((status, "ours") if is_relayed else (200, SHELL))


async def test_a_persons_websocket_reaches_the_site(origin):
    with Nginx(origin.port, origin.port) as nginx:
        assert await greeting_through(nginx.port, origin) == "hello"
