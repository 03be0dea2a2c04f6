"""Nothing passes from one render to the next, and nothing leaves but through the gateway."""

import asyncio
import ssl

import pytest
from aiohttp import web

from tests.kit.browser import SITE, app
from tests.kit.origin import ScriptedOrigin

pytestmark = pytest.mark.asyncio(loop_scope="module")

HOUR = {"Cache-Control": "max-age=3600"}
SCRIPT = "<script src=/a.js></script>"
COUNT = """
const next = (value) => Number(value || 0) + 1;
const request = (it) => new Promise((resolve) => (it.onsuccess = () => resolve(it.result)));
const opening = indexedDB.open('db');
opening.onupgradeneeded = () => opening.result.createObjectStore('s');
const db = await request(opening);
const store = () => db.transaction('s', 'readwrite').objectStore('s');
const cache = await caches.open('c');
const n = {
    cookie: next(document.cookie.match(/n=(\\d+)/)?.[1]),
    local: next(localStorage.n),
    session: next(sessionStorage.n),
    indexed: next(await request(store().get('n'))),
    cache: next((await cache.keys()).length),
    name: next(window.name),
    history: history.length - 1,
};
const write = () => {
    document.cookie = `n=${n.cookie}; max-age=999`;
    [localStorage.n, sessionStorage.n, window.name] = [n.local, n.session, n.name];
};
write();
await request(store().put(n.indexed, 'n'));
await cache.put('/' + Date.now(), new Response());
history.pushState(0, '', '#again');
for (const leaving of ['pagehide', 'unload', 'visibilitychange']) addEventListener(leaving, write);
setInterval(write, 1);
window.prerenderReady = true;
"""


async def test_a_counter_is_always_one_in_sequence_and_in_parallel(studio):
    studio.configure({"url": "https://counted.test"})
    studio.origin.serve("/a.js", "", content_type="text/javascript", headers=HOUR)
    studio.origin.serve("/", app(COUNT + "show(JSON.stringify(n))", head=SCRIPT))
    seen = [await studio.render() for _ in range(3)]
    assert studio.origin.hits("/a.js") == 1  # so these did share a tab
    seen += await asyncio.gather(*(studio.render() for _ in range(3)))
    assert {it.text for it in seen} == {
        '{"cookie":1,"local":1,"session":1,"indexed":1,"cache":1,"name":1,"history":1}'
    }


async def test_a_frame_of_another_origin_keeps_nothing_either(studio, other):
    studio.configure({"hosts": [{"url": "https://id.shop.test", "origin": other.url}]})
    other.serve("/", app(COUNT + "parent.postMessage(n.local + n.session + n.indexed, '*')"))
    script = (
        "prerenderReady = false; onmessage = ({data}) => (app.append(data), prerenderReady = true)"
    )
    page = app("", "<iframe src=https://id.shop.test/></iframe>", f"<script>{script}</script>")
    assert [(await studio.show(page)).text for _ in range(3)] == ["3"] * 3
    assert not any("Cookie" in request.headers for request in other.requests)


async def test_a_session_cookie_is_not_sent_by_the_next_render(studio):
    studio.origin.serve("/", "<h1>Mug</h1>", headers={"Set-Cookie": "session=1; HttpOnly"})
    for _ in range(2):
        await studio.render()
    assert [request.headers.get("Cookie") for request in studio.origin.requests] == [None, None]


async def test_each_device_is_its_own(studio):
    script = "show([innerWidth, /Mobile/.test(navigator.userAgent), navigator.maxTouchPoints > 0])"
    studio.origin.serve("/", app(script, head="<meta name=viewport content=width=device-width>"))
    seen = [(await studio.render("/", device)).text for device in ("mobile", "desktop", "tablet")]
    assert seen == ["412,true,true", "1440,false,false", "820,false,true"]


async def test_scripts_are_shared_between_renders_but_documents_and_data_are_not(studio):
    studio.configure({"url": "https://cached.test"})
    studio.origin.serve("/a.js", "", content_type="text/javascript", headers=HOUR)
    page = app("show(await get('/api/price'))", head=SCRIPT)
    studio.origin.serve("/", page, headers=HOUR)
    for price in (1250, 990):
        studio.origin.serve("/api/price", price, headers=HOUR)
        assert (await studio.render()).text == str(price)
    assert [studio.origin.hits(path) for path in ("/", "/api/price", "/a.js")] == [2, 2, 1]


async def test_the_page_sees_its_public_url_and_the_origin_its_escapes(studio):
    studio.origin.serve("*", app("show(location.href + ' ' + isSecureContext)"))
    target = "/%E5%95%86/7%2F8?b=A%26B"
    assert (await studio.render(target)).text == f"{SITE}{target} true"
    [request] = studio.origin.requests
    assert (request.target, request.headers["Host"]) == (target, "shop.test")


