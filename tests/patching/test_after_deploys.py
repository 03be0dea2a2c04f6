"""Pages that were rendered before a deploy are patched by what trials prove of the new code."""

import pytest

from control.db import templates
from tests.kit.live_shop import CHANGED, PATCHED
from tests.kit.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

PRODUCTS = [{"price": 10.5 + n} for n in range(9)]


def script(build, extra='""', price="p.price"):
    return f"""
        show(`<p class="price {build}">${{{price}.toFixed(2)}} EUR</p>` + ({extra}));
        offer({price})"""


async def deploy(shop, name, *code):
    """Deploy harmless code, have it tried, and return the pages that are still from before."""
    paths = shop.offer(name, PRODUCTS, *code)
    before = (await shop.control.explain(paths[0])).template
    await shop.control.admin("RunProbe")

    async def is_judged():
        known = await shop.control.plane.store.read(templates.load, [before])
        return known[before].deploy_outcome == "harmless"

    await eventually(is_judged, timeout=60)
    await shop.catch_up()
    return [path for path in paths if (await shop.control.explain(path)).template == before]


async def patch_counts(shop):
    counters = (await shop.control.status()).counters
    return counters.get("patches_confirmed", 0), counters.get("patch_mismatches", 0)


async def test_a_harmless_deploy_leaves_pages_patchable_until_a_render_contradicts_one(shop):
    await shop.publish("mugs", PRODUCTS, script("a"))
    # Neither the sample nor a trial is likely to meet this price.
    lucky = 'String(p.price) === "77." + 77 ? "<b>Lucky</b>" : ""'
    first, second, third, *_ = await deploy(shop, "mugs", script("b", lucky))
    confirmed, mismatches = await patch_counts(shop)

    await shop.change({first: {"price": 1234.5}})
    served = await shop.crawl(first)
    assert (served.status, '"price a">1234.50 EUR' in served.html) == (PATCHED, True)
    await shop.catch_up()
    assert '"price b">1234.50 EUR' in (await shop.crawl(first)).html
    assert await patch_counts(shop) == (confirmed + 1, mismatches)

    await shop.change({second: {"price": 77.77}})
    assert (await shop.crawl(second)).status == PATCHED
    await shop.catch_up()
    assert await patch_counts(shop) == (confirmed + 1, mismatches + 1)
    assert await shop.patch_then_render({third: {"price": 50}}) == [CHANGED]


async def test_new_code_that_acts_on_prices_which_its_sample_lacked_is_not_patched(shop):
    await shop.publish("pots", PRODUCTS, script("a"))
    free = 'p.price > 100 ? "<b>Free delivery</b>" : ""'
    path, *_ = await deploy(shop, "pots", script("a", free))

    assert await shop.patch_then_render({path: {"price": 120}}) == [CHANGED]


async def test_a_server_rendered_page_is_patched_after_its_script_is_renamed(shop):
    def document(build):
        return lambda p: (
            f"""<!doctype html><title>{p["name"]}</title><h1>{p["name"]}</h1>
            <p class=price>{p["price"]:.2f} EUR</p><main id=app hidden></main>
            <script type=module src=/static/cups.js?v={build}></script>"""
        )

    await shop.publish("cups", PRODUCTS, "// one", document(1))
    path, *_ = await deploy(shop, "cups", "// two", document(2))
    confirmed, mismatches = await patch_counts(shop)

    await shop.change({path: {"price": 99.9}})
    assert (await shop.change({})).triggered == 0

    served = await shop.crawl(path)
    assert (served.status, "99.90 EUR" in served.html) == (PATCHED, True)
    await shop.catch_up()
    assert await patch_counts(shop) == (confirmed + 1, mismatches)


async def test_a_deploy_that_is_not_judged_yet_stops_patches(shop):
    path, *_ = await shop.publish("jugs", PRODUCTS[:2], script("a"))
    shop.offer("jugs", PRODUCTS[:2], script("a", price="(p.price * 1.2)"))

    await shop.change({path: {"price": 20}})

    assert (await shop.crawl(path)).status == CHANGED
    assert "its scripts have changed" in (await shop.control.explain(path)).patching
