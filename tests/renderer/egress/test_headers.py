import pytest
from multidict import CIMultiDict

from renderer.egress.headers import response_headers


@pytest.mark.parametrize(
    ("content_type", "sent", "as_data", "kept"),
    [
        ("text/javascript", "max-age=31536000, immutable", False, "max-age=31536000"),
        ("text/css; charset=utf-8", "max-age=3600", False, "max-age=60"),
        ("application/javascript", "", False, "no-cache"),
        ("text/javascript", "private, max-age=3600", False, "no-store"),
        ("text/javascript", "max-age=3600", True, "no-store"),
        ("application/json", "max-age=3600, immutable", False, "no-store"),
        ("text/html", "max-age=3600", False, "no-store"),
    ],
)
def test_only_scripts_and_stylesheets_outlast_a_render(content_type, sent, as_data, kept):
    upstream = CIMultiDict({"Content-Type": content_type, "Cache-Control": sent})
    assert response_headers(200, upstream, as_data=as_data).getall("Cache-Control") == [kept]


def test_the_browser_is_not_told_to_remember_a_host():
    upstream = CIMultiDict({"Strict-Transport-Security": "max-age=9", "Accept-CH": "DPR"})
    assert list(response_headers(301, upstream, as_data=False)) == ["Cache-Control"]
