import pytest
from yarl import URL

from renderer.egress.blocking import is_blocked


@pytest.mark.parametrize(
    ("url", "blocked"),
    [
        ("https://www.google-analytics.com/g/collect", True),
        ("https://not-google-analytics.com/", False),
        ("https://shop.test/?from=doubleclick.net", False),
        ("https://shop.test/chat/v2/widget.js", True),
        ("https://shop.test/chat/v2/widgetXjs", False),
    ],
)
def test_trackers_go_by_host_and_an_operators_patterns_by_url(url, blocked):
    assert is_blocked(URL(url), ("/chat/*/widget.js",)) is blocked
