import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings

KEYS = [f"https://shop.example/p/{n}" for n in range(5000)]


def serve(*rules, mode="shadow"):
    routes = [{"name": "news", "prefix": "/news/"}]
    return check_settings({"routes": routes, "serve": {"mode": mode, "rollout": rules}}).serve


def test_the_first_matching_rule_decides():
    rolled = serve({"routes": "news", "mode": False}, {"crawlers": "BingBot", "mode": "on"})
    assert rolled.mode_for("news", "bingbot", KEYS[0]) == "off"
    assert rolled.mode_for("default", "bingbot", KEYS[0]) == "on"
    assert rolled.mode_for("default", "googlebot", KEYS[0]) == "shadow"


def test_a_share_is_its_size_and_only_grows():
    def turned_on(share):
        rolled = serve({"share": share, "mode": "on"})
        return {key for key in KEYS if rolled.mode_for("default", "googlebot", key) == "on"}

    assert set() == turned_on(0) < turned_on("10%") < turned_on(0.5) < turned_on(1) == set(KEYS)
    assert len(turned_on("10%")) == pytest.approx(500, rel=0.1)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"crawlers": "gogglebot"}, "did you mean googlebot"),
        ({"routes": "new"}, "did you mean news"),
        ({"share": 10}, r"serve.rollout\[0\].share"),
    ],
)
def test_a_rule_that_could_never_mean_what_it_says_is_refused(rule, words):
    with pytest.raises(OperatorError, match=words):
        serve(rule | {"mode": "on"})
