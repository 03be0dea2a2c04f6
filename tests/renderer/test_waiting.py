"""Knowing when a page is done. A timeout that outlasts the test shows that none was needed."""

import asyncio

import pytest
from aiohttp import web

from tests.kit.browser import app, never_answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

ENDLESS = {"timeout": "1h"}


def slowly(seconds, body):
    async def answer(_):
        await asyncio.sleep(seconds)
        return web.json_response(body)

    return answer


async def test_requests_timers_and_late_scripts_are_all_waited_for(studio):
    studio.origin.handle("/api/slow", slowly(1.2, "late"))
    studio.origin.handle("/api/page", slowly(0.06, "item"))
    studio.origin.serve("/chunk.js", "export default 'late'", content_type="text/javascript")
    steps = {
        "request": "show(await get('/api/slow'))",
        "timer": "await sleep(1500); show('late')",
        "timers": "for (let i = 0; i < 3; i++) await sleep(200); show('late')",
        "mixed": "await sleep(300); await get('/api/page'); await sleep(300); show('late')",
        "frames": "for (const _ of '1234') await new Promise(requestAnimationFrame); show('late')",
        "idle": "await new Promise(requestIdleCallback); show('late')",
        "chunk": "await sleep(100); show((await import('/chunk.js')).default)",
        "pages": """for (let i = 0; i < 8; i++) app.append(await get('/api/page?n=' + i));
                    show('late')""",
    }
    seen = await studio.show_all(**{k: app(v, "Some early text") for k, v in steps.items()})
    assert {name: it.text for name, it in seen.items()} == dict.fromkeys(steps, "late")


