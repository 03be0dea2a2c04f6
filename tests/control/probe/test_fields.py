import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from control.probe.fetcher import ProbeReply
from control.probe.watches.answers import read_learned
from control.probe.watches.fields import checksums, json_fields, matcher, moved
from prerender_core.settings.probe import ProbeSettings

DATA = {"a b": 1, "items": [{"price": 1, "sku": "x"}, {"price": 2}], "sizes": {"S": 3, "L": 4}}


def moves(before, after):
    return moved(checksums(json_fields(before)), checksums(json_fields(after)))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("items[*].price", {"items[].price": [1, 2]}),
        ("items[1]", {"items[].price": [2]}),
        ("sizes.*", {"sizes.S": [3], "sizes.L": [4]}),
        ("['a b']", {"a b": [1]}),
        ("items[7].price.cents", {}),
    ],
)
def test_json_paths(path, fields):
    assert json_fields(DATA, [path]) == fields


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("reviews", "data.reviews[].stars", True),
        ("$.items[*].stock", "items[].stock", True),
        ("*_at", "meta.served_at", True),
        (".badge", "span.badge", True),
        ("views", "reviews", False),
        ("price", "price_list", False),
    ],
)
def test_a_pattern_names_a_field_at_any_depth(pattern, name, matches):
    assert bool(matcher((pattern,))(name)) is matches


def test_an_answer_with_very_many_fields_has_a_bounded_baseline_that_misses_nothing():
    wide = {"".join(chr(103 + int(d)) for d in str(n)): n for n in range(1, 5000)}
    assert len(checksums(json_fields(wide))) <= 401
    assert moves(wide, wide | {max(wide): -1})


scalars = st.integers(-(2**53), 2**53) | st.text(max_size=5) | st.booleans() | st.none()
documents = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner)
)


@given(documents, scalars, scalars)
def test_a_changed_value_moves_a_field_whatever_surrounds_it(around, old, new):
    differs = orjson.dumps(old) != orjson.dumps(new)
    assert bool(moves([around, old], [around, new])) is differs


pieces = [b"<script>", b"</script>", b"<a href=", b"<p class='", b">", b"{", b"\xff", b"\0", b"<?"]


@given(st.lists(st.sampled_from(pieces) | st.binary(max_size=4)).map(b"".join))
def test_any_bytes_can_be_read_as_a_document(body):
    first, second = (
        read_learned(
            ProbeReply(200, body, (("content-type", "text/html"),)),
            ProbeSettings(),
            is_document=True,
        )
        for _ in "12"
    )
    assert first.sums == second.sums
