"""An answer's fields, and what does and does not move their checksums."""

import itertools
import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prerender_core.inputs.answers import MAX_FIELDS, ParsedAnswer, field_number


def data(value, *headers):
    return ParsedAnswer(200, headers, json.dumps(value).encode(), is_document=False)


def document(html):
    return ParsedAnswer(200, [("Content-Type", "text/html")], html.encode(), is_document=True)


def moved(before, after):
    return {name for name, _ in before.checksums.items() ^ after.checksums.items()}


@pytest.mark.parametrize(
    ("before", "after", "fields"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, set()),
        ([{"p": 1}, {"p": 2}], [{"p": 2}, {"p": 1}], {"[].p"}),
        ([{"id": 1, "sale": 5}, {"id": 2}], [{"id": 1}, {"id": 2, "sale": 5}], {"[].sale"}),
        ([{"v": [1, 2]}, {"v": [3]}], [{"v": [1]}, {"v": [2, 3]}], {"[].v[]", "[].v.(length)"}),
        ({"1001": {"p": 1}, "1002": {"p": 2}}, {"1002": {"p": 2}, "1001": {"p": 1}}, set()),
        ({"1001": {"p": 1}, "1002": {"p": 2}}, {"1001": {"p": 2}, "1002": {"p": 1}}, {"#.p"}),
        ({"s": '{"p": 1, "views": 1}'}, {"s": '{"p": 1, "views": 2}'}, {"s.views"}),
        ({"p": None}, {"p": {"amount": 1}}, {"p", "p.amount"}),
    ],
)
def test_what_moves_in_json(before, after, fields):
    assert moved(data(before), data(after)) == fields


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("$fPiKvUg4a0dvjzQ-K6MO123U36RkFFPY06jLZo1aiE3w", "#"),
        ("Xk3j9sLq0P", "#"),
        ("/products/oak-chair", "#"),
        ("product-the-oak-chair", "product-#"),
        ('product({"slug":"oak"})', "product#"),
        ("Product:oak-chair", "Product:#"),
        *(
            (plain, plain)
            for plain in ("priceInEUR", "address1", "og:title", "sale-price", "@type")
        ),
    ],
)
def test_a_key_that_is_one_pages_own_names_the_same_field_on_every_page(key, name):
    assert f"{name}.price" in data({key: {"price": 1}}).checksums


scalars = st.integers(-9, 9) | st.sampled_from(["", "a", "[1]", '{"a": 1}', "{", True, None, 1.5])
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "a.b", "", "1234", "uses"]), inner, max_size=3)
    ),
    max_leaves=12,
)


@given(values)
def test_checksums_and_values_have_the_same_fields(value):
    answer = data(value)
    assert answer.checksums.keys() == answer.fields.keys()


@given(values, st.integers(0, 20))
def test_altering_any_one_value_moves_its_field(value, nth):
    answer, seen = data(value), []

    def alter(name, old, _):
        if name.endswith(("(length)", "(keys)")):
            return old
        seen.append(name)
        return "another" if len(seen) == nth + 1 else old

    altered = ParsedAnswer(200, (), answer.rewritten_body(alter), is_document=False)
    assert set(seen[nth : nth + 1]) <= moved(answer, altered)


def test_very_many_fields_are_bounded_and_all_watched():
    wide = {"".join(chr(103 + int(digit)) for digit in str(n)): n for n in range(1, 5000)}
    assert len(data(wide).checksums) == MAX_FIELDS + 1
    assert moved(data(wide), data(wide | {max(wide): -1}))


def test_only_headers_that_may_speak_of_the_page_are_fields():
    headers = [("CF-Ray", "1"), ("Date", "now"), ("X-Price", "5"), ("Set-Cookie", "s=1; HttpOnly")]
    assert data({}, *headers).header_checksums.keys() == {"header:x-price"}


