"""Limits, bad requests, a failing origin and draining, at the socket."""

import asyncio
import os
import socket

import pytest

from prerender_core.errors import OperatorError
from tests.kit.proxy import HOST, request
from tests.kit.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
GET, POST = (f"{method} / HTTP/1.1\r\nHost: {HOST}\r\n" for method in ("GET", "POST"))
REFUSED = {
    "GET / HTTP/1.1\r\n": 400,
    f"{GET}Host: {HOST}\r\n": 400,
    "GET / HTTP/1.1\r\nHost: other.example\r\n": 421,
    "GET / HTTP/1.1\r\nHost: mitm.it\r\n": 421,
    f"GET / HTTP/1.1\r\nHost: {HOST}/x\r\n": 400,
    GET.replace("/", "http://other.example/", 1): 400,
    GET.replace("/", "/a#b", 1): 400,
    GET.replace("/", "/a b", 1): 400,
    GET.replace("/", "/" + "a" * 20_000, 1): 414,
    GET.replace("/", "/" + "a" * 100_000, 1): 414,
    GET.replace("GET /", f"CONNECT {HOST}:443"): 400,
    GET.replace("GET", "head"): 400,
    GET.replace("1.1", "3.0"): 505,
    f"{GET}Cookie: {'a' * 1_000_000}\r\n": 431,
    f"{GET}X-Folded: a\r\n b\r\n": 400,
    f"{GET}X-Null: a\0b\r\n": 400,
    f"{GET}X-Return: a\rb\r\n": 400,
    f"{GET}X-Space : a\r\n": 400,
    f"{POST}Content-Length: 4\r\nTransfer-Encoding: chunked\r\n": 400,
    f"{POST}Content-Length: 4\r\nContent-Length: 5\r\n": 400,
    f"{POST}Content-Length: +4\r\n": 400,
    f"{POST}Transfer-Encoding: xchunked\r\n": 400,
    "POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 999999999\r\n": 421,
    "not http at all\r\n": 400,
}


async def silence(*_):
    await asyncio.Event().wait()


def gives_nothing_away(reply, proxy):
    text = f"{reply.headers}{reply.text}".lower()
    return "mitmproxy" not in text and "127.0.0.1" not in text


def logged(lines):
    return [line for line in lines if line["event"] == "request"]


async def test_bad_requests_get_a_status_a_log_line_and_a_closed_connection(alone, origin, lines):
    proxy = await alone()
    for head, status in REFUSED.items():
        wire = await proxy.connect()
        wire.send(f"{head}\r\n".encode() + request("/smuggled"))
        reply = await wire.reply()
        assert (reply.status, reply.interims, await wire.rest()) == (status, [], b""), head[:80]
        assert gives_nothing_away(reply, proxy)
    assert origin.requests == []
    assert [line["status"] for line in logged(lines)] == list(REFUSED.values())


async def test_a_broken_chunk_gets_400(alone, origin):
    proxy = await alone()
    for body in b"zz\r\n", b"1" + b";x" * 100_000:
        reply = await proxy.ask("/", "POST", transfer_encoding="chunked", body=body)
        assert reply.status == 400
    assert origin.requests == []


@pytest.mark.parametrize("opening", [f"{GET}X-Slow: ", f"{POST}Content-Length: 9999\r\n\r\n"])
async def test_dripping_a_request_does_not_extend_its_time(alone, opening, lines):
    timeouts = {"request_head": "300ms", "request_body": "300ms"}
    wire = await (await alone(proxy={"timeouts": timeouts})).connect()
    wire.send(opening.encode())
    reply = asyncio.create_task(wire.reply())
    while not (await asyncio.wait([reply], timeout=0.05))[0]:
        wire.send(b"a")
    assert reply.result().status == 408
    assert [line["status"] for line in logged(lines)] == [408]


async def test_a_later_head_is_timed_like_the_first(alone):
    wire = await (await alone(proxy={"timeouts": {"request_head": "300ms"}})).connect()
    for _ in range(2):
        await wire.ask("/")
    wire.send(b"GET / HT")
    assert (await asyncio.wait_for(wire.reply(), 30)).status == 408  # and not after keep_alive


async def test_a_lowered_limit_applies_to_an_open_connection(alone):
    proxy = await alone()
    wire = await proxy.connect()
    await wire.ask("/")
    proxy.change_settings(proxy={"limits": {"head": 2048, "url": 1024}})
    assert (await wire.ask("/", cookie="a" * 5000)).status == 431


async def test_an_idle_connection_is_closed_without_a_word(alone):
    wire = await (await alone(proxy={"timeouts": {"keep_alive": "100ms"}})).connect()
    await wire.ask("/")
    assert await wire.rest() == b""


