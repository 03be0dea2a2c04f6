import pytest

from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.comparison import difference, difference_in_words
from prerender_core.patching.numbers import AS_SENT, NumberFormat
from prerender_core.patching.slots import fill_slots
from prerender_core.patching.substitutions import substitute
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import AMOUNT, read_values
from protos.patching_pb2 import Slot, Substitution

PRICE, OTHERS = 1, 2
TWO, TRIMMED = NumberFormat("2").name, NumberFormat("trimmed").name


def slot(place, *fields, format=TWO, **options):
    sources = [{"spellings": [{"field": n, "format": format}]} | options for n in fields]
    return Slot(place=place, sources=sources)


def patched(html, *slots, old=([12.5], [12.5, 30]), new=([99], [12.5, 30])):
    before, after = (
        {n: read_values(n, AMOUNT, values) for n, values in zip((PRICE, OTHERS), each, strict=True)}
        for each in (old, new)
    )
    return fill_slots(PageTexts(html.encode(), b"", b""), slots, before, after).html.decode()


def test_only_the_slots_change_among_equal_numbers():
    html = (
        '<style>a{{top:12.50px}}</style><path d="M 12.50"></path><p>112.50 or 12.505</p>'
        '<b class="price on">{}</b><b class="price">12.50</b><b class="price">30.00</b>'
    )
    assert patched(html.format("12.50"), slot("b.price", PRICE, OTHERS)) == html.format("99.00")


def test_json_may_spell_a_number_with_spare_zeros_and_hold_markup():
    html = '<script type="application/ld+json">{{"name": "<b>", "price": {}}}</script>'
    found = patched(html.format("12.50"), slot("json price", PRICE, format=TRIMMED))
    assert found == html.format("99")


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        ("<b>12.60</b>", "b does not hold just the old value"),
        ("<b>12.50</b><b>12.50</b>", "b does not hold just the old value"),
        ("<b>12.50</b><p>Only 12.50!</p>", "12.50 also stands in p"),
        ('<b>12.50</b><meta name="x" content="12.50">', "12.50 also stands in meta.x@content"),
    ],
)
def test_a_page_that_is_not_as_expected_declines(html, reason):
    with pytest.raises(PatchDeclinedError, match=reason):
        patched(html, slot("b", PRICE))


def test_one_of_several_equal_values_is_not_guessed():
    first = slot("b", OTHERS, only_first=True)
    assert patched("<b>5.00</b>", first, old=([1], [5, 6]), new=([1], [7, 8])) == "<b>7.00</b>"
    with pytest.raises(PatchDeclinedError, match="several equal values"):
        patched("<b>5.00</b>", first, old=([1], [5, 5]), new=([1], [7, 5]))


def test_two_spellings_that_trials_left_open_have_to_agree():
    either = slot("b", PRICE)
    either.sources[0].spellings.add(field=PRICE, format=AS_SENT)
    old = (["12.75"], [1])
    assert patched("<b>12.75</b>", either, old=old, new=(["9.50"], [1])) == "<b>9.50</b>"
    with pytest.raises(PatchDeclinedError, match="how the page would write"):
        patched("<b>12.75</b>", either, old=old, new=(["9.5"], [1]))


def test_a_substitution_needs_its_text_just_once():
    change = [Substitution(before=b"<p>", available=b"In stock", unavailable=b"Sold out")]
    page = PageTexts(b"<p>Sold out</p>", b"", b"")
    assert substitute(page, change, to_available=True).html == b"<p>In stock</p>"
    for html in (b"<p>Only 2 left</p>", page.html * 2):
        with pytest.raises(PatchDeclinedError):
            substitute(page._replace(html=html), change, to_available=True)


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [
        (
            '<p id="r1" data-run="a81f3c09d2e4">At 9:15',
            '<p id="r2" data-run="77b0c1e5f9aa">At 9:16',
            0,
        ),
        ("<style>a{}</style><p>", "<style>b{}</style><style></style><p>", 0),
        ('<script>{"price": 1.50}</script>', '<script>{"price":1.5}</script>', 0),
        ('<script>{"price": 1.50}</script>', '<script>{"price":1.6}</script>', 1),
        ('<a href="/buy/a81f3c09d2e4">', '<a href="/buy/77b0c1e5f9aa">', 1),
        ('<a data-offer="EUR-1234.50">', '<a data-offer="EUR-1234.60">', 1),
        ("<style></style>1.50", "<style></style>1.60", 1),
        ("<p>1.50", "<p>1.50<b>Sale", 1),
    ],
)
def test_what_counts_as_a_mismatch(ours, theirs, differs):
    assert bool(difference(ours.encode(), theirs.encode())) == differs


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [
        ("# Mug\n![Mug](/a1.png) at 9:15", "## Mug\n\n![Mug](/b2.png) at 9:16", False),
        ("1.234,50 €", "1,234.50 €", True),
        ("1.50", "1.50 Sale", True),
    ],
)
def test_what_counts_as_a_mismatch_after_a_deploy(ours, theirs, differs):
    assert bool(difference_in_words(ours.encode(), theirs.encode())) == differs