@pytest.mark.parametrize(
    ("html", "field"),
    [
        ("<p class='price big'>PRICE EUR</p>", "p.price"),
        ("<div id=app data-price=PRICE></div>", "div.app@data-price"),
        ("<meta property=og:price content=PRICE>", "meta.og:price@content"),
        ('<script type=application/ld+json>{"price": PRICE}</script>', "json-ld.price"),
        ('<script>window.S = {"p": {"price": PRICE}}</script>', "script.p.price"),
        ("<script>start({price: PRICE, id: 4})</script>", "script.price"),
        ('<script id=__NUXT_DATA__>[{"price": 1}, PRICE]</script>', "script.__NUXT_DATA__.price"),
        (r'<script>self.__next_f.push([1,"0:{\"price\":PRICE}\n"])</script>', "flight.price"),
    ],
)
def test_a_documents_price_is_a_field_wherever_it_stands(html, field):
    before, after = (document(html.replace("PRICE", price)) for price in ("121.5", "171.5"))
    assert moved(before, after) == {field}


def flight(*rows):
    return "".join(f"<script>self.__next_f.push({json.dumps([1, row])})</script>" for row in rows)


def test_the_id_of_a_next_build_is_code():
    before, after = (document(flight(f'0:{{"b":"{build}"}}\n')) for build in ("one", "two"))
    assert moved(before, after) == {"(code)"}


def test_the_order_in_which_a_next_page_streams_does_not_count():
    def page(first, second, key):
        root = f'0:["$","main","{key}",{{"children":["$L{first}","$L{second}"]}}]\n'
        price = f'{first}:["$","p",null,{{"className":"price","children":"121.50"}}]\n'
        related = f'{second}:["$","aside",null,{{"children":"See also"}}]\n'
        return root, price, related

    root, price, related = page("b", "a", "random2")
    at_once = "<main><!--$--><p class=price>121.50</p><!--/$--></main>"
    late = (
        '<main><!--$?--><template id="B:0"></template><i>Loading</i><!--/$--></main>'
        '<div hidden id="S:0"><p class=price>121.50</p></div><script>$RC("B:0","S:0")</script>'
    )
    first = document(at_once + flight(*page("a", "b", "random1")))
    assert moved(first, document(late + flight(root, related, price))) == set()
    raised = (late + flight(root, related, price)).replace("121", "171")
    assert moved(first, document(raised)) == {"p.price", "flight.p.price.children"}


pieces = [b"<script>", b"</script>", b"<p class='", b">", b"{", b"[", b'"', b"\xff", b"\0", b"<?"]
pieces += [b"self.__next_f.push([1,", b"0:", b"1:T5,", b"\n", b"<!--", b'$RC("a","b")', b"1e999"]


@given(
    st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=12).map(b"".join),
    st.sampled_from(["text/html", "application/json", "text/x-component", "text/javascript"]),
)
def test_any_bytes_can_be_read_and_rewritten(body, kind):
    first, second = (
        ParsedAnswer(200, [("content-type", kind)], body, is_document=False) for _ in "12"
    )
    assert first.summary("kind") == second.summary("kind")
    assert isinstance(first.rewritten_body(lambda name, value, place: value), bytes)


noisy_values = st.recursive(
    st.sampled_from([1, 22, -3.5, "a", "b-2", '{"views": 1}', '{"views": 2}', '"views":3', None]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["views", "reviews", 'a"views', "1234"]), inner)
    ),
    max_leaves=8,
)


@given(noisy_values, st.integers(0, 8), st.sampled_from([7, "other"]))
def test_a_masked_digest_excuses_only_its_masked_fields(value, nth, new):
    compact = ParsedAnswer(200, (), orjson.dumps(value), is_document=False)
    old, places = compact.summary("kind"), itertools.count()

    def alter(name, was, _):
        return new if "(" not in name and next(places) == nth else was

    altered = ParsedAnswer(200, (), compact.rewritten_body(alter), is_document=False)
    altered.try_masking(old)
    if altered.repeats(old):
        numbers = {field_number("kind", name) for name in moved(compact, altered)}
        assert numbers <= set(old.masked_fields)


def test_an_answer_that_differs_only_in_noise_is_not_parsed():
    old = data({"items": [{"views": 9, "price": 5}], "request_id": "ab-1"}).summary("kind")
    for price, is_same in ((5, True), (6, False)):
        answer = data({"items": [{"views": 10, "price": price}], "request_id": "cd-22"})
        answer.try_masking(old)
        assert (answer.repeats(old), answer.is_parsed) == (is_same, False)
