import pytest

from renderer.calls import PollingDetector


def first_taken_for_polling(requests, gap=0.2):
    polling = PollingDetector()
    turns = (polling.note("GET", *request, now=n * gap) for n, request in enumerate(requests))
    return next((n for n, is_polling in enumerate(turns) if is_polling), None)


@pytest.mark.parametrize("url", ["/poll", "/poll?t=Ox{}b", "/poll?v=170000000000{}", "/poll?0.{}"])
def test_a_repeated_request_is_polling_whatever_defeats_the_cache(url):
    assert first_taken_for_polling((url.format(n), b"") for n in range(9)) == 3


def test_different_queries_to_one_endpoint_are_not():
    names = ["Nav", "User", "Route", "Product", "Reviews"]
    assert first_taken_for_polling(((f"/graphql?op={it}", b"") for it in names), gap=2) is None
    assert first_taken_for_polling((("/graphql", it.encode()) for it in names), gap=2) is None


def test_a_list_is_paged_through_but_a_cursor_is_not_followed_for_ever():
    assert first_taken_for_polling(((f"/mugs?page={n}", b"") for n in range(99)), gap=0.5) == 8


def test_requests_sent_together_are_one_round():
    assert first_taken_for_polling([("/stock", b"")] * 20, gap=0.001) is None
