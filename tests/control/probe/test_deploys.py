"""A new script bundle refreshes only what it makes a difference to."""

import pytest

from prerender_core.freshness import Freshness
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually


async def deploy(shop, **changes):
    """Returns the route's deploy record, once the sample has been rendered and judged."""
    control, clock = shop.control, shop.control.clock
    await shop.probe()
    clock.advance("1h")
    vars(shop).update(changes)
    await shop.probe()
    assert await shop.worths() == {Freshness.FRESH: 12}
    assert len(await shop.render_due()) == 5

    async def judged():
        clock.advance(5)
        [record] = (await control.admin("GetProbeStatus")).deploys
        return record.outcome != "sampling" and record.outcome

    return await eventually(judged)


async def test_a_deploy_that_changes_no_content_renders_only_a_sample(start_control, shop):
    await shop.open(start_control, 12)
    assert await deploy(shop, build="b", builds={"a", "b"}) == "harmless"
    await shop.probe()
    assert await shop.render_due() == []


@sqlite_only
@pytest.mark.parametrize(
    ("before", "after", "renders"),
    [
        ("9f2c1e7", "4.12.0", 0),
        (["4.11.0", "4.11.1"], ["4.12.0", "4.11.1"], 7),
        ("Kettle 2", "Kettle 3", 7),
        ("12500", "12000", 7),
    ],
)
async def test_of_the_shared_data_that_moves_with_a_deploy_only_an_id_is_excused(
    start_control, shop, before, after, renders
):
    shop.also_asks, shop.api["/api/site"] = ["/api/site"], {"release": before}
    await shop.open(start_control, 12)
    deployed = shop.api | {"/api/site": {"release": after}}
    assert await deploy(shop, build="b", builds={"a", "b"}, api=deployed) == "harmless"

    await shop.probe()
    assert len(await shop.render_due()) == renders

    shop.api["/api/site"]["release"] = "4.13.0"
    await shop.probe()
    assert len(await shop.render_due()) == 12


async def test_new_content_refreshes_the_route_softly(start_control, shop):
    await shop.open(start_control, 12)
    template = "<h1>{name}</h1><p>Now only {price}</p>"
    assert await deploy(shop, build="b", builds={"a", "b"}, template=template) == "content_changed"
    assert await shop.worths() == {Freshness.FRESH: 5, Freshness.STALE: 7}


async def test_so_do_stylesheets_that_are_gone(start_control, shop):
    await shop.open(start_control, 12)
    assert await deploy(shop, build="b", builds={"b"}) == "stylesheets_gone"
    assert len(await shop.render_due()) == 7


async def test_a_script_that_changes_under_its_old_name_is_a_new_bundle(
    start_control, shop, origin
):
    control = await shop.open(start_control, 2)
    await shop.probe()
    origin.serve("/a.js", "changed()", content_type="text/javascript")
    await shop.probe()
    assert len((await control.admin("GetProbeStatus")).deploys) == 1
