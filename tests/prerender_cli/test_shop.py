import aiohttp

from prerender_cli.demo.shop import Shop


async def test_the_sitemaps_list_exactly_what_is_on_sale():
    async with Shop(products=50_013) as shop, aiohttp.ClientSession(shop.url) as http:
        assert (await (await http.get("/sitemap.xml")).text()).count("<sitemap>") == 2
        first, last = [await (await http.get(f"/sitemap-{n}.xml")).text() for n in (0, 1)]
        assert (first.count("<url>"), last.count("<url>")) == (50_000, 13)
        assert "/products/13<" not in first
        assert (await http.get("/api/products/13")).status == 404


async def test_a_products_etag_moves_only_with_its_price():
    async with Shop() as shop, aiohttp.ClientSession(shop.url) as http:
        before = await http.get("/api/products/1")
        unless_changed = {"If-None-Match": before.headers["ETag"]}
        assert (await http.get("/api/products/1", headers=unless_changed)).status == 304

        shop.catalogue.change_prices([1])
        after = await (await http.get("/api/products/1", headers=unless_changed)).json()
        assert (await before.json())["price"] != after["price"] == shop.catalogue[1].price
