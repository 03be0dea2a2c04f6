from collections import defaultdict
from decimal import Decimal
from random import Random

import pytest

from prerender_core.patching.numbers import FORMATS, NumberFormat, read_number
from prerender_core.patching.values import AMOUNT, read_values
from renderer.patching.amounts import HIGHEST, rungs


@pytest.mark.parametrize(
    ("format", "number", "text"),
    [
        (NumberFormat("2", ",", "."), "1234.5", "1.234,50"),
        (NumberFormat("2", ",", ".", "from five"), "1234.5", "1234,50"),
        (NumberFormat("2", ".", ",", "indian"), "1234567", "12,34,567.00"),
        (NumberFormat("trimmed"), "120.00", "120"),
        (NumberFormat("if any"), "12.5", "12.50"),
        (NumberFormat("0", separator=","), "1234.5", "1,235"),
        (NumberFormat("whole", shift=2), "1299", "12"),
        (NumberFormat("cents", shift=2), "1205", "05"),
        (NumberFormat("2", shift=2), "5", "0.05"),
    ],
)
def test_formats(format, number, text):
    assert format.write(Decimal(number)) == text


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1.234,50", "1234.5"),
        ("1,234.50", "1234.5"),
        ("1\u202f234,5", "1234.5"),
        ("1.200", "1200"),
        ("0.125", "0.125"),
        ("12,34,567", "1234567"),
        ("19.9900", "19.99"),
        ("1.2.3", None),
        ("29.12.2026", None),
    ],
)
def test_reading_a_number_as_people_write_it(text, number):
    found = read_number(text, True)
    assert (found and found[0]) == (number and Decimal(number))


def test_formats_that_the_rungs_cannot_tell_apart_agree_on_every_amount():
    random = Random(1)
    tried = rungs(HIGHEST, random)
    others = [Decimal(int(10 ** random.uniform(0, 8.9))).scaleb(-2) for _ in range(40)]
    others += [Decimal(text) for text in ("999.5", "1000", "9999.99", "10000", "100000.1")]
    for shift in (0, 2):
        alike = defaultdict(set)
        for each in (each for each in FORMATS.values() if each.shift == shift):
            seen, unseen = (
                tuple(each.write(n.scaleb(shift)) for n in ns) for ns in (tried, others)
            )
            alike[seen].add(unseen)
        assert {len(spellings) for spellings in alike.values()} == {1}


def test_only_the_amounts_of_a_text_are_kept_and_the_rest_has_to_stay():
    def read(*values):
        return read_values(1, AMOUNT, values)

    kept = read("Pack of 3, now €12 or 4.50 each", None, "-20%", "100% wool", "0.00")
    assert kept.values == ["12", "4.50", "20"]
    assert read("€12.00").rest == read("€1,300.50").rest != read("<b>€12.00").rest
    assert read(12).rest == read(12.5).rest != read("12").rest
    assert read(12).rest not in (read(0).rest, read(-12).rest, read(None).rest, read(1e21).rest)
