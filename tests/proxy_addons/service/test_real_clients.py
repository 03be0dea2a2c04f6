"""The middleware and the web server that people really use, pointed at the service."""

import re
import shutil
from pathlib import Path

import pytest

from proxy_addons.service.pages import MOST_AT_ONCE
from tests.kit import npm
from tests.kit.control import SITE
from tests.kit.origin import ScriptedOrigin, greeting_through
from tests.kit.proxy import GOOGLEBOT_PHONE, PERSON
from tests.kit.renderer import failure, page
from tests.kit.service import SERVICE_TOKEN, ask_at
from tests.kit.services import Server, find_program

CLIENTS = Path(__file__).parent / "clients"
DOCS = Path(__file__).parents[3] / "docs"
BINGBOT = "Mozilla/5.0 (compatible; bingbot/2.0)"
AWKWARD = ("/p/a%2Fb?brand=H%26M", "/caf%C3%A9", "/find?q=a%3Fb")


class NodeShop(Server):
    def command(self):
        return ["node", CLIENTS / "shop.js", str(self.port), self.middleware, self.service]


class Nginx(Server):
    def command(self):
        paths = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{name}_temp_path .;" for name in paths)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {}"
            f"http {{ access_log off; {temporary} {self.recipe} }}"
        )
        return [find_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


@pytest.fixture
def behind_node(start_service, stack):
    """The shop is the service's origin too, as it is in life."""
    npm.install(CLIENTS)

    async def start(middleware, userinfo="", **tree):
        shop = NodeShop()
        service = await start_service(origin=f"http://127.0.0.1:{shop.port}", **tree)
        shop.middleware, shop.service = middleware, service.url.replace("//", f"//{userinfo}")
        stack.enter_context(shop)
        return service, lambda target, **options: ask_at(shop.port, target, **options)

    return start


async def test_prerender_node(behind_node):
    service, ask = await behind_node("prerender", service={"token": SERVICE_TOKEN})
    for path in AWKWARD:
        assert (await ask(path)).text == f"<p>desktop {SITE}{path}</p>"
    phone = await ask(AWKWARD[0], agent=GOOGLEBOT_PHONE)
    assert (phone.cache_status, phone.text[:9]) == ("hit", "<p>mobile")
    assert "id=app" in (await ask("/mug", agent=PERSON)).text

    service.renderer.script = lambda job, device: failure()
    shell = await ask("/broken")
    assert (shell.status, "id=app" in shell.text) == (200, True)

    service.renderer.script = lambda job, device: page(f"<p>{'€' * 20_000}</p>")
    assert (await ask("/euros")).text == f"<p>{'&#8364;' * 20_000}</p>"

    # It resolves this to our /invalidate, and sends its token along.
    assert (await ask("/../../../invalidate")).status == 403
    assert (await ask(AWKWARD[0])).cache_status == "hit"


async def test_rendertron_middleware(behind_node):
    token = {"token": SERVICE_TOKEN}
    _, ask = await behind_node("rendertron", f"shop:{SERVICE_TOKEN}@", service=token)
    for path in AWKWARD:
        reply = await ask(path, agent=BINGBOT)
        assert reply.text == f"<p>desktop {SITE}{path}</p>"
        assert reply.headers["x-renderer"] == "rendertron"
    assert "id=app" in (await ask("/mug", agent=PERSON)).text


async def test_a_loop_that_strips_every_mark_still_ends_in_508(behind_node, lines):
    service, ask = await behind_node("loop")
    assert (await ask("/mug")).status == 508
    assert sum(line["event"] == "request" for line in lines) == MOST_AT_ONCE + 1
    assert service.renderer.jobs == []


REWRITE = "rewrite .* /$scheme://$host$request_uri? break;"
RECIPES = {
    "prerender": f"proxy_set_header X-Prerender-Int-Type Nginx; {REWRITE} proxy_pass SERVICE;",
    "prerender, older": f"{REWRITE} proxy_pass SERVICE;",
    "rendertron": "proxy_pass SERVICE/render/$scheme://$host:80$request_uri;",
}


async def test_the_nginx_recipes_that_sites_have(service, stack):
    for recipe in RECIPES.values():
        nginx = Nginx()
        location = recipe.replace("SERVICE", service.url)
        nginx.recipe = f"server {{ listen 127.0.0.1:{nginx.port}; location / {{ {location} }} }}"
        stack.enter_context(nginx)
        for path in AWKWARD:
            reply = await ask_at(nginx.port, path, cookie="session=1")
            assert reply.text == f"<p>desktop {SITE}{path}</p>"
    assert len(service.renderer.jobs) == len(AWKWARD)


async def test_the_nginx_recipe_in_the_docs(start_service, origin, stack):
    nginx = Nginx()
    site = f"http://127.0.0.1:{nginx.port}"
    service = await start_service(origin=site, service={"token": SERVICE_TOKEN})
    recipe = re.search("```nginx\n(map.*?)```", (DOCS / "from-nginx.md").read_text(), re.DOTALL)[1]
    for documented, ours in {
        "listen 80": f"listen 127.0.0.1:{nginx.port}",
        "http://127.0.0.1:3000": service.url,
        "http://127.0.0.1:8000": origin.url,
        "SERVICE_TOKEN": SERVICE_TOKEN,
    }.items():
        recipe = recipe.replace(documented, ours)
    nginx.recipe = recipe
    shutil.copy(DOCS.parent / "deploy/nginx/crawlers.map", nginx.folder)
    stack.enter_context(nginx)
    assert (await ask_at(nginx.port, AWKWARD[0])).text == f"<p>desktop {SITE}{AWKWARD[0]}</p>"
    assert "id=app" in (await ask_at(nginx.port, "/mug", agent=PERSON)).text
    agent = await ask_at(nginx.port, "/mug", agent="curl", accept="text/markdown")
    assert agent.text == f"# {SITE}/mug\n"
    phone = "Mozilla/5.0 (Linux; Android 12; CUBOT P80) Chrome/120.0 Mobile Safari/537.36"
    assert "id=app" in (await ask_at(nginx.port, "/mug", agent=phone)).text
    assert await greeting_through(nginx.port, origin) == "hello"

    async with ScriptedOrigin() as failing:
        failing.serve("*", "", status=504)
        nginx.stop()
        nginx.recipe = recipe.replace(service.url, failing.url)
        nginx.start()
        assert "id=app" in (await ask_at(nginx.port, "/mug")).text
