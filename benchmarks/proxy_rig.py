"""The servers, pages and load of the proxy's benchmark. All of it is on loopback."""

import os
import random
import re
import socket
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from control.model.target import Lane
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import connect
from prerender_core.store.migrations import upgrade_store
from tests.kit.proxy import GOOGLEBOT, HOST, PERSON
from tests.kit.services import find_program, free_port

HEAVY, LIGHT = 287_000, 35_000
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PRERENDER = Path(sys.executable).with_name("prerender")
CRAWLER = (f"User-Agent: {GOOGLEBOT}", "Accept: text/html,*/*;q=0.8", "Accept-Encoding: gzip, br")
VISITOR = (f"User-Agent: {PERSON}", "Accept: text/html,*/*;q=0.8", "Cookie: session=0123456789")
# In a header, wrk replaces UNIQUE with a number that never repeats, and ADDRESS with an address.
BROWSER = (
    f"User-Agent: {PERSON}",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Encoding: gzip, br",
    "Accept-Language: en-GB,en;q=0.5",
    f"Referer: https://{HOST}/search?q=UNIQUE",
    "Cookie: session=UNIQUE; consent=analytics; _ga=GA1.1.UNIQUE.1735689600",
    "Upgrade-Insecure-Requests: 1",
    "Sec-Fetch-Dest: document",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-Site: same-origin",
)
FROM_CDN = (
    "X-Forwarded-For: ADDRESS",
    "X-Forwarded-Proto: https",
    "CF-Connecting-IP: ADDRESS",
    "CF-IPCountry: GB",
    "CF-Ray: UNIQUE-LHR",
    "CDN-Loop: cloudflare; loops=1",
)

_STORED_HEADERS = "Strict-Transport-Security: max-age=31536000\nX-Frame-Options: SAMEORIGIN"

_NGINX = """
    daemon off; master_process off; pid {name}.pid; error_log {name}.err;
    events {{ worker_connections 4096; }}
    http {{
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        sendfile on; tcp_nopush {nopush}; keepalive_requests 10000000; default_type text/html;
        {http}
    }}
"""
_ORIGIN = """
    access_log off; open_file_cache max=10;
    server {{ listen 127.0.0.1:{port}; root site; gzip_static on; gzip_vary on;
              add_header X-Request-Id $request_id;
              location /p/ {{ try_files /page.html =404; }} }}
"""
_PEER = """
    access_log peer.log combined buffer=4k;
    proxy_cache_path cache levels=1:2 keys_zone=pages:20m inactive=1d;
    upstream site {{ server 127.0.0.1:{origin}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        proxy_http_version 1.1; proxy_buffer_size 64k; proxy_buffers 8 64k;
        proxy_set_header Connection ""; proxy_set_header Host $host;
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        location / {{ proxy_pass http://site; proxy_cache {cache}; proxy_cache_valid 1d; }}
    }}
"""
_REQUESTS = """
    local sent, random = 0, math.random
    math.randomseed({seed})
    function request()
        sent = sent + 1
        local unique = "{seed}" .. sent
        local address = "100." .. random(64, 127) .. "." .. random(254) .. "." .. random(254)
        return "GET /p/" .. ({page}) .. "{head}"
    end
"""


class Server(NamedTuple):
    port: int
    process: psutil.Process
    """The one that does the work."""


class Run(NamedTuple):
    requests: int
    per_second: float
    cpu_per_request: float
    """Of the server, in microseconds."""