async def test_a_client_that_never_reads_is_dropped(alone):
    async def endless(wire, *_):
        wire.send(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            wire.send(b"x" * 500_000)
            await wire.writer.drain()

    proxy = await alone(endless, proxy={"timeouts": {"send": "200ms"}})
    (await proxy.connect()).send(request("/"))
    await eventually(lambda: [w for w in proxy.origin.connections if w.writer.is_closing()])


@pytest.mark.parametrize("limit", ["connections", "connections_per_client"])
async def test_one_connection_too_many_gets_503_until_another_leaves(start, limit):
    proxy = await start(proxy={"limits": {limit: 1}})
    first = await proxy.connect()
    await first.ask("/")
    assert (await proxy.ask("/")).status == 503
    first.close()

    async def is_admitted():
        return (await proxy.ask("/")).status == 404

    await eventually(is_admitted)


async def test_a_dead_origin_fails_each_visitor_rightly_and_is_tried_again(alone, origin):
    proxy = await alone()
    wire = await proxy.connect()
    await origin.stop()

    person, crawler = await wire.ask("/"), await proxy.crawl("/robots.txt")
    upload = await proxy.ask("/", "POST", content_length=1000)

    assert (person.status, upload.status, crawler.status) == (502, 502, 503)
    assert "retry-after" in crawler.headers
    assert gives_nothing_away(person, proxy)
    await origin.start()
    assert (await wire.ask("/")).status == 404


async def test_a_silent_origin_gives_504(alone):
    proxy = await alone(silence, proxy={"timeouts": {"first_byte": "100ms"}})
    assert ((await proxy.ask("/")).status, (await proxy.crawl("/")).status) == (504, 503)


async def test_an_origin_that_never_completes_a_connection_gives_504(alone):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        proxy = await alone(origin=url, proxy={"timeouts": {"connect": "100ms"}})
        assert (await proxy.ask("/")).status == 504


async def test_an_origin_that_does_not_speak_http_gives_502(alone):
    nonsense = [
        b"SSH-2.0-OpenSSH\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX-Endless: " + b"a" * 1_000_000,
    ]

    async def script(wire, line, _):
        wire.send(nonsense[int(line.split()[1][1:])])

    wire = await (await alone(script)).connect()
    assert [(await wire.ask(f"/{n}")).status for n in range(4)] == [502] * 4


@pytest.mark.parametrize("framing", [b"Content-Length: 99\r\n", b""])
async def test_a_body_that_stops_short_never_looks_whole(alone, framing):
    async def script(wire, *_):
        wire.send(b"HTTP/1.1 200 OK\r\n%b\r\nhalf" % framing)

    proxy = await alone(script, proxy={"timeouts": {"stream_idle": "100ms"}})
    with pytest.raises(asyncio.IncompleteReadError):
        await proxy.ask("/")


async def test_a_client_that_leaves_is_logged_as_499(alone, lines):
    proxy = await alone(silence)
    wire = await proxy.connect()
    wire.send(request("/"))
    await eventually(lambda: proxy.origin.connections)
    wire.close()
    assert [line["status"] for line in await eventually(lambda: logged(lines))] == [499]


async def test_a_draining_worker_finishes_its_requests_and_leaves_the_port_to_the_next(
    alone, monkeypatch
):
    monkeypatch.setattr("proxy_addons.mitm.front.DRAIN_GRACE", 30)
    asked, answer = asyncio.Event(), asyncio.Event()

    async def script(wire, line, _):
        if "slow" in line:
            asked.set()
            await answer.wait()
        wire.send(OK)

    with socket.create_server(("127.0.0.1", 0)) as port:
        old = await alone(script, listener=port)
        busy, idle = await old.connect(), await old.connect()
        await idle.ask("/")
        busy.send(request("/slow"))
        await asked.wait()

        draining = asyncio.create_task(old.worker.__aexit__())
        await asyncio.sleep(0)
        queued = await old.connect()
        queued.send(request("/"))
        answer.set()
        for reply in await idle.ask("/"), await busy.reply():
            assert (reply.text, reply.headers["connection"]) == ("ok", "close")
        await draining

        await alone(script, listener=port)
        assert (await queued.reply()).text == "ok"


async def test_a_starting_worker_never_makes_the_others_block_on_their_port(start, tmp_path):
    # The addon stops the start at a point where the worker has the port and does not yet serve.
    broken = tmp_path / "broken.py"
    broken.write_text("def request(:")
    with socket.create_server(("127.0.0.1", 0)) as port:
        await start(listener=port)
        with (
            socket.socket(fileno=os.dup(port.fileno())) as inherited,
            pytest.raises(OperatorError, match="SyntaxError"),
        ):
            await start(listener=inherited, proxy={"addons": [str(broken)]})
        assert not os.get_blocking(port.fileno())


async def test_a_drain_ends_at_its_deadline(start, lines):
    proxy = await start(silence, proxy={"timeouts": {"drain": "50ms"}})
    wire = await proxy.connect()
    wire.send(request("/"))
    await eventually(lambda: proxy.origin.connections)
    await proxy.worker.__aexit__()
    assert await wire.rest() == b""


async def test_a_busy_port_is_one_clear_error(start):
    with pytest.raises(OperatorError, match="already in use"):
        await start(proxy={"listen": str((await start()).worker.address)})
