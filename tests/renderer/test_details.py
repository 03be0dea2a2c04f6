import json

import pytest

from prerender_core.link_lists import unpack_links
from prerender_core.settings.loading import check_settings
from protos.render_pb2 import Facts
from renderer.details import read_details
from tests.kit.control import SITE
from tests.kit.website import html, product, rendered

OFFER = {"price": "5", "priceCurrency": "EUR", "availability": "InStock"}


def details_of(text):
    return rendered(f"{SITE}/mugs/blue", text).snapshot.details


def test_links_are_keys_of_our_own_sites_in_the_order_of_the_page():
    links = (
        *(
            "red?b=1&a=2&utm_id=3#x",
            "#top",
            "/é f",
            "//other.example/",
            "javascript:go()",
            "http://[",
        ),
        *("<a rel='NoFollow noopener' href=/cart></a>", "<a rel=ugc href=/both></a>", "/both"),
        "http://127.0.0.1:9/leaked",
    )
    followed, nofollow = unpack_links(details_of(html("Mug", *links)).links)
    paths = ["/mugs/red?a=2&b=1", "/%C3%A9%20f", "/both", "/leaked"]
    assert (followed, nofollow) == ([SITE + path for path in paths], [f"{SITE}/cart"])


@pytest.mark.parametrize(
    ("robots", "followed"),
    [("noindex, nofollow", 0), ("none", 0), ("noindex", 1), ("max-image-preview: none", 1)],
)
def test_a_page_may_forbid_following_any_link(robots, followed):
    page = html("Mug", "/a", head=f'<meta name=robots content="{robots}">')
    assert len(unpack_links(details_of(page).links).followed) == followed


def test_in_a_trial_a_link_to_the_host_of_the_canonical_is_ours():
    sites = check_settings({"origin": "http://127.0.0.1:9"}).served
    page = html("Mug", f"{SITE}/a", "https://other.example/b").encode()
    details = read_details(page, "http://127.0.0.1:9/", Facts(canonical=f"{SITE}/"), sites)
    assert unpack_links(details.links).followed == ["http://127.0.0.1:9/a"]


@pytest.mark.parametrize(
    ("price", "shown"),
    [
        ("1299.5", "$1,299.50"),
        ("1299.50", "1.299,50 €"),
        ("1299", "1\u202f299 zł"),
        ("1299.5", "CHF 1'299.50 or €1400"),
        ("129999", "₹1,29,999"),
        ("12.99", "$<b>12</b><sup>99</sup>"),
        ("12.99", "$<b>12</b><b>.</b><b>99</b>"),
        ("12.5", "Size 42 12,50 €"),
        ("12.00", "12,- €, and €4 for postage"),
        ("12.5", "In stock: 3. 12.50 EUR"),
        ("1.250", "1.250 EUR"),
        ("12.5", "Ask us for the price of 3 or more"),
    ],
)
def test_a_price_agrees_however_it_is_written(price, shown):
    assert not details_of(html("Mug", head=product(price), body=shown)).HasField("price_mismatch")


@pytest.mark.parametrize(
    ("shown", "quoted"),
    [
        ("<del>€12.50</del> €9.99", "€9.99"),
        ("1250 EUR", "1250 EUR"),
        ("112,50 € <i hidden>12.50</i>", "112,50 €"),
        ("€12.05", "€12.05"),
    ],
)
def test_a_price_that_is_not_shown_disagrees(shown, quoted):
    mismatch = details_of(html("Mug", head=product("12.50"), body=shown)).price_mismatch
    assert (mismatch.offered, mismatch.shown) == ("12.50 EUR", quoted)


@pytest.mark.parametrize(
    ("data", "gaps"),
    [
        ({"@type": "Product"}, ["price", "currency", "availability"]),
        (
            {"@graph": [{"@type": ["Product"], "offers": {"price": 5}}]},
            ["currency", "availability"],
        ),
        ({"@type": "Product", "offers": {"priceCurrency": "EUR"}}, ["price", "availability"]),
        ({"@type": "Product", "offers": OFFER | {"price": 0}}, []),
        ({"@type": "ProductGroup", "hasVariant": [{"@type": "Product", "offers": OFFER}]}, []),
        ([{"@type": "Product", "offers": OFFER}, {"@type": "Product", "review": {}}], []),
        ({"@type": "ItemList", "itemListElement": [{"item": {"@type": "Product"}}]}, []),
        ({"@type": "Product", "offers": {"@id": "#offer"}}, []),
        ({"@type": "Product", "offers": OFFER | {"@type": "AggregateOffer", "offers": []}}, []),
        ("text", []),
    ],
)
def test_only_the_pages_own_product_must_have_a_whole_offer(data, gaps):
    head = f"<script type=application/ld+json>{json.dumps(data)}</script>"
    assert details_of(html("Mug", head=head)).product_gaps == gaps


def test_a_fault_keeps_no_secret():
    seen = rendered(f"{SITE}/", html("Mug"), error="Bad\nhttps://a.test/?token=abc")
    assert seen.snapshot.details.script_error == "Bad https://a.test/?token=REDACTED"