@cache
def page_html(size: int) -> bytes:
    """Markup around a vocabulary, which compresses about as real pages do."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(3, 9))) for _ in range(600)]
    items = (
        f'<li class="card"><a href="/p/{n}">{" ".join(rng.choices(words, k=12))}</a></li>'
        for n in range(size // 100)
    )
    return f"<!doctype html><title>Shop</title><ul>{''.join(items)}".encode()[:size]


def write_site(folder: Path, sitemap_urls: int, size: int = LIGHT) -> None:
    site = folder / "site"
    site.mkdir(exist_ok=True)
    (site / "page.html").write_bytes(page_html(size))
    (site / "page.html.gz").write_bytes(zlib.compress(page_html(size), wbits=31))
    parts = range(0, sitemap_urls, 50_000)
    for start in parts:
        urls = (f"https://{HOST}/p/new-{n}\n" for n in range(start, start + 50_000))
        (site / f"{start}.txt").write_text("".join(urls))
    index = "".join(f"<sitemap><loc>https://{HOST}/{n}.txt</loc></sitemap>" for n in parts)
    (site / "sitemap.xml").write_text(f"<sitemapindex>{index}</sitemapindex>")


def fill_store(data: Path, pages: int, size: int = LIGHT) -> None:
    """Each page has a body of its own."""
    if (data / "store.sqlite").exists():
        return
    data.mkdir(parents=True)
    settings = check_settings({"data": data})
    upgrade_store(settings)
    db, now, common = connect(settings), time.time(), zlib.compressobj(wbits=31)
    start = common.compress(page_html(size)[:-8]) + common.flush(zlib.Z_SYNC_FLUSH)
    with db.transaction(writes=True):
        for n in range(pages):
            ending = common.copy()
            body = start + ending.compress(b"%08d" % n) + ending.flush()
            row = {"id": n + 1, "digest": random.Random(n).randbytes(16).hex(), "now": now}
            db.run("INSERT INTO bodies VALUES (:digest, :body)", body=body, **row)
            db.run(
                """INSERT INTO targets (id, key, route, lane, listed, cadence, due_at,
                       first_seen_at, rendered_at, fresh_until, verified_at, checked_at)
                   VALUES (:id, :key, 'default', :lane, TRUE, 86400, :now + 86400,
                       :now, :now, :now + 86400, :now, :now)""",
                key=f"https://{HOST}/p/{n}",
                lane=str(Lane("active", "default", 86400, listed=True)),
                **row,
            )
            db.run(
                """INSERT INTO pages (target_id, device, digest, size, headers, modified_at,
                       rendered_at, fresh_until, generation, verified_at, facts)
                   VALUES (:id, 'desktop', :digest, :size, :headers, :now - :id,
                       :now, :now + 86400, 0, :now, x'')""",
                size=size,
                headers=_STORED_HEADERS,
                **row,
            )
    db.close()


def mark_checked(data: Path) -> None:
    """Make every page one that was checked lately, so that no request waits for a check."""
    with closing(connect(check_settings({"data": data}))) as db:
        db.run("UPDATE targets SET checked_at = :now", now=time.time())


@contextmanager
def running(
    command: Sequence[object], port: int, core: int, log: Path, env: dict[str, str] | None = None
) -> Iterator[Server]:
    pinned = ["taskset", "-c", str(core), *map(str, command)]
    with log.open("wb") as output:
        process = psutil.Popen(pinned, stdout=output, env=os.environ | (env or {}))
    try:
        while not _is_answering(port):
            assert process.poll() is None, f"{command[0]} exited"
            time.sleep(0.05)
        yield Server(port, process)
    finally:
        process.terminate()
        process.wait()
        log.unlink()


@contextmanager
def nginx(folder: Path, origin: Server | None = None, *, cache: bool = False) -> Iterator[Server]:
    """The origin, or else a proxy in front of it."""
    port = free_port()
    http = (_PEER if origin else _ORIGIN).format(
        port=port, origin=origin and origin.port, cache="pages" if cache else "off"
    )
    config = folder / f"{port}.conf"
    # It speeds nginx up on the light page, but stalls its cache on one of several packets.
    is_stalling = cache and (folder / "site/page.html").stat().st_size > LIGHT
    config.write_text(_NGINX.format(name=port, http=http, nopush="off" if is_stalling else "on"))
    command = [find_program("nginx"), "-p", folder, "-c", config]
    with running(command, port, SERVER_CORE if origin else LOAD_CORE, folder / f"{port}.out") as s:
        yield s


@contextmanager
def role(
    name: str, data: Path, origin: Server, control: int, program: Path = PRERENDER, **settings: str
) -> Iterator[Server]:
    """`prerender proxy` or `prerender control`, logging to a file."""
    port = free_port() if name == "proxy" else control
    env = {f"PRERENDER_{key.upper()}": value for key, value in settings.items()} | {
        "PRERENDER_PROXY__LISTEN": f"127.0.0.1:{port}",
        "PRERENDER_CONTROL__LISTEN": f"127.0.0.1:{control}",
        "PRERENDER_PROXY__TRUSTED_PROXIES": "[127.0.0.1]",
        "PRERENDER_CONSOLE__LISTEN": "null",
        "PRERENDER_TOKEN": "benchmark",
    }
    site = ("--site", f"https://{HOST}", "--origin", f"http://127.0.0.1:{origin.port}")
    core = SERVER_CORE if name == "proxy" else LOAD_CORE
    log = data / f"{port}.log"
    with running([program, name, *site, "--data", data], port, core, log, env) as server:
        while b'"ready"' not in log.read_bytes():
            time.sleep(0.05)
        family = [server.process, *server.process.children()]
        yield Server(port, max(family, key=lambda process: process.memory_info().rss))


def wrk(
    server: Server,
    folder: Path,
    headers: Sequence[str],
    urls: int,
    seconds: int,
    start: int | None = None,
) -> Run:
    """Ask for URLs at random, or else in order from `start`."""
    head = "\\r\\n".join((" HTTP/1.1", f"Host: {HOST}", *headers, "", ""))
    head = re.sub("UNIQUE|ADDRESS", lambda name: f'" .. {name[0].lower()} .. "', head)
    page = f"math.random({urls}) - 1" if start is None else f"({start} + sent) % {urls}"
    script = folder / "requests.lua"
    script.write_text(_REQUESTS.format(seed=random.getrandbits(31), page=page, head=head))
    command = ["taskset", "-c", str(LOAD_CORE), "wrk", "-t1", "-c32", f"-d{seconds}", f"-s{script}"]
    before = sum(server.process.cpu_times()[:2])
    report = subprocess.check_output([*command, f"http://127.0.0.1:{server.port}"], text=True)
    used = sum(server.process.cpu_times()[:2]) - before
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    per_second = float(re.findall(r"Requests/sec: +(\S+)", report)[0])
    return Run(requests, per_second, used / requests * 1e6)


def paced(server: Server, urls: int, seconds: float, rate: int = 1000) -> list[float]:
    """Sorted latencies in milliseconds. A request that a slow answer made late counts from when
    it was due, so a stall is charged to every request that it would have met."""
    rng, latencies, behind = random.Random(time.time()), [], 0.0
    tail = "\r\n".join(("HTTP/1.1", f"Host: {HOST}", *CRAWLER, "", "")).encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        for _ in range(int(seconds * rate)):
            sent = time.perf_counter()
            connection.sendall(b"GET /p/%d %b" % (rng.randrange(urls), tail))
            head, _, body = connection.recv(1 << 16).partition(b"\r\n\r\n")
            left = int(re.findall(rb"Content-Length: (\d+)", head)[0]) - len(body)
            while left:
                left -= len(connection.recv(left))
            latency = behind + time.perf_counter() - sent
            assert b"prerender; hit" in head or b"nginx" in head, head
            latencies.append(latency * 1000)
            behind = max(0.0, latency - 1 / rate)
            time.sleep(max(0.0, 1 / rate - latency))
    return sorted(latencies)


def _is_answering(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
