"""People reach the origin as if we were not there. Each story runs on both paths."""

import asyncio
import hashlib
import random

import aiohttp
import pytest
from aiohttp import web

from tests.kit.proxy import HOST, request, stalls
from tests.kit.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
MEGABYTE = random.Random(1).randbytes(1 << 20)
FLOOD = 96


def answering(*pieces, close=False):
    async def script(wire, _line, headers):
        await wire.body(headers)
        wire.send(b"".join(pieces))
        if close:
            wire.writer.close()

    return script


async def flood(wire, sent):
    for _ in range(FLOOD):
        wire.send(MEGABYTE)
        await wire.writer.drain()
        sent.append(1)


async def test_only_hop_by_hop_headers_change(alone):
    proxy = await alone(
        answering(
            b'HTTP/1.1 200 Fine\r\nSet-Cookie: a=1\r\nAlt-Svc: h3=":9"\r\nset-cookie: b=2\r\n',
            b"Connection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nContent-Length: 0\r\n\r\n",
        )
    )
    reply = await proxy.ask("/")
    assert list(reply.headers.items()) == [
        ("Set-Cookie", "a=1"),
        ("set-cookie", "b=2"),
        ("Content-Length", "0"),
    ]


@pytest.mark.parametrize(
    ("trusted", "chain", "scheme", "client"),
    [
        ([], "127.0.0.1", "http", "127.0.0.1"),
        (["127.0.0.0/8"], "6.6.6.6, 203.0.113.9, 127.0.0.1", "https", "203.0.113.9"),
    ],
)
async def test_forwarding_headers_are_believed_only_from_trusted_proxies(
    alone, origin, lines, trusted, chain, scheme, client
):
    proxy = await alone(proxy={"trusted_proxies": trusted})
    claims = {"x_forwarded_for": "6.6.6.6, 203.0.113.9", "x_forwarded_proto": "https"}

    await proxy.ask("/a%2Fb?z=1&a", connection="x-hop, host", x_hop="1", forwarded="x", **claims)

    [seen] = origin.requests
    assert (seen.target, seen.headers["Host"]) == ("/a%2Fb?z=1&a", HOST)
    assert seen.headers.getall("X-Forwarded-For") == [chain]
    assert seen.headers.getall("X-Forwarded-Proto") == [scheme]
    assert ("Forwarded" in seen.headers, "X-Hop" in seen.headers) == (bool(trusted), False)
    assert lines[-1]["client"] == client


async def test_a_trial_takes_any_host_and_gives_the_origin_its_own(alone, origin):
    await (await alone(site=None)).ask("/", host="localhost:8080")
    headers = origin.requests[0].headers
    assert headers["Host"] == origin.url.removeprefix("http://")
    assert headers["X-Forwarded-Host"] == "localhost:8080"


async def test_each_site_has_its_own_origin(alone, origin):
    other = await alone(answering(OK))
    proxy = await alone(sites=[{"url": "https://b.example", "origin": other.origin.url}])
    wire = await proxy.connect()
    assert (await wire.ask("/", host="B.example:443")).text == "ok"
    assert (await wire.ask("/")).status == 404


async def test_a_range_and_a_head_pass_through(alone, origin, tmp_path):
    (tmp_path / "film").write_bytes(b"0123456789")

    async def film(_):
        return web.FileResponse(tmp_path / "film")

    origin.handle("/film.mp4", film)
    wire = await (await alone()).connect()
    assert (await wire.ask("/film.mp4", "HEAD")).headers["content-length"] == "10"
    reply = await wire.ask("/film.mp4", range="bytes=2-4")
    assert (reply.status, reply.body) == (206, b"234")


async def test_events_arrive_one_by_one_and_leaving_ends_the_stream(alone):
    head = CHUNKED.replace(b"\r\n", b"\r\nContent-Type: text/event-stream\r\n", 1)
    proxy = await alone(answering(head, b"9\r\ndata: 1\n\n\r\n"))
    wire = await proxy.connect()
    wire.send(request("/events"))
    await wire.until(b"data: 1\n\n")
    [source] = proxy.origin.connections
    source.send(b"9\r\ndata: 2\n\n\r\n")
    await wire.until(b"data: 2\n\n")

    wire.close()
    await eventually(source.writer.is_closing)


async def test_early_hints_and_trailers_reach_the_client(alone):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
    proxy = await alone(answering(hints, CHUNKED, b"2\r\nok\r\n0\r\nDigest: abc\r\n\r\n"))
    wire = await proxy.connect()
    for _ in range(2):
        reply = await wire.ask("/")
        assert [(each.status, each.headers["link"]) for each in reply.interims] == [
            (103, "</a.css>")
        ]
        assert (reply.text, reply.trailers["digest"]) == ("ok", "abc")


