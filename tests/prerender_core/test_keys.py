from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prerender_core.settings.loading import check_settings
from prerender_core.sites import ForeignUrlError
from prerender_core.urls import InvalidUrlError, parse_target, parse_url

SITE = "https://shop.example"
ROUTES = [
    {"name": "search", "prefix": "/search", "params": ["q", "größe"]},
    {"name": "goods", "prefix": "/商品"},
    {"name": "account", "pattern": "^/(account|cart)/", "mode": "pass"},
]
TREE = {"origin": "http://127.0.0.1:3000", "routes": ROUTES, "urls": {"drop_params": "sid"}}
SITES = check_settings(TREE | {"site": SITE}).served
TRIAL = check_settings(TREE).served

raw_targets = st.lists(
    st.sampled_from([*"/?&=#!%.+ \\|'aZ2e~é商\t\0", "%2F", "%2e", "%41", "%25", "%c3%a9", ".."])
).map(lambda parts: "/" + "".join(parts))
words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=6)
segments = st.lists(words.filter(lambda word: word not in (".", "..")), min_size=1, max_size=3)
parameters = st.dictionaries(words.map("p".__add__), words, max_size=4)


def key(target):
    return SITES.locate_target(SITES.all[0], target).key


def spelled(path, query, escape):
    pairs = "&".join(f"{escape(name)}={escape(value)}" for name, value in query)
    return f"/p/{'/'.join(map(escape, path))}?{pairs}"


def usual(word):
    return quote(word, safe="")


def every_byte(word):
    return "".join(f"%{byte:02x}" for byte in word.encode())


@pytest.mark.parametrize(
    "spellings",
    [
        ["/%E5%95%86%E5%93%81", "/商品", "/%e5%95%86%e5%93%81"],
        ["/a/~b", "/a/%7Eb", "/a/./~b", "/x/../a/~b", "/x/%2e%2e/a/~b", "/a\\~b", "/a/~b#top"],
        ["/a?x=1&y=2", "/a?y=2&x=1", "/a?&x=1&&y=2&", "/a?x=1&utm_source=z&y=2&gclid=7&sid=9"],
        ["/a", "/a?", "/a?UTM_Campaign=x"],
        ["/search?gr%C3%B6%C3%9Fe=9&q=hat", "/search?q=hat&page=2&größe=9"],
    ],
)
def test_equivalent_spellings_share_the_first_as_their_key(spellings):
    assert {key(target) for target in spellings} == {SITE + spellings[0]}


def test_what_a_server_can_tell_apart_stays_apart():
    targets = ["/sku/7%2F8", "/sku/7/8", "/sku/7/8/", "/SKU/7/8", "/sku//7/8", "/sku/7%252F8"]
    targets += ["/?b=A%26B", "/?b=A&B", "/?q=a+b", "/?q=a%2Bb", "/?s=1&s=2", "/?s=2&s=1", "/#!/a"]
    assert len({key(target) for target in targets}) == len(targets)


@given(raw_targets)
def test_a_key_is_its_own_key_and_stays_on_its_site(target):
    first = key(target)
    assert SITES.locate(first).key == first
    assert first.startswith(f"{SITE}/")
    assert first.isascii()
    assert first.isprintable()


@given(raw_targets)
def test_the_shortcut_agrees_with_the_parser(target):
    assert parse_target("https", "shop.example", target) == parse_url(SITE + target)


@given(segments, parameters, st.randoms())
def test_escaping_and_order_change_no_key_and_the_key_changes_no_meaning(path, query, random):
    shuffled = random.sample(list(query.items()), len(query))
    found = key(spelled(path, query.items(), usual))
    assert found == key(spelled(path, shuffled, every_byte))
    parts = urlsplit(found)
    assert [unquote_to_bytes(part).decode() for part in parts.path.split("/")[2:]] == path
    assert dict(parse_qsl(parts.query)) == query


def test_the_first_matching_route_wins_and_the_rest_are_prerendered():
    located = [SITES.locate(SITE + path) for path in ("/%e5%95%86品/1", "/cart/1", "/x", "/x.PNG")]
    assert [(at.route.name, at.is_page) for at in located] == [
        ("goods", True),
        ("account", False),
        ("default", True),
        ("default", False),
    ]


def test_a_location_says_whether_its_key_dropped_a_parameter():
    assert SITES.locate(f"{SITE}/?utm_source=x").dropped_parameters
    assert not SITES.locate(f"{SITE}/?b=1&a=2").dropped_parameters


def test_only_a_trial_answers_to_any_host():
    assert SITES.for_host("SHOP.example:443") is SITES.all[0]
    assert SITES.for_host("shop.example:8443") is None
    assert TRIAL.locate_claimed(f"{SITE}/a?b=1").key == "http://127.0.0.1:3000/a?b=1"
    for locate in (SITES.locate_claimed, TRIAL.locate):
        with pytest.raises(ForeignUrlError):
            locate("https://shop.example@other.example/")


@pytest.mark.parametrize("url", ["shoes", "ftp://shop.example/", "https://", "/" + "a" * 2048])
def test_what_cannot_be_a_key_is_refused(url):
    with pytest.raises(InvalidUrlError):
        SITES.locate_claimed(url)
