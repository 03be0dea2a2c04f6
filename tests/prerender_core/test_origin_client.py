"""Our own requests accept what the proxy accepts from an origin."""

import ssl

import pytest
import trustme
from multidict import CIMultiDict
from yarl import URL

from prerender_core.egress import Upstreams
from prerender_core.errors import OperatorError
from prerender_core.origin_client import FETCH_ERRORS, OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from tests.kit.certificates import bare_authority
from tests.kit.control import SITE
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import RawOrigin


def settings_for(origin, **site):
    return LiveSettings(check_settings({"sites": [{"url": SITE, "origin": origin.url, **site}]}))


async def statuses(settings):
    """What a sitemap walk's client gets, and what a render's does."""
    async with OriginClient(settings) as client, Upstreams(settings) as upstreams:
        session, url, options = upstreams.dial(URL(SITE), CIMultiDict())
        async with client.request(f"{SITE}/") as one, session.get(url, **options) as other:
            return [one.status, other.status]


@pytest.mark.parametrize(
    "fields",
    [
        b"Content-Security-Policy: " + b"https://cdn.example " * 10_000 + b"\r\n",
        b"Link: </a.js>; rel=preload\r\n" * 2000,
        b"X-Shop: caf\xe9\r\nServer: a\r\nServer: b\r\n",
    ],
    ids=["one long header", "many headers", "untidy headers"],
)
async def test_a_large_or_untidy_head_is_read(fields):
    async def script(wire, *_):
        wire.send(b"HTTP/1.1 200 OK\r\n" + fields + b"Content-Length: 0\r\n\r\n")

    async with RawOrigin(script) as origin:
        assert await statuses(settings_for(origin)) == [200, 200]


async def test_a_private_authority_need_not_meet_the_strict_profile(tmp_path):
    ca_file, server = bare_authority(tmp_path, "127.0.0.1")
    async with ScriptedOrigin(server) as origin:
        assert await statuses(settings_for(origin, ca_file=ca_file)) == [404, 404]
        with pytest.raises(FETCH_ERRORS, match="CERTIFICATE_VERIFY_FAILED"):
            await statuses(settings_for(origin))


async def test_an_origin_given_by_address_is_asked_for_and_verified_by_its_tls_name(tmp_path):
    authority, server, sent = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), set()
    authority.issue_cert("shop.example").configure_cert(server)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    server.sni_callback = lambda _, name, __: sent.add(name)
    async with ScriptedOrigin(server) as origin:
        named = settings_for(origin, ca_file=ca_file, tls_name="Shop.Example")
        assert (await statuses(named), sent) == ([404, 404], {"shop.example"})
        for wrong in (None, "other.example"):
            with pytest.raises(FETCH_ERRORS, match="mismatch"):
                await statuses(settings_for(origin, ca_file=ca_file, tls_name=wrong))


@pytest.mark.parametrize(
    ("origin", "name", "fix"),
    [("http://127.0.0.1", "shop.example", "https"), ("https://127.0.0.1", SITE, "like shop")],
)
def test_a_tls_name_that_cannot_work_is_refused(origin, name, fix):
    with pytest.raises(OperatorError, match=fix):
        check_settings({"sites": [{"url": SITE, "origin": origin, "tls_name": name}]})
