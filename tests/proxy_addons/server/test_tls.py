"""TLS on both sides, and HTTP/2."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import h2.config
import h2.connection
import h2.events
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from prerender_core.errors import OperatorError
from tests.kit.certificates import bare_authority
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import GOOGLEBOT, HOST, Proxy, request, stalls
from tests.kit.renderer import page
from tests.kit.waiting import eventually


def self_signed(file, name="127.0.0.1"):
    """One PEM file with a key and its certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    alias = x509.IPAddress(ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([alias]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    file.write_bytes(secret + certificate.public_bytes(pem))
    return file


def trusting(file):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(file)
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context


@pytest.fixture
def pem(tmp_path):
    return self_signed(tmp_path / "site.pem")


class Http2:
    def __init__(self, wire):
        config = h2.config.H2Configuration(validate_outbound_headers=False, header_encoding="utf-8")
        self.wire, self.h2, self.events = wire, h2.connection.H2Connection(config), []
        self.h2.initiate_connection()

    def start(self, path, method="GET", body=None, **headers):
        stream = self.h2.get_next_available_stream_id()
        head = {":method": method, ":path": path, ":scheme": "https", ":authority": HOST} | headers
        self.h2.send_headers(stream, list(head.items()), end_stream=body is None)
        if body is not None:
            self.h2.send_data(stream, body, end_stream=True)
        return stream

    async def until(self, kind, stream=None):
        while not (found := self.seen(kind, stream)):
            self.wire.send(self.h2.data_to_send())
            self.events += self.h2.receive_data(await self.wire.exactly(1))
        return found[0]

    def seen(self, kind, stream):
        found = (event for event in self.events if isinstance(event, kind))
        return [event for event in found if getattr(event, "stream_id", None) == stream]

    async def ask(self, *arguments, **options):
        stream = self.start(*arguments, **options)
        await self.until(h2.events.StreamEnded, stream)
        headers = dict(self.seen(h2.events.ResponseReceived, stream)[0].headers)
        return headers, b"".join(event.data for event in self.seen(h2.events.DataReceived, stream))


@pytest.fixture
def start_http2(start, pem, monkeypatch):
    monkeypatch.setattr("proxy_addons.server.listener.DRAIN_GRACE", 0)

    async def start_http2(script=None):
        proxy = await start(script, proxy={"tls": {"certificate": pem, "http2": True}})
        return Http2(await proxy.connect(ssl=trusting(pem)))

    return start_http2


async def test_the_certificate_is_served_and_renewed_live(alone, origin, pem, lines, monkeypatch):
    monkeypatch.setattr("proxy_addons.server.listener.DRAIN_GRACE", 0)
    monkeypatch.setattr("proxy_addons.server.listener._CERTIFICATE_EVERY", 0)
    proxy, first = await alone(proxy={"tls": {"certificate": pem}}), trusting(pem)
    wire = await proxy.connect(ssl=first)
    await wire.ask("/")
    assert origin.requests[0].headers["X-Forwarded-Proto"] == "https"
    assert wire.writer.get_extra_info("ssl_object").selected_alpn_protocol() == "http/1.1"

    pem.write_text("half a renewal")
    await eventually(lambda: lines[-1]["event"] == "certificate_not_reloaded")
    await proxy.connect(ssl=first)
    self_signed(pem)
    await eventually(lambda: lines[-1]["event"] == "certificate_reloaded")
    assert (await (await proxy.connect(ssl=trusting(pem))).ask("/")).status == 404


async def test_a_file_that_is_no_certificate_is_one_clear_error(start, pem):
    pem.write_text("nonsense")
    with pytest.raises(OperatorError, match=r"check proxy\.tls\.certificate"):
        await start(proxy={"tls": {"certificate": pem}})


@pytest.mark.parametrize(
    ("name", "is_trusted", "status"),
    [("127.0.0.1", True, 404), ("127.0.0.1", False, 502), (HOST, True, 502)],
)
async def test_the_origins_certificate_is_verified(alone, tmp_path, name, is_trusted, status):
    pem = self_signed(tmp_path / "origin.pem", name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    async with ScriptedOrigin(context) as origin:
        site = {
            "url": f"https://{HOST}",
            "origin": origin.url,
            "ca_file": pem if is_trusted else None,
        }
        proxy = await alone(site=None, origin=None, sites=[site])
        assert (await proxy.ask("/")).status == status


async def test_an_origin_given_by_address_is_verified_by_its_tls_name(alone, tmp_path):
    ca_file, context = bare_authority(tmp_path, HOST)
    async with ScriptedOrigin(context) as origin:
        site = {"url": f"https://{HOST}", "origin": origin.url, "ca_file": ca_file}
        proxy = await alone(site=None, origin=None, sites=[site | {"tls_name": HOST}])
        assert (await proxy.ask("/")).status == 404


async def test_http2_reaches_an_http1_origin_framed_and_checked(start_http2, origin):
    origin.serve("*", "ok")
    client = await start_http2()
    smuggled = b"GET /smuggled HTTP/1.1\r\nHost: x\r\n\r\n"

    assert (await client.ask("/form", "POST", smuggled))[1] == b"ok"
    assert (await client.ask("/a HTTP/1.1"))[0][":status"] == "400"
    assert (await client.ask("/", **{":authority": "other.example"}))[0][":status"] == "421"
    assert [(seen.target, seen.body) for seen in origin.requests] == [("/form", smuggled)]

    await origin.stop()
    headers, body = await client.ask("/")
    assert (headers[":status"], body, headers.get("server")) == ("502", b"502 Bad Gateway\n", None)
    await origin.start()
    assert (await client.ask("/"))[1] == b"ok"


async def test_a_closed_http2_window_slows_the_origin(start_http2):
    sent = []

    async def script(wire, *_):
        wire.send(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(96):
            wire.send(bytes(1 << 20))
            await wire.writer.drain()
            sent.append(1)

    client = await start_http2(script)
    await client.until(h2.events.ResponseReceived, client.start("/film"))
    assert await stalls(sent) < 48


async def test_a_client_that_only_resets_streams_is_sent_away(start_http2):
    client = await start_http2()
    for _ in range(250):
        client.h2.reset_stream(client.start("/"))
    goaway = await client.until(h2.events.ConnectionTerminated)
    assert goaway.error_code == h2.errors.ErrorCodes.ENHANCE_YOUR_CALM


async def test_a_request_that_comes_with_the_clients_goodbye_is_answered(clock, plane, pem):
    await plane.render("/kettle", page())
    async with Proxy(clock, plane.tree, proxy={"tls": {"certificate": pem}}) as proxy:
        wire, received, to_send = await proxy.connect(), ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = trusting(pem).wrap_bio(received, to_send, server_hostname="127.0.0.1")

        async def exchange(step):
            while True:
                with suppress(ssl.SSLWantReadError):
                    return step()
                wire.send(to_send.read())
                received.write(await wire.reader.read(1 << 16))

        await exchange(tls.do_handshake)
        tls.write(request("/kettle", agent=GOOGLEBOT))
        assert (await exchange(tls.read)).startswith(b"HTTP/1.1 200")
        while tls.pending():
            tls.read()
        tls.write(request("/kettle", agent=GOOGLEBOT))
        with suppress(ssl.SSLWantReadError):
            tls.unwrap()
        wire.send(to_send.read())
        received.write(await wire.rest())
        assert tls.read().startswith(b"HTTP/1.1 200")
