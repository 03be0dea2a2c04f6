import gzip

import pytest

from protos.render_pb2 import Markdown, Snapshot
from renderer.calls import Call, Importance
from renderer.guard import faults
from renderer.settling import PageState
from renderer.soft_404 import soft_404_status

SITE = "https://shop.test"
SAYS, EMPTY, SHORT = {"says_not_found": True, "short": True}, {"empty": True}, {"short": True}


@pytest.mark.parametrize(
    ("path", "answers", "state", "text", "status"),
    [
        ("/products/7", {"/api/products/7": 404}, SAYS, "Not found", 404),
        ("/product/7/", {"/api/v2/products/7.json": 410}, SHORT, "Oh dear", 410),
        ("/blue-mug-71", {"/api/item?id=71": 404}, EMPTY, "", 404),
        ("/p/71/blue-mug", {"/api/item/71": 404}, SAYS, "Not found", 404),
        ("/item?id=7", {"/api/items/7": 404}, SAYS, "Not found", 404),
        ("/products/7", {"/api/products/7": 404, "/api/reviews/7": 200}, SAYS, "Not found", 404),
        # The page shows its subject, or what is missing is something else.
        ("/products/7", {"/api/products/7": 200, "/api/reviews/7": 404}, SAYS, "Not found", None),
        ("/products/7", {"/api/products/7/reviews": 404}, SAYS, "Not found", None),
        ("/products/mug", {"/api/reviews/mug": 404}, SHORT, "A blue cup", None),
        ("/products/mug", {"/products/mug.json": 404}, SHORT, "A blue cup", None),
        ("/products/blue-mug", {"/api/products/blue-mug": 404}, SHORT, "Mug, blue", None),
        ("/products/7", {"/api/products/7": 404}, SHORT, "Mug 12.50", None),
        ("/products/7", {"/api/products/7": 404}, {}, "A long page", None),
        ("/products/7", {"/config.json": 404}, EMPTY, "", None),
        ("/products/7", {"/api/products/7": 500}, SAYS, "Not found", None),
        ("/", {"/api/": 404}, EMPTY, "", None),
    ],
)
def test_a_page_is_gone_only_if_its_own_subject_is(path, answers, state, text, status):
    calls = [
        Call("data", "GET", SITE + url, b"", Importance.OWN, status=code, ended=True)
        for url, code in answers.items()
    ]
    page = Snapshot(markdown=Markdown(gzip=gzip.compress(f"---\na: b\n---\n{text}".encode())))
    seen = PageState(SITE + path, **state)
    assert soft_404_status(SITE + path, seen, calls, faults(calls), page) == status