async def test_what_never_ends_does_not_hold_a_finished_page(studio):
    async def events(request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        while True:
            await stream.write(b"data: tick\n\n")
            await asyncio.sleep(0.1)

    studio.configure(renderer=ENDLESS)
    studio.origin.handle("/hang", never_answer)
    studio.origin.handle("/events", events)
    studio.origin.handle("/poll", slowly(0.3, {}))
    forever = {
        "fetch": "fetch('/hang')",
        "sse": "new EventSource('/events')",
        "polling": "setInterval(() => fetch('/poll?t=' + Date.now()), 200)",
        "frames": "(function f(t) { app.style.opacity = t % 1; requestAnimationFrame(f) })(0)",
        "ticker": "setInterval(() => app.append('.'), 50)",
    }
    content = "; await sleep(100); show('Blue mug')"
    seen = await studio.show_all(**{name: app(code + content) for name, code in forever.items()})
    assert {it.text.rstrip(".") for it in seen.values()} == {"Blue mug"}
    assert "/hang was unanswered" in seen["fetch"].snapshot.warnings[0]


async def test_an_answer_that_the_page_never_reads_counts_as_ended(studio):
    studio.origin.serve("/api/seen", {"ok": True})
    seen = await studio.show(app("await fetch('/api/seen'); show('Blue mug')"))
    assert seen.snapshot.warnings == []


async def test_a_price_from_a_socket_that_stays_open(studio):
    async def prices(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await asyncio.sleep(float(await socket.receive_str()))
        await socket.send_str("12.50")
        await asyncio.Event().wait()

    def page(delay):
        return app(f"""show('<h1>Blue mug</h1>');
            const socket = new WebSocket('wss://shop.test/prices');
            socket.onopen = () => socket.send({delay});
            socket.onmessage = ({{data}}) => {{
                app.innerHTML += `<b class=price>${{data}}</b>`;
                if ('prerenderReady' in window) prerenderReady = true;
            }};""")

    route = {"name": "priced", "prefix": "/selector", "page": {"require": ".price"}}
    studio.configure(routes=[route], renderer=ENDLESS)
    studio.origin.handle("/prices", prices)
    flagged = page(1.8).replace("<head>", "<head><script>prerenderReady = false</script>")
    seen = await studio.show_all(unasked=page(0.2), selector=page(1.8), flag=flagged)
    assert {it.text for it in seen.values()} == {"Blue mug 12.50"}


async def test_a_page_that_never_gets_there_is_refused(studio):
    route = {"name": "priced", "prefix": "/selector", "page": {"require": ".price"}}
    studio.configure(routes=[route], renderer={"timeout": "3s"})
    studio.origin.handle("/hang", never_answer)
    seen = await studio.show_all(
        flag=app("window.prerenderReady = false", "<div class=spinner></div>"),
        selector=app("show('Blue mug')"),
        hung=app("await fetch('/hang')", "<h1>All of our blue mugs</h1><p>Loading…</p>"),
    )
    assert {name: it.kind for name, it in seen.items()} == {
        "flag": "not_ready",
        "selector": "missing_selector",
        "hung": "timeout",
    }


async def test_an_empty_shell_is_refused_but_a_short_page_is_not(studio):
    shells = {
        "blank": "",
        "words": "Loading products…",
        "spinner": "<div class='lds-spinner'></div>",
        "framed": "<nav>Home Mugs Plates</nav><main></main><footer>© The shop</footer>",
        "noscript": "<noscript>You need to enable JavaScript to run this app.</noscript>",
    }
    todo = "<section><header><h1>todos</h1><input></header><main></main></section>"
    pages = {"todo": todo, "short": "Hi", "ramps": "Loading ramps", "photo": "<img src=/a.jpg>"}
    seen = await studio.show_all(**{k: app("", body) for k, body in (shells | pages).items()})
    assert {name: it.kind for name, it in seen.items()} == (
        dict.fromkeys(shells, "empty_shell") | dict.fromkeys(pages, "snapshot")
    )


async def test_lazy_content_is_revealed_and_an_endless_feed_is_bounded(studio):
    page = app(
        """
        const watch = (element, then) => new IntersectionObserver((entries, observer) => {
            if (entries[0].isIntersecting) observer.disconnect(), then();
        }).observe(element);
        watch(photo, () => { photo.src = '/mug.jpg'; photo.outerHTML += '<a href=/more>More</a>' });
        (function more() {
            watch(feed.appendChild(document.createElement('article')), more);
            feed.lastChild.style.height = '2000px';
        })();""",
        "<h1>Mugs</h1><div style='height: 5000px'></div><img id=photo><div id=feed></div>",
    )
    seen = await studio.show(page)
    assert seen.tree.xpath("//img/@src | //a/@href") == ["/mug.jpg", "/more"]
    assert len(seen.tree.xpath("//article")) == 4


async def test_a_page_that_listens_for_scrolling_is_scrolled(studio):
    script = "addEventListener('scroll', () => scrollY > 4000 && (end.textContent = 'Reviews'))"
    seen = await studio.show(app(script, "Mugs<div style='height: 5000px'></div><p id=end>"))
    assert seen.text == "Mugs Reviews"


async def test_an_image_is_never_fetched_but_the_page_sees_it_load(studio):
    script = """const image = new Image();
        image.onload = () => image.complete && image.naturalWidth && app.append(image);
        image.onerror = () => show('No picture');
        image.src = '/mug.jpg';"""
    head = "<style>@font-face { font-family: F; src: url(/f.woff2) } * { font-family: F }</style>"
    seen = await studio.show(app(script, "Mug<video autoplay src=/a.mp4></video>", head))
    assert seen.tree.xpath("//img/@src") == ["/mug.jpg"]
    assert [request.target for request in studio.origin.requests] == ["/"]


async def test_nothing_that_a_page_does_blocks_its_tab(studio):
    script = """
        alert('a'), confirm('b'), prompt('c'), print(), open('/popup'), close(), history.back();
        onbeforeunload = (event) => event.preventDefault();
        Object.assign(document.createElement('a'), {href: '/file', download: 'f'}).click();
        Object.assign(document.createElement('a'), {href: '/tab', target: '_blank'}).click();
        location.href = 'mailto:shop@shop.test';
        debugger;
        show('Blue mug');"""
    assert (await studio.show(app(script))).text == "Blue mug"
    assert (await studio.show(app("show('Next')"))).text == "Next"


async def test_a_page_that_spins_forever_meets_the_hard_deadline(studio):
    studio.configure(routes=[{"name": "spin", "prefix": "/spin", "page": {"timeout": "100ms"}}])
    assert (await studio.show(app("for (;;);"), "/spin")).kind == "timeout"
    assert (await studio.show(app("show('Next')"))).text == "Next"


async def test_work_that_sets_no_timer_and_sends_no_request_is_waited_for(studio):
    slices = """const {port1, port2} = new MessageChannel(), until = performance.now() + 1300;
        port1.onmessage = () => (performance.now() < until ? port2.postMessage(0) : show('late'));
        port2.postMessage(0);"""
    steps = {
        "slices": slices,
        "task": "await scheduler.postTask(() => {}, {delay: 400}); show('late')",
        "exit": "await app.animate({opacity: [1, 0]}, 400).finished; show('late')",
        "decode": "await Object.assign(new Image(), {src: '/a.jpg'}).decode(); show('late')",
    }
    seen = await studio.show_all(**{k: app(v, "Some early text") for k, v in steps.items()})
    assert {name: it.text for name, it in seen.items()} == dict.fromkeys(steps, "late")


async def test_a_pane_that_scrolls_in_place_of_the_page_is_scrolled(studio):
    script = """pane.addEventListener('scroll', () => {
        if (pane.scrollTop > 2000) end.textContent = 'Reviews';
    })"""
    body = """<div id=pane style='height: 90vh; overflow: auto'>
        Mugs<div style='height: 4000px'></div><p id=end></div>"""
    assert (await studio.show(app(script, body))).text == "Mugs Reviews"
