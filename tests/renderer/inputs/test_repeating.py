import json

import pytest

from prerender_core.inputs.requests import PageRequest
from renderer.inputs.repeating import only_reads
from tests.kit.storefront import exchange, observed


@pytest.mark.parametrize(
    ("body", "repeatable"),
    [
        ({"query": "query Mug { mug { mutation } }"}, True),
        ([{"query": "{ a }"}, {"query": '{ b(note: "} mutation") }'}], True),
        ({"query": "# a query\nmutation { buy }"}, False),
        ({"query": "query A { a } mutation B { buy }", "operationName": "B"}, False),
        ([{"query": "{ a }"}, {"query": "mutation { buy }"}], False),
        ({"extensions": {"persistedQuery": {"sha256Hash": "ab"}}}, False),
        ({"query": "blue mugs"}, False),
        ([], False),
    ],
)
def test_a_post_is_repeated_only_if_its_text_shows_that_it_reads(body, repeatable):
    assert only_reads(PageRequest("POST", "/", {}, json.dumps(body).encode())) is repeatable


@pytest.mark.parametrize(
    ("path", "body", "obstacle"),
    [
        ("/rest/V1/guest-carts", {}, "write"),
        ("/api/checkout/sessions", {}, "write"),
        ("/api/authors/7/views", {}, "write"),
        ("/api/products/guest-towel/views", {}, "write"),
        ("/api/wish-list/add", {}, "write"),
        ("/api/checkout", {"method": "card"}, "write"),
        ("/graphql", {"operationName": "AddToWishList"}, "write"),
        ("/graphql", [{"operationName": "GetProduct"}, {"operationName": "CartCreate"}], "write"),
        ("/oauth/token", {}, ""),
        ("/api/session/create", {}, ""),
        ("/api/orders/search", {}, ""),
        ("/graphql", {"operationName": "GetAddOns"}, ""),
        ("/graphql", {"operationName": "BookList"}, ""),
        ("/graphql", {"operationName": "Product"}, ""),
    ],
)
def test_a_write_is_never_repeated_even_if_the_page_uses_its_answer(path, body, obstacle):
    made = [
        exchange("/products/guest-towel", "<div id=app></div>"),
        exchange(path, {"id": "a1b2c3d4e5f6a7b8c9", "total": 4711}, body=json.dumps(body).encode()),
        exchange("/api/totals/a1b2c3d4e5f6a7b8c9", {}),
    ]
    posted = observed(made, "<p>4711</p>").record.inputs[1]
    assert (posted.obstacle, posted.repeat == posted.REPEAT_NEVER) == (obstacle, bool(obstacle))
