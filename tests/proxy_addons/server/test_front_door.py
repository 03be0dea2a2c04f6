"""Ordinary trouble around the proxy, which people must not notice."""

import asyncio
import resource
import socket
from contextlib import ExitStack

import pytest

from prerender_cli.doctor.sites import check_site
from tests.kit.control import SITE, Control
from tests.kit.origin import SHELL
from tests.kit.proxy import GOOGLEBOT, Proxy, RawOrigin
from tests.kit.renderer import page
from tests.kit.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Forwarder:
    """The script of an origin that sends each request on to `proxy`, as a CDN might."""

    def __init__(self, **rewritten):
        self.rewritten = rewritten
        self.hops = 0

    async def __call__(self, wire, first_line, headers):
        self.hops += 1
        assert self.hops < 50, "the request is looping"
        headers.update(self.rewritten)
        onward = await self.proxy.connect()
        lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        onward.send("\r\n".join(lines).encode())
        reply = await onward.reply()
        head = b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n" % (reply.status, len(reply.body))
        wire.send(head + reply.body)


async def test_a_request_that_comes_back_gets_508_at_once_and_doctor_names_it(alone, lines):
    back = Forwarder()
    back.proxy = proxy = await alone(back)

    assert (await proxy.ask("/", cdn_loop="cloudflare; loops=1")).status == 508
    assert back.hops == 1
    assert ("refused", "loop") in [(line.get("decision"), line.get("reason")) for line in lines]

    found = {it.name: it async for it in check_site(proxy.settings.current.served.all[0], "/")}
    assert found["render_loop"].level == "bad"
    assert "back to us" in found["render_loop"].detail


async def test_a_snapshot_is_never_its_own_input_behind_a_cdn_that_leads_back(clock, tmp_path):
    back = Forwarder(**{"User-Agent": GOOGLEBOT})
    async with (
        RawOrigin(back) as cdn,
        Control(clock, data=tmp_path, site=SITE, origin=cdn.url) as plane,
        Proxy(clock, plane.tree) as proxy,
    ):
        back.proxy = proxy
        await plane.render("/kettle", page("<h1>Kettle</h1>"))
        # This is how the renderer's request for the page arrives, once the CDN has rewritten it.
        assert (await proxy.crawl("/kettle", x_prerender="1")).status == 508
        assert (await proxy.crawl("/teapot")).status == 508
        assert back.hops == 2


async def test_two_installations_in_a_chain_are_no_loop(alone, origin):
    origin.serve("*")
    inner = await alone()
    outer = await alone(origin=f"http://{inner.worker.address}")
    assert (await outer.ask("/", cdn_loop="cloudflare")).text == SHELL
    marks = ",".join(origin.requests[0].headers.getall("CDN-Loop")).split(",")
    assert len({mark.strip() for mark in marks}) == 3


@pytest.mark.parametrize(
    "head",
    [
        b"GET /.prerender/ready HTTP/1.1\r\nHost: 10.0.0.7:8080",
        b"GET /.prerender/ready?from=balancer HTTP/1.1\r\nAccept: */*",
        b"OPTIONS /.prerender/ready HTTP/1.0",
    ],
)
async def test_a_balancers_health_check_needs_no_host_and_no_origin(alone, origin, head):
    wire = await (await alone()).connect()
    wire.send(head + b"\r\n\r\n")
    assert (await wire.reply()).status == 200
    assert origin.requests == []


async def test_a_draining_worker_is_not_ready(start, monkeypatch):
    monkeypatch.setattr("proxy_addons.mitm.front.DRAIN_GRACE", 30)
    proxy = await start()
    wire = await proxy.connect()
    assert (await wire.ask("/.prerender/ready", "HEAD")).status == 200
    draining = asyncio.create_task(proxy.worker.__aexit__())
    await asyncio.sleep(0)
    assert (await wire.ask("/.prerender/ready")).status == 503
    wire.close()
    await draining


@pytest.fixture
def dropping_address():
    """A loopback listener whose backlog is full, so that it drops every further SYN."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        for _ in range(4):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(listener.getsockname())
        yield listener.getsockname()


async def test_an_origin_is_reached_although_its_first_address_drops_packets(
    alone, origin, dropping_address, monkeypatch
):
    origin.serve("*")
    loop = asyncio.get_running_loop()
    resolve = loop.getaddrinfo

    async def two_addresses(host, *arguments, **options):
        if host != "origin.test":
            return await resolve(host, *arguments, **options)
        addresses = dropping_address, ("127.0.0.1", origin.port)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", it) for it in addresses]

    monkeypatch.setattr(loop, "getaddrinfo", two_addresses)
    proxy = await alone(origin="http://origin.test")
    assert (await proxy.ask("/")).text == SHELL


async def test_a_post_is_not_sent_down_a_connection_that_may_be_closing(alone):
    answered = set()

    async def closes_as_the_next_request_arrives(wire, first_line, headers):
        await wire.body(headers)
        if wire in answered:
            wire.close()
        else:
            answered.add(wire)
            wire.send(OK)

    proxy = await alone(closes_as_the_next_request_arrives)
    assert [(await proxy.ask("/", "POST", body=b"x")).status for _ in range(3)] == [200] * 3


async def test_posts_share_connections_once_the_origin_has_kept_one_open(start, monkeypatch):
    monkeypatch.setattr("proxy_addons.server.origins._PROVEN_AFTER", 0.1)
    monkeypatch.setattr("proxy_addons.server.origins._SURELY_OPEN_FOR", 30)

    async def keeps_alive(wire, first_line, headers):
        await wire.body(headers)
        wire.send(OK)

    proxy = await start(keeps_alive)

    async def reuses():
        before = len(proxy.origin.connections)
        await proxy.ask("/", "POST", body=b"x")
        return len(proxy.origin.connections) == before

    await eventually(reuses)


async def test_the_limit_on_open_files_is_raised_and_a_low_one_is_named(start, lines):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
    try:
        await start(proxy={"limits": {"connections": hard + 1}})
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == hard
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    [warning] = [line for line in lines if line["event"] == "open_files_limit_low"]
    assert (warning["limit"], warning["connections"]) == (hard, hard + 1)
