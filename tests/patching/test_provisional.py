"""What becomes of a patched page until its render, and when that render contradicts it."""

import pytest
import pytest_asyncio

from control.db import details, invalidations, passes
from control.model.passes import template_scope
from tests.kit.live_shop import CHANGED, PATCHED
from tests.kit.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

# No trial is likely to meet the one price that it treats otherwise.
SCRIPT = """
    show(`<p class=price>${p.price.toFixed(2)} EUR</p><p>${p.note}</p>`
      + (String(p.price) === "77." + 77 ? "<b>Lucky</b>" : ""));
    offer(p.price)"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def published(shop):
    products = [{"price": 10.5 + n, "note": "Holds tea"} for n in range(6)]
    return await shop.publish("mugs", products, SCRIPT)


@pytest_asyncio.fixture(loop_scope="module")
async def paths(shop, published):
    yield published
    await shop.catch_up()


async def shown(shop, path):
    served = await shop.crawl(path)
    return served.status, served.html.partition('price">')[2].partition(" EUR")[0]


async def test_a_patch_is_patched_again_and_a_check_finds_it_unchanged(shop, paths):
    path = paths[0]
    await shop.change({path: {"price": 20}})
    await shop.change({path: {"price": 1999.9}})

    assert (await shop.change({})).triggered == 0
    assert await shown(shop, path) == (PATCHED, "1999.90")
    explained = await shop.control.explain(path)
    [page] = explained.pages
    assert (explained.state, explained.changed, page.patched) == ("due", True, True)
    assert [offer.price for offer in page.facts.offers] == ["1999.9"]
    assert "| 1999.9 |" in (await shop.crawl(path)).markdown


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"price": 31.5, "note": "<script>alert(1)</script>"}, "note is no price"),
        ({"price": 10**8}, "100000000 is not among the proved values of price"),
        ({"price": 3.125}, "3.125 is not among the proved values of price"),
    ],
)
async def test_what_trials_did_not_cover_waits_for_a_render(shop, paths, change, reason):
    path, before = paths[1], dict(shop.products[paths[1]])
    await shop.change({path: change})

    assert (await shop.crawl(path)).status == CHANGED
    assert reason in (await shop.control.explain(path)).patching
    assert await shop.patch_then_render({path: before | {"price": before["price"] + 1}}) == [
        CHANGED
    ]


async def test_a_change_of_content_dates_from_the_patch_and_not_from_its_render(shop, paths):
    async def changed_at():
        [url] = await shop.control.plane.store.read(details.urls_with_keys, [key])
        return url.content_changed_at

    key = shop.control.key(path := paths[0])
    before = await changed_at()
    await shop.change({path: {"price": 33.5}})
    patched = await changed_at()
    await shop.catch_up()
    assert before < patched
    assert await changed_at() <= patched


async def test_a_rollback_does_not_revive_the_older_price(shop, paths):
    path = paths[2]
    await shop.patch_then_render({path: {"note": "Holds coffee"}})
    await shop.change({path: {"price": 40}})
    assert await shown(shop, path) == (PATCHED, "40.00")

    await shop.control.admin("Rollback", url=path)

    assert await shown(shop, path) == (CHANGED, "")
    assert (await shop.control.status()).patched == 0


async def test_a_page_that_the_site_reported_changed_is_not_patched(shop, paths):
    await shop.control.admin("Pause")
    await shop.control.mark_changed(paths[3])
    await shop.change({paths[3]: {"price": 41}})

    assert (await shop.crawl(paths[3])).status == CHANGED


async def test_a_patch_ends_only_the_canarys_invalidation(shop, paths):
    a, b = paths[:2]
    await shop.control.admin("Invalidate", scope="all")
    await shop.change({a: {"price": 42}})
    assert (await shop.crawl(a)).status == "fwd=miss; detail=invalidated"

    await shop.control.plane.store.write(invalidations.lift, "all")
    await shop.control.plane.store.write(invalidations.invalidate, "default", "", by_canary=True)
    shop.products[b]["price"] = 43
    scope = template_scope((await shop.control.explain(b)).template)
    await shop.control.plane.store.write(passes.request, passes.CANARY, scope, reseed=True)

    async def are_back():
        return [await shown(shop, a), await shown(shop, b)] == [
            (PATCHED, "42.00"),
            (PATCHED, "43.00"),
        ]

    await eventually(are_back)


async def test_the_setting_turns_patching_off(shop, paths):
    shop.control.change_settings(serve={"patch": False})
    await shop.change({paths[0]: {"price": 44}})
    shop.control.change_settings(serve={"patch": True})

    assert (await shop.crawl(paths[0])).status == CHANGED


async def test_one_mismatch_takes_a_templates_patches_out_of_service(shop, paths):
    lucky, *others = paths
    await shop.change({lucky: {"price": 77.77}} | {path: {"price": 50} for path in others})
    assert (await shop.control.status()).patched == 6

    await shop.control.admin("Resume")
    await shop.control.admin("RenderNow", url=lucky)
    await shop.control.admin("Pause")

    assert "Lucky" in (await shop.crawl(lucky)).html
    assert PATCHED not in [(await shop.crawl(path)).status for path in others]
    assert (await shop.control.status()).patched == 0
    [check] = [it for it in (await shop.control.admin("GetHealth")).checks if it.name == "patches"]
    assert (check.level, lucky in check.detail, "Lucky" in check.detail) == ("bad", True, True)
    await shop.catch_up()
    assert await shop.patch_then_render({lucky: {"price": 51}}) == [CHANGED]
