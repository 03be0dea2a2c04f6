"""Any URL, as each sender writes it."""

from contextlib import suppress
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from prerender_core.settings.loading import check_settings
from prerender_core.urls import InvalidUrlError
from proxy_addons.service import orders
from proxy_addons.service.orders import in_ascii
from proxy_addons.service.replies import RejectedError
from tests.kit.control import SITE

SETTINGS = check_settings({"site": SITE, "origin": "http://127.0.0.1:1"})
PIECES = r"/ // . .. ? & = + ; @ : \ [ % %2F %3F %25 %26 %23 %20 %00 %ff %2e a B é 😀".split()  # noqa: SIM905
OPTIONS = ["#", "#!", "_escaped_fragment_=", "mobile", "width=", "http:", "https%3A", SITE]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=10).map(
        lambda chosen: in_ascii("".join(chosen).encode())
    )


def key_of(order):
    return SETTINGS.served.locate_target(*orders.place_of(order, SETTINGS.served)).key


def from_path(text, sender=None):
    headers = {"X-Prerender-Int-Type": sender} if sender else {}
    return orders.from_prerender_path(text, headers, SETTINGS.service)


@given(texts(PIECES))
def test_every_sender_arrives_at_the_proxys_key(text):
    url = f"{SITE}/{text}"
    sent = [
        from_path(url, "Node"),
        from_path(url.replace("%", "%25").replace("?", "%3F"), "Nginx"),
        from_path(quote(url, safe="")),
        orders.from_prerender_options({"url": url}),
        orders.from_rendertron(url),
        orders.from_rendertron(f"{quote(url, safe='')}?mobile"),
        orders.from_cdn(url, {}, SETTINGS.service),
    ]
    proxied = SETTINGS.served.locate_target(SETTINGS.served.all[0], f"/{text}")
    assert {key_of(order) for order in sent} == {proxied.key}


@given(st.sampled_from(["", SITE, f"{SITE}/"]), texts(PIECES + OPTIONS))
def test_anything_else_is_refused_or_stays_on_the_site(start, text):
    for read in (from_path, lambda text: orders.from_rendertron(text, picture=True)):
        with suppress(InvalidUrlError, RejectedError):
            site, target = orders.place_of(read(start + text), SETTINGS.served)
            assert (site.url.text, target[0]) == (SITE, "/")
            assert target == in_ascii(target.encode())
