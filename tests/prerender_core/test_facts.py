import json

import pytest

from prerender_core.facts import read_facts

URL = "https://shop.test/mugs/blue"


def test_links_are_absolute_and_only_visible_words_count():
    facts = read_facts(
        """<html lang=de><head><base href=/de/><title> Blaue\n Tasse </title>
        <link rel="Canonical" href=tasse><link rel=alternate hreflang=en href=/mug></head>
        <body><h1>Blaue <b>Tasse</b></h1><p hidden>no</p><script>no()</script><p>商品""".encode(),
        URL,
    )
    assert (facts.title, facts.h1, facts.lang) == ("Blaue Tasse", "Blaue Tasse", "de")
    assert (facts.canonical, facts.words) == ("https://shop.test/de/tasse", 4)
    assert facts.hreflang == {"en": "https://shop.test/mug"}


@pytest.mark.parametrize(
    ("directives", "noindex"),
    [
        ("NOINDEX,follow", True),
        ("none", True),
        ("googlebot: noindex", True),
        ("otherbot: noindex", False),
        ("max-image-preview: none", False),
        ("noimageindex", False),
    ],
)
def test_robots_directives(directives, noindex):
    assert read_facts(b"", URL, [("X-Robots-Tag", directives)]).noindex is noindex


def test_a_canonical_may_come_from_a_header():
    link = ("Link", '</a>; rel="next", </mug>; rel="canonical"')
    assert read_facts(b"", URL, [link]).canonical == "https://shop.test/mug"


def test_offers_are_found_wherever_schema_org_puts_them():
    in_stock = {"price": 12.5, "priceCurrency": "EUR", "availability": "https://schema.org/InStock"}
    variants = [
        {"sku": "S", "offers": in_stock},
        {"sku": "L", "offers": [{"priceSpecification": {"price": "14"}}]},
        {"sku": "XL", "offers": {"@type": "AggregateOffer", "lowPrice": 9}},
    ]
    blocks = ["{broken", json.dumps({"@graph": [{"hasVariant": variants}]})]
    html = "".join(f"<script type=application/ld+json>{block}</script>" for block in blocks)
    assert [
        (offer.sku, offer.price, offer.currency, offer.availability)
        for offer in read_facts(html.encode(), URL).offers
    ] == [("S", "12.5", "EUR", "InStock"), ("L", "14", "", ""), ("XL", "9", "", "")]


def test_a_control_character_after_a_script_is_only_text():
    assert read_facts(b"<p>Blue <script>hidden</script>mug\x08", URL).words == 2
