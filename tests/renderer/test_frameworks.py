"""One small shop, written in React (with styled-components and Emotion), Vue and Lit."""

import pytest

from tests.kit.browser import SITE
from tests.kit.npm import build_apps, shell_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

STYLES = {"react": ["rebeccapurple", "letter-spacing"], "vue": [], "lit": ["rebeccapurple"]}


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return build_apps(tmp_path_factory.mktemp("bundles"))


@pytest.fixture(params=STYLES)
def framework(request, studio, bundles):
    for path, source in bundles.items():
        studio.origin.serve(path, source, content_type="text/javascript")
    studio.origin.serve("*", shell_of(request.param))
    studio.origin.serve("/api/products/1", {"name": "Blue mug", "price": "12.50"})
    studio.origin.serve("/api/products/404", {}, status=404)
    studio.origin.serve("/api/products/500", {}, status=500)
    return request.param


async def test_the_whole_page_is_captured_with_its_styles_and_the_same_each_time(studio, framework):
    seen = await studio.render("/products/1")
    assert seen.text == "Blue mug 12.50 Next Five stars"
    assert seen.snapshot.facts.title == "Blue mug"
    assert seen.tree.xpath("//a/@href") == ["/products/2"]
    assert all(seen.html.count(rule) == 1 for rule in STYLES[framework])
    assert (await studio.render("/products/1")).snapshot == seen.snapshot


async def test_a_dead_product_is_gone_but_an_api_blip_is_not(studio, framework):
    assert (await studio.render("/products/404")).kind == "gone"
    assert (await studio.render("/products/500")).kind == "request_failed"


async def test_the_routers_redirect_is_reported(studio, framework):
    assert (await studio.render("/old")).redirect == (302, f"{SITE}/products/1", True)