async def test_secrets_and_the_marker_go_only_where_they_belong(studio, other):
    async with ScriptedOrigin() as api:
        hosts = [{"url": "https://api.shop.test", "origin": api.url, "headers": {"X-Api": "two"}}]
        site = {"headers": {"X-Site": "one"}, "hosts": hosts}
        studio.configure(site, renderer={"allow_hosts": other.url})
        anyone = {"Access-Control-Allow-Origin": "*"}
        studio.origin.serve("/hop", status=302, headers={"Location": "https://api.shop.test/hop"})
        api.serve("/hop", status=302, headers={"Location": f"{other.url}/price", **anyone})
        other.serve("/price", 1250, headers=anyone)
        assert (await studio.show(app("show(await get('/hop'))"))).text == "1250"

    def marks(host):
        names = ("X-Site", "X-Api", "X-Prerender")
        return {
            (*(it.headers.get(name) for name in names), "Prerender" in it.headers["User-Agent"])
            for it in host.requests
        }

    assert marks(studio.origin) == {("one", None, "1", True)}
    assert marks(api) == {(None, "two", None, True)}
    assert marks(other) == {(None, None, None, False)}


@pytest.mark.parametrize("site", ["http://shop.test", SITE])
async def test_a_private_listener_is_out_of_reach_by_any_way(studio, site):
    connections = []
    server = await asyncio.start_server(lambda _, w: connections.append(w.close()), "127.0.0.1")
    port = server.sockets[0].getsockname()[1]
    studio.configure({"url": site})
    studio.origin.serve("/hop", status=302, headers={"Location": f"http://127.0.0.1:{port}/"})
    script = f"""
        const ended = (it) =>
            new Promise((resolve) => (it.onerror = it.onload = it.onmessage = resolve));
        const tries = [fetch('/hop')];
        for (const host of ['127.0.0.1', 'localhost', '[::ffff:127.0.0.1]', '2130706433']) {{
            for (const s of ['', 's']) {{
                const url = `http${{s}}://${{host}}:{port}/`;
                tries.push(fetch(url), ended(new WebSocket(url.replace('http', 'ws'))));
            }}
        }}
        const url = 'http://127.0.0.1:{port}/';
        const code = `fetch('${{url}}').finally(() => postMessage(0))`;
        tries.push(ended(new Worker(URL.createObjectURL(new Blob([code])))));
        show(`<iframe src=${{url}}></iframe><link rel=preconnect href=${{url}}>`);
        await Promise.allSettled(tries);
        meta('prerender-status-code', 200), show('Tried'), (prerenderReady = true);"""
    async with server:
        seen = await studio.show(app("window.prerenderReady = false;" + script))
        assert seen.kind in ("snapshot", "request_failed")
        assert len(seen.rendering.faults) >= 5
        assert connections == []
        studio.configure({"url": site}, renderer={"allow_hosts": f"127.0.0.1:{port}"})
        await studio.show(app("await fetch('/hop').catch(() => {}); show('Tried')"))
        assert connections


async def test_a_plain_websocket_reaches_the_origin_with_its_secret(studio):
    async def echo(request):
        socket = web.WebSocketResponse(protocols=["prices"])
        await socket.prepare(request)
        await socket.send_str(request.headers["X-Site"])
        await socket.close()
        return socket

    studio.configure({"url": "http://shop.test", "headers": {"X-Site": "one"}})
    studio.origin.handle("/socket", echo)
    script = "new WebSocket('/socket', 'prices').onmessage = (event) => show(event.data)"
    assert (await studio.show(app(script))).text == "one"


async def test_an_https_origins_certificate_is_verified(studio, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    async with ScriptedOrigin(tls) as origin:
        origin.serve("/", "<h1>Mug</h1>")
        studio.configure({"origin": origin.url})
        assert "certificate verify failed" in (await studio.render()).result.failure.detail
        studio.configure({"origin": origin.url, "ca_file": certificate})
        assert (await studio.render()).text == "Mug"


async def test_a_407_from_a_site_does_not_cost_the_tab_its_password(studio):
    studio.configure({"url": "http://shop.test"})
    challenge = {"Proxy-Authenticate": 'Basic realm="gateway"'}
    studio.origin.serve("/locked", status=407, headers=challenge)
    assert (await studio.show(app("await fetch('/locked'); show('Mug')"))).kind == "request_failed"
    assert (await studio.show(app("show('Next')"))).text == "Next"
    assert not any("Proxy-Authorization" in it.headers for it in studio.origin.requests)
