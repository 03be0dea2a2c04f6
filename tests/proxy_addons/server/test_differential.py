"""The same bytes down both paths give the same answers, and the same requests at the origin."""

import asyncio
import random

import pytest

from proxy_addons.policy.router import RequestRouter
from proxy_addons.server.express import LaneConnection
from tests.kit.control import SITE, Control
from tests.kit.proxy import GOOGLEBOT, GOOGLEBOT_PHONE, HOST, PERSON, Proxy, RawOrigin, request
from tests.kit.renderer import page, redirect

SEQUENCES = 100
HTML = b"Content-Type: text/html\r\n"
ANSWERS = {
    "/page": (b"200 OK", HTML + b'ETag: "s"\r\nContent-Length: 5\r\n', b"shell"),
    "/chunks": (
        b"200 OK",
        b"Transfer-Encoding: chunked\r\n",
        b"1\r\na\r\n2\r\nbc\r\n0\r\nT: 1\r\n\r\n",
    ),
    "/big.js": (b"200 OK", b"Content-Length: 200000\r\n", b"0123456789" * 20_000),
    "/dead": (b"404 Not Here", HTML + b"Content-Length: 4\r\n", b"gone"),
    "/empty": (b"204 No Content", b"Set-Cookie: a=1\r\nSet-Cookie: b=2 \r\nX-Empty:\r\n", b""),
    "/same": (b"304 Not Modified", b"Content-Length: 77\r\n", b""),
    "/error": (b"500 ", b"Content-Length: 1\r\nConnection: close\r\n", b"!"),
    "/to-the-close": (b"200 OK", b"Connection: close\r\n", b"until the end"),
    "/hinted": (b"103 Hints\r\nLink: <a>\r\n\r\nHTTP/1.1 200 OK", b"Content-Length: 1\r\n", b"h"),
    "/nonsense": (b"OK", b"Connection: close\r\n", b""),
}
TARGETS = [*ANSWERS, "/stored", "/stored?utm_source=x", "/st%6Fred", "/moved", "/é", "/page?a={|}"]
HEADERS = [
    "Accept-Encoding: gzip",
    "accept-encoding:identity ",
    "If-None-Match: *",
    "Range: bytes=0-1",
    "Cookie: a=1",
    "Cookie: é=\t2",
    "Authorization: x",
    "X-Empty:",
    "X-Forwarded-For: 6.6.6.6",
    "Connection: keep-alive, X-Empty",
    "TE: trailers",
    "Upgrade: h2c",
    "Content-Length: 0",
]
DAMAGE = [
    b" ",
    b"\t",
    b"\r",
    b"\n",
    b"\r\n ",
    b"\r\n",
    b"\0",
    b"\x0b",
    b"\x7f",
    b"\xff",
    b":",
    b"#",
]


def generate_request(rng):
    method = rng.choice(["GET"] * 6 + ["HEAD", "HEAD", "POST"])
    agent = rng.choice([PERSON, GOOGLEBOT, GOOGLEBOT_PHONE])
    headers = [f"Host: {HOST}", f"User-Agent: {agent}", *rng.sample(HEADERS, rng.randrange(4))]
    body = b""
    if method == "POST" and "Content-Length: 0" not in headers:
        framing, body = rng.choice(
            [
                ("Content-Length: 3", b"abc"),
                ("Transfer-Encoding: chunked", b"3\r\nabc\r\n0\r\n\r\n"),
            ]
        )
        headers.append(framing)
    rng.shuffle(headers)
    head = "\r\n".join([f"{method} {rng.choice(TARGETS)} HTTP/1.1", *headers]).encode()
    if method != "POST" and rng.random() < 0.25:
        # Mostly at the seams, where parsers differ.
        seams = [at + side for at, byte in enumerate(head) if byte in b" :\r\n" for side in (0, 1)]
        at = rng.choice(seams) if rng.random() < 0.7 else rng.randrange(len(head))
        head = head[:at] + rng.choice(DAMAGE) + head[at + rng.randrange(2) :]
    return method, head + b"\r\n\r\n" + body + rng.choice([b""] * 9 + [b"\r\n"])


async def converse(proxy, requests, rng):
    wire, replies = await proxy.connect(), []
    requests = [*requests, ("GET", request("/page", connection="close"))]
    in_turn = rng.random() < 0.3
    data = b"" if in_turn else b"".join(raw for _, raw in requests)
    cuts = sorted(rng.sample(range(len(data)), 0 if in_turn else rng.choice([0, 3, 30])))
    for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
        wire.send(data[start:end])
        await asyncio.sleep(0)
    try:
        for method, raw in requests:
            if in_turn:
                wire.send(raw)
            replies.append(reply := await wire.reply(method))
            reply.headers.popall("date", None)
            if "connection" in reply.headers:
                break
        return replies, await wire.rest()
    finally:
        wire.close()


async def run(clock, data, seed, *, lane):
    seen = []

    async def script(wire, line, headers):
        assert headers.pop("cdn-loop")  # it names the origin's port, which differs between runs
        seen.append((line, list(headers.items()), await wire.body(headers)))
        method, target, _ = line.split(" ")
        status, head, body = ANSWERS.get(target.partition("?")[0], ANSWERS["/page"])
        wire.send(b"HTTP/1.1 %b\r\n%b\r\n%b" % (status, head, b"" if method == "HEAD" else body))
        if b"close" in head:
            raise ConnectionError

    async with RawOrigin(script) as origin:
        async with Control(clock, data=data, site=SITE, origin=origin.url) as plane:
            await plane.render("/stored", desktop=page("<p>wide</p>"), mobile=page("<p>narrow</p>"))
            await plane.render("/moved", redirect(f"{SITE}/stored", by_script=True))
        rng, transcript = random.Random(seed), []
        async with Proxy(clock, plane.tree, proxy={"express_lane": lane}) as proxy:
            for _ in range(SEQUENCES):
                seen.clear()
                requests = [generate_request(rng) for _ in range(rng.randint(1, 6))]
                transcript.append((requests, await converse(proxy, requests, rng), list(seen)))
    return transcript


def results_of(monkeypatch, owner, name):
    results, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: results.append(method(*args)) or results[-1])
    return results


@pytest.mark.parametrize("seed", range(3))
async def test_the_lane_and_the_addons_cannot_be_told_apart(
    clock, tmp_path, seed, lines, monkeypatch
):
    taken = results_of(monkeypatch, LaneConnection, "take")
    taken_alone = results_of(monkeypatch, LaneConnection, "take_alone")
    shortcuts = results_of(monkeypatch, RequestRouter, "_hit")

    by_lane = await run(clock, tmp_path / "lane", seed, lane=True)
    by_addons = await run(clock, tmp_path / "addons", seed, lane=False)

    for ours, theirs in zip(by_lane, by_addons, strict=True):
        assert ours == theirs
    assert taken.count(True) > SEQUENCES
    assert taken.count(False) > SEQUENCES / 4
    assert taken_alone.count(True) > SEQUENCES / 10
    assert sum(map(bool, shortcuts)) > SEQUENCES / 20
