"""What crawlers get when prices change and nothing can be rendered, with a real browser."""

import json
from collections import Counter

import pytest

from tests.kit.live_shop import CHANGED, PATCHED

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLAIN = """
    show(`<p class=price data-price="${p.price}">${euros(p.price)}</p>`);
    document.title = `${p.name} for ${euros(p.price)}`;
    head(`<meta property="product:price:amount" content="${p.price.toFixed(2)}">`);
    offer(p.price);
"""


def in_euros(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,")) + "\u00a0€"


async def test_after_a_pass_and_before_one_every_page_is_complete_and_current(shop):
    paths = await shop.publish("plain", [{"price": 17.5 * n} for n in range(1, 51)], PLAIN)
    before = await shop.proxy.crawl(paths[0])
    raised = {path: {"price": round(shop.products[path]["price"] * 2.37, 2)} for path in paths[:30]}

    report = await shop.change(raised)

    answers = {path: await shop.crawl(path) for path in paths}
    for path, served in answers.items():
        price = shop.products[path]["price"]
        assert f">{in_euros(price)}</p>" in served.html
        assert f'content="{price:.2f}"' in served.html
        assert in_euros(price).replace("\u00a0", " ") in served.markdown
    assert Counter(served.status for served in answers.values()) == {PATCHED: 30, "hit": 20}
    status = await shop.control.status()
    assert (report.triggered, status.patched, status.due_changed, status.unserved) == (
        30,
        30,
        30,
        0,
    )
    for name, validator in (("if_none_match", "etag"), ("if_modified_since", "last-modified")):
        old = {name: before.headers[validator]}
        assert (await shop.proxy.crawl(paths[0], **old)).status == 200

    await shop.catch_up()
    assert [(await shop.crawl(path))[1:] for path in paths] == [
        each[1:] for each in answers.values()
    ]
    status = await shop.control.status()
    assert (status.patched, status.counters["patches_confirmed"]) == (0, 30)

    await shop.control.admin("Pause")
    for path in paths[20:]:
        shop.products[path]["price"] += 7.25
    with shop.checking_every_request():
        assert "882,25" in (await shop.proxy.crawl(paths[-1], accept="text/markdown")).text
        answers = {path: await shop.crawl(path) for path in paths}
    for path, served in answers.items():
        assert f">{in_euros(shop.products[path]['price'])}</p>" in served.html
    assert Counter(served.status for served in answers.values()) == {PATCHED: 30, "hit": 20}
    await shop.catch_up()


DERIVED = {
    "instalment": "`<p>or 3 x ${euros(Math.ceil(p.price * 100 / 3) / 100)}</p>`",
    "percentage": "`<i>save ${Math.round(100 - p.price / p.list * 100)}%</i>`",
    "badge": "p.price < p.list ? '<b>Sale</b>' : ''",
    "delivery": "p.price >= 100 ? '<b>Free delivery</b>' : ''",
    "band": "p.price > 60 && p.price < 62 ? '<b>Bestseller</b>' : ''",
    "order": "[[p.price, 'this'], [p.list, 'that']].sort((a, b) => a[0] - b[0]).map((x) => x[1])",
}


@pytest.mark.parametrize("name", DERIVED)
async def test_what_depends_on_a_price_is_never_wrong(shop, name):
    script = f"show(`<p class=price>${{euros(p.price)}}</p>` + ({DERIVED[name]}))"
    paths = await shop.publish(name, [{"price": 121.5, "list": 90.0 + n} for n in (1, 2)], script)

    statuses = await shop.patch_then_render({paths[0]: {"price": 61.0}})

    assert statuses == [CHANGED]
    assert not (await shop.control.status()).patch_mismatches


async def test_a_price_that_only_some_products_derive_is_never_wrong(shop):
    script = """
        const each = p.pack > 1 ? `<small>${euros(p.price / p.pack)} each</small>` : "";
        show(`<p class=price>${euros(p.price)}</p>${each}`)"""
    singles = [{"price": price, "pack": 1} for price in (121.5, 35.9)]
    await shop.publish("pack", singles, script)
    *_, six = await shop.publish("pack", [*singles, {"price": 23.7, "pack": 6}], script)

    assert await shop.patch_then_render({six: {"price": 29.7}}) == [CHANGED]


async def test_a_product_sells_out_and_comes_back(shop):
    script = """
        const stock = p.stock > 4 ? "In stock" : p.stock ? `Only ${p.stock} left` : "Sold out";
        show(`<p class=price>${euros(p.cents / 100)}</p>
          <p class="stock ${p.stock ? 'yes' : 'no'}">${
          stock}</p><button data-sku="${p.name}" ${p.stock ? "" : "disabled"}>Buy</button>`);
        offer(p.cents / 100, p.stock > 0)"""
    products = [{"cents": 1250 * n, "stock": 20 * n} for n in (1, 2, 3, 4)]
    a, b, c, d = await shop.publish("stock", products, script)

    changes = {a: {"stock": 19}, b: {"stock": 0}, c: {"stock": 0, "cents": 99}, d: {"stock": 3}}
    assert await shop.patch_then_render(changes) == [PATCHED, PATCHED, PATCHED, CHANGED]
    changes = {b: {"stock": 50}, c: {"stock": 2}}
    assert await shop.patch_then_render(changes) == [PATCHED, CHANGED]


async def test_prices_in_a_document_are_patched_when_they_move_together(shop):
    def document(p):
        data = {"@type": "Product", "offers": {"@type": "Offer", "price": p["price"]}}
        return f"""<!doctype html><title>{p["name"]}</title>
            <meta name=description content="Only ${p["price"]:,.2f} today">
            <script type=application/ld+json>{json.dumps(data)}</script>
            <main data-price={p["price"]}><h1>{p["name"]}</h1>
            <p class=price>{p["words"]}${p["price"]:,.2f}</p>
            <p id=cart></main>
            <script>state = {json.dumps({"cents": round(p["price"] * 100) + p["lag"]})};
            cart.textContent = "Pay " + (state.cents / 100).toFixed(2)</script>"""

    products = [{"price": price, "lag": 0, "words": ""} for price in (120.0, 35.99, 1234.5)]
    a, b, c = await shop.publish("served", products, document=document)

    changes = {
        a: {"price": 2500.1},
        b: {"price": 9.0, "lag": 5},
        c: {"price": 8.0, "words": "Now "},
    }
    assert await shop.patch_then_render(changes) == [PATCHED, CHANGED, CHANGED]
