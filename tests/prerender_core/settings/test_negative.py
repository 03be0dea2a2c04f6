import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings


def midnight(zone):
    return {"negative": {"expiry": "midnight", "expiry_timezone": zone}}


@pytest.mark.parametrize(
    ("tree", "complaint"),
    [
        ({"negative": {"expiry": "midnight"}}, "needs expiry_timezone"),
        (midnight(None), "needs expiry_timezone"),
        (midnight(" "), "negative.expiry_timezone: is empty"),
        (
            midnight("America/Chigago"),
            "'America/Chigago' is not a time zone; did you mean America/Chicago",
        ),
        (midnight("localtime"), "'localtime' is not a time zone"),
        (midnight("America"), "'America' is not a time zone"),
        ({"negative": {"expiry_timezone": 5}}, "'5' is not a time zone"),
        ({"negative": {"fresh_for": "7h"}}, "max_age is shorter than fresh_for"),
        ({"negative": {"exclude_crawlers": "gogglebot"}}, "no crawler is called 'gogglebot'"),
        ({"negative": {"replicate": True}}, "negative.replicate: needs a Redis; set redis.url"),
        ({"redis": {"url": "cache:6379"}}, "redis.url: must look like redis://"),
        ({"redis": {"url": "redis://:hunter2/@cache"}}, "can go in redis.password"),
        ({"redis": {"url": "redis://cache:99999"}}, "redis.url: must look like redis://"),
        ({"redis": {"url": "redis://cache/2", "cluster": True}}, "only database 0"),
        ({"redis": {"cluster": True, "sentinels": "a:1"}}, "keep one"),
        ({"redis": {"url": "redis://cache", "ca_file": __file__}}, "start url with rediss://"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tree, complaint):
    with pytest.raises(OperatorError) as refusal:
        check_settings(tree)
    assert complaint in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_zone_is_known_in_any_case():
    assert check_settings(midnight("europe/paris")).negative.expiry_timezone == "Europe/Paris"
