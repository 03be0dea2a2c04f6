import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings
from prerender_core.settings.pages import PageSettings


def test_a_route_adds_to_its_sites_lists_and_wins_the_rest():
    site = PageSettings(cookies={"a": 1, "b": 1}, remove=".banner", language="en", timezone="UTC")
    page = PageSettings(cookies={"b": True}, remove=".chat", language="de_DE").over(site)
    assert (page.cookies, page.remove) == ({"a": "1", "b": "true"}, (".banner", ".chat"))
    assert (page.language, page.timezone) == ("de-DE", "UTC")


def test_a_stored_value_that_is_left_blank_is_empty():
    blank = {"cookies": {"consent": None}, "local_storage": {"seen": None}}
    page = check_settings({"routes": [{"name": "mugs", "page": blank}]}).routes[0].page
    assert (page.cookies, page.local_storage) == ({"consent": ""}, {"seen": ""})


@pytest.mark.parametrize(
    ("page", "fix"),
    [
        ({"timezone": "Berlin"}, "like Europe/Berlin"),
        ({"language": "German"}, "like en-US"),
        ({"cookies": {"a": "1; b=2"}}, "without ;"),
        ({"block": [" "]}, "at least 1 character"),
    ],
)
def test_a_bad_page_setting_names_the_fix(page, fix):
    with pytest.raises(OperatorError, match=fix):
        check_settings({"routes": [{"name": "all-mugs", "page": page}]})


def test_an_allowed_host_that_is_not_one_names_the_fix():
    with pytest.raises(OperatorError, match=r"renderer.allow_hosts\[0\].*like api.internal"):
        check_settings({"renderer": {"allow_hosts": ["api.internal/v1"]}})


@pytest.mark.parametrize(
    "selector", ["div[", ".a,", "> a", "//div", "#1a", "a:not(", ":is(a, [)", "a:contains('x')"]
)
@pytest.mark.parametrize("key", ["require", "remove"])
def test_a_bad_selector_is_refused_where_it_is_set(key, selector):
    with pytest.raises(OperatorError, match=rf"routes\[0\].page.{key}.*not a CSS selector"):
        check_settings({"routes": [{"name": "all-mugs", "page": {key: [selector]}}]})


def test_selectors_that_only_modern_browsers_know_are_accepted():
    selectors = (
        "a:has(> b, + c)",
        ":not(a, b c):is(.a > .b, :not(:where(i)))",
        "li:nth-child(2 of .a):first-child",
        r"#\31 a.md\:flex",
        "[href='#1:last(' i]",
    )
    assert PageSettings(remove=selectors).remove == selectors
