"""The learned probe, with a real browser and no settings of its own."""

from tests.kit.waiting import eventually


async def test_a_changed_price_is_patched_until_it_is_rendered(shop, system, tmp_path):
    async def statuses():
        answers = [await system.get(f"/products/{n}") for n in (1, 2, 3)]
        return [answer.cache_status.rpartition(" ")[2] for answer in answers]

    async def all_are_served():
        return await statuses() == ["hit"] * 3

    async def all_are_tried():
        return not (await system.admin("status"))["templates_untried"]

    await system.admin("sitemap", "add", f"{shop.url}/sitemap.xml", "--wait")
    await eventually(all_are_served, timeout=90)
    await eventually(all_are_tried, timeout=120)
    await system.admin("pause")
    shop.catalogue.change_prices([2])

    report = await system.admin("probe", "run", "--wait")
    assert (report["probed"], report["triggered"], report["errors"]) == (3, 1, 0)
    assert await statuses() == ["hit", "detail=patched", "hit"]
    assert shop.catalogue[2].price in (await system.get("/products/2")).text
    assert "Served from a patch" in (await system.run("status")).stdout
    assert "/api/products/2" in (await system.run("explain", "/products/2")).stdout
    assert "Longest unprobed" in (await system.run("probe", "status")).stdout

    assert "would stop serving 3 URLs" in (await system.run("invalidate", "all")).stdout
    await system.admin("invalidate", "all", "--yes")
    assert await statuses() == ["detail=invalidated"] * 3
    assert "restores 3 URLs" in (await system.run("invalidate", "all", "--lift")).stdout

    (tmp_path / "changed.txt").write_text("/products/3\n")
    assert (await system.admin("changed", "--from", "changed.txt"))["marked"] == 1
    assert await statuses() == ["hit", "detail=patched", "detail=changed"]

    await system.admin("resume")
    await eventually(all_are_served, timeout=90)
    assert shop.catalogue[2].price in (await system.get("/products/2")).text
    assert "Unchanged" in (await system.run("probe", "run", "--wait")).stdout
    assert await all_are_served()
