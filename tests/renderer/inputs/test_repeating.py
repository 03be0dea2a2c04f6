import json

import pytest

from prerender_core.inputs.requests import PageRequest
from renderer.inputs.repeating import only_reads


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
