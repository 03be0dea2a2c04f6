"""Whatever a user's file or a client's header holds, its parser gives a value or a named error."""

import gzip
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from control.probe.watches.fields import select
from control.sitemaps.dates import EARLIEST, ZONE_ALLOWANCE, read_lastmod
from control.sitemaps.download import SitemapError, unpack
from control.sitemaps.parser import parse
from control.sitemaps.robots import read_robots
from prerender_core.crawlers.classify import Classifier
from prerender_core.errors import OperatorError
from prerender_core.settings.crawlers import CrawlerSettings
from prerender_core.settings.loading import check_settings, parse_yaml
from prerender_core.settings.probe import ProbeRule
from prerender_core.settings.values import LONGEST, format_duration, parse_duration
from prerender_core.url_lists import parse_url_list
from proxy_addons.policy.forwarding import TrustedProxies
from proxy_addons.policy.messages import Sender, prefers_markdown
from tests.kit.clock import START
from tests.kit.damage import damaged
from tests.kit.sitemaps import urlset

SITEMAP = urlset("https://shop.example/a", "https://shop.example/café").encode()
SETTINGS = b"origin: http://shop.example\nroutes: [{name: a, pattern: 'a{2}', interval: 7d}]"


def text_of(content):
    return unpack(content).text


def forwarding(chain, peer):
    return Sender([(b"X-Forwarded-For", chain)], peer, secure=False)


@given(damaged(SITEMAP, gzip.compress(SITEMAP, mtime=0), b"https://shop.example/a\n/b"))
@example(SITEMAP.replace(b"UTF-8", b"iso2022_jp_2") + b"\x1b$" + b"(" * 20)
@example(b"<urlset>" + b"<?xml " * 150_000 + b"<![CDATA[")  # must not take quadratic time
def test_a_damaged_sitemap_is_read_or_refused(content):
    with suppress(SitemapError):
        for entries in parse(text_of(content)):
            assert all(entry.url == entry.url.strip(" \t\r\n") for entry in entries)


@given(damaged(b"2024-03-19T10:30:00+01:00", b"Tue, 19 Mar 2024 10:30:00 GMT", b"2024/3/9 10:00"))
def test_a_lastmod_is_believable_or_none(text):
    moment = read_lastmod(text.decode("latin-1"), START)
    assert moment is None or EARLIEST <= moment <= START + ZONE_ALLOWANCE


@given(damaged(b"User-agent: other\nAllow: /*a$\nCrawl-delay: 1\nRequest-rate: 1/5s 0100-0200"))
def test_damage_to_robots_txt_loses_no_earlier_line(rest):
    robots = read_robots(text_of(b"Sitemap: https://shop.example/s.xml\n" + rest))
    assert next(robots.sitemaps) == "https://shop.example/s.xml"


@given(damaged(SETTINGS))
@example(SETTINGS.replace(b"{2}", b"{99999999999}"))
@example(SETTINGS.replace(b"shop", b"sh!op"))
@example(SETTINGS.replace(b"7d", b"!!bool 7d"))
@example(SETTINGS.replace(b"'a{2}'", rb'"\ud800"'))
@example(b"%YAML 1.3\n---\n" + SETTINGS)
def test_damaged_settings_are_usable_or_refused(content):
    try:
        tree = parse_yaml("settings", content.decode("latin-1"))
        settings = check_settings(tree if isinstance(tree, dict) else {})
    except OperatorError:
        return
    assert settings.model_dump_json()
    assert all(site.origin.address.host for site in settings.served.all)


@given(st.integers(0, int(LONGEST)), st.sampled_from([1, 1000]))
def test_a_duration_reads_back_as_it_is_shown(count, per_second):
    seconds = count / per_second
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds)


@given(damaged(b"/a\n/b,c", b'sku;url\n1;"/a"\n2;/b', b'{"urls": ["/a"]}'))
def test_a_damaged_url_list_is_read_or_refused(content):
    with suppress(OperatorError):
        urls = parse_url_list(content)
        assert all(urls)
        assert len(set(urls)) == len(urls)


@given(damaged(b"$.a[*].b", b"['c d'].b", b"a[1]"))
def test_an_accepted_json_path_selects_only_what_is_there(path):
    try:
        rule = ProbeRule(name="a", request={"url": "/"}, price=path.decode("latin-1"))
    except ValueError:
        return
    leaf = {"b": 1}
    data = {"a": [leaf, leaf], "c d": leaf}
    assert all(value in (data, data["a"], leaf, 1) for _, value in select(data, rule.price))


@given(damaged(b"text/html, */*;q=0.8", b"text/*;q=nan"))
def test_markdown_has_to_be_named(accept):
    assert not prefers_markdown(accept)


@pytest.mark.parametrize(
    ("hop", "client"),
    [(b"192.0.2.1:5121", "192.0.2.1"), (b"[2001:db8::1]:5121", "2001:db8::1"), (b"::1", "::1")],
)
def test_a_balancer_may_write_the_clients_port(hop, client):
    proxies = TrustedProxies([ip_network("10.0.0.0/8")])
    assert proxies.client_of(forwarding(hop + b", 10.0.0.2:80", "10.0.0.1")) == client


@given(damaged(b"198.51.100.1, ::ffff:10.0.0.2"))
def test_a_client_cannot_talk_its_way_out_of_its_address(claimed):
    proxies = TrustedProxies([ip_network("10.0.0.0/8")])
    relayed = forwarding(claimed + b", 192.0.2.1", "10.0.0.1")
    assert proxies.client_of(relayed) == "192.0.2.1"
    assert proxies.client_of(forwarding(claimed, "192.0.2.1")) == "192.0.2.1"
    assert ip_address(proxies.client_of(forwarding(claimed, "10.0.0.1")))


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_a_crawler_is_known_whatever_surrounds_its_name(before, after):
    classify = Classifier(CrawlerSettings()).classify
    # Hypothesis also tries the source's own strings, some of which name a renderer or a crawler.
    before, after = (re.sub(rb"[A-Za-z]{3,}", b"word", part) for part in (before, after))
    assert classify(before + b" Googlebot/2.1 " + after).name == "googlebot"


@given(
    st.lists(st.tuples(st.ip_addresses(), st.integers(0, 32)), min_size=1, max_size=4),
    st.integers(-1, 1),
)
def test_a_trusted_range_has_exactly_its_own_addresses(ranges, step):
    networks = [ip_network((at, at.max_prefixlen - bits), strict=False) for at, bits in ranges]
    proxies = TrustedProxies(networks)
    for edge in (network[end] for network in networks for end in (0, -1)):
        address = type(edge)((int(edge) + step) % 2**edge.max_prefixlen)
        meant = getattr(address, "ipv4_mapped", None) or address
        assert proxies.includes(str(address)) == any(meant in network for network in networks)