async def test_an_upload_gets_its_100_and_keeps_its_trailers(alone):
    received = []

    async def script(wire, _line, headers):
        received.append(await wire.body(headers))
        wire.send(OK)

    wire = await (await alone(script)).connect()
    wire.send(request("/", "POST", expect="100-continue", transfer_encoding="chunked"))
    assert (await wire.head())[0] == "HTTP/1.1 100 Continue"
    wire.send(b"5\r\nhello\r\n0\r\nDigest: abc\r\nX-Forwarded-For: 6.6.6.6\r\n\r\n\r\n")
    assert (await wire.reply()).text == (await wire.ask("/next")).text == "ok"
    assert received == [(b"hello", {"Digest": "abc"}), (b"", {})]


async def test_http_1_0_is_never_chunked_and_an_old_origin_keeps_the_client(alone):
    wire = await (await alone(answering(CHUNKED, b"2\r\nok\r\n0\r\n\r\n"))).connect()
    wire.send(request("/").replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert await wire.rest() == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"

    wire = await (await alone(answering(b"HTTP/1.0 200 OK\r\n\r\nold", close=True))).connect()
    assert (await wire.ask("/")).text == (await wire.ask("/")).text == "old"


async def test_a_websocket_is_relayed_and_no_other_upgrade_is(alone, origin):
    async def echo(upgrade):
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(upgrade)
        async for message in socket:
            await socket.send_bytes(message.data)
        return socket

    origin.handle("/live", echo)
    proxy = await alone(site=None)
    url = f"http://{proxy.worker.address}/live"
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        for message in b"hello", MEGABYTE:
            await socket.send_bytes(message)
            assert await socket.receive_bytes(timeout=30) == message

    await proxy.ask("/", connection="upgrade", upgrade="h2c")
    assert "Upgrade" not in origin.requests[-1].headers


async def test_a_client_that_does_not_read_slows_the_origin(alone):
    sent = []

    async def script(wire, *_):
        wire.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (FLOOD << 20))
        await flood(wire, sent)

    wire = await (await alone(script)).connect()
    wire.send(request("/film"))
    assert await stalls(sent) < FLOOD / 2
    await wire.head()
    for _ in range(FLOOD):
        assert await wire.exactly(1 << 20) == MEGABYTE


async def test_an_origin_that_does_not_read_slows_the_upload(alone):
    sent, reading, digest = [], asyncio.Event(), hashlib.sha1()

    async def script(wire, *_):
        await reading.wait()
        for _ in range(FLOOD):
            digest.update(await wire.exactly(1 << 20))
        wire.send(OK)

    wire = await (await alone(script)).connect()
    wire.send(request("/film", "PUT", content_length=FLOOD << 20))
    upload = asyncio.create_task(flood(wire, sent))
    assert await stalls(sent) < FLOOD / 2
    reading.set()
    await upload
    assert (await wire.reply()).text == "ok"
    assert digest.digest() == hashlib.sha1(MEGABYTE * FLOOD).digest()


async def test_a_client_that_pipelines_without_reading_is_made_to_wait(alone):
    big = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (1 << 20, MEGABYTE)
    asked = []

    async def script(wire, *_):
        asked.append(1)
        wire.send(big)

    wire = await (await alone(script)).connect()
    wire.send(request("/") * FLOOD)
    assert await stalls(asked) < FLOOD / 2
    for _ in range(FLOOD):
        assert (await wire.reply()).body == MEGABYTE


async def test_clients_share_a_connection_to_the_origin(alone):
    proxy = await alone(answering(OK))
    for _ in range(3):
        await proxy.ask("/", connection="close")
    assert len(proxy.origin.connections) == 1


async def test_a_get_survives_the_origin_closing_an_idle_connection_under_it(alone):
    used = set()

    async def script(wire, *_):
        wire.close() if wire in used else wire.send(OK)
        used.add(wire)

    proxy = await alone(script)
    assert [(await proxy.ask("/")).text for _ in range(3)] == ["ok"] * 3


async def test_a_client_that_has_stopped_sending_still_gets_its_answer(alone, monkeypatch):
    monkeypatch.setattr("proxy_addons.server.listener.HALF_CLOSED_FOR", 30)
    wire = await (await alone(answering(OK))).connect()
    wire.send(request("/"))
    wire.writer.write_eof()
    assert await wire.rest() == OK


async def test_ipv6(alone, origin):
    await (await alone(proxy={"listen": "[::1]:0"})).ask("/")
    assert origin.requests[0].headers["X-Forwarded-For"] == "::1"
