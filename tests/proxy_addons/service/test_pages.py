"""Pages through each protocol."""

import asyncio
import base64
import json
from urllib.parse import quote

import pytest
from aiohttp import web

from prerender_core.markup import parse_html
from prerender_core.origin_client import USER_AGENT
from prerender_core.settings.service import ServiceSettings
from proxy_addons.service.pages import MOST_AT_ONCE
from proxy_addons.service.replies import ascii_html
from tests.kit.control import SITE, TOKEN
from tests.kit.origin import SHELL
from tests.kit.proxy import GOOGLEBOT_PHONE, PERSON
from tests.kit.renderer import failure, gone, page, redirect
from tests.kit.waiting import eventually

MUG = f"/{SITE}/mug"


def rejection(reply):
    return reply.status, reply.headers.get("x-prerender-reject-reason")


async def test_a_miss_waits_for_its_render_which_the_proxy_then_has_too(service, origin):
    first = await service.ask(MUG, x_prerender_request_id="id-1", cookie="session=1")
    assert (first.status, first.cache_status) == (200, "fwd=miss; detail=rendered")
    assert first.text == f"<p>desktop {SITE}/mug</p>"
    assert first.headers["x-prerender-requestid"] == "id-1"
    proxied = await service.proxy.crawl("/mug")
    assert (proxied.cache_status, proxied.text) == ("hit", first.text)

    [asked] = [seen.headers for seen in origin.requests if seen.target == "/mug"]
    assert (asked["X-Prerender"], asked["User-Agent"]) == ("1", USER_AGENT)
    assert (asked["Host"], "Cookie" in asked) == ("shop.example", False)


async def test_every_senders_escaping_arrives_at_one_key(service):
    for path in ("/p/a%2Fb?brand=H%26M", "/caf%C3%A9?q=a%3Fb+c", "/50%2525?off"):
        url = SITE + path
        rewritten = url.replace("%", "%25").replace("?", "%3F")
        replies = [
            await service.ask(f"/{url}", x_prerender_int_type="Node"),
            await service.ask(f"/{url}"),
            await service.ask(f"/{url.replace('//', '/')}"),
            await service.ask(f"/{rewritten}", x_prerender_int_type="Nginx"),
            await service.ask(f"/{rewritten}"),
            await service.ask(f"/{quote(url, safe='')}"),
            await service.ask(f"/render?url={quote(url, safe='')}"),
            await service.ask(f"/render/?url={quote(url, safe='')}"),
            await service.post("/render", url=url),
            await service.ask(f"/render/{quote(url, safe='')}?wc-inject-shadydom=true&other=1"),
            await service.ask(f"/render/http://shop.example:80{path}&timezoneId=UTC"),
            await service.ask(f"/p/{url}"),
        ]
        assert {reply.text for reply in replies} == {f"<p>desktop {url}</p>"}
    assert len(service.renderer.jobs) == 3


async def test_raw_characters_and_a_body_as_tools_send_it_just_work(service):
    expected = f"<p>desktop {SITE}/%E5%95%86%E5%93%81</p>"
    assert (await service.ask(f"/{SITE}/商品")).text == expected
    body = f'\ufeff{{"url": " {SITE}/商品 "}}\r\n'.encode()
    posted = await service.ask("/render", "POST", body=body, expect="100-continue")
    assert ([reply.status for reply in posted.interims], posted.text) == ([100], expected)


async def test_a_setting_settles_what_an_unnamed_sender_meant(service):
    assert f"{SITE}/a%20b<" in (await service.ask(f"/{SITE}/a%2520b")).text
    service.proxy.change_settings(service={"escaping": "none"})
    assert f"{SITE}/a%2520b<" in (await service.ask(f"/{SITE}/a%2520b")).text


async def test_an_escaped_fragment_is_a_hashbang_and_an_empty_one_is_nothing(service, origin):
    routed = await service.ask(f"{MUG}?a=1&_escaped_fragment_=%2Fx", agent=PERSON)
    assert routed.text == f"<p>desktop {SITE}/mug?a=1#!/x</p>"
    assert origin.hits("/mug?a=1") == 1
    assert (await service.ask(f"{MUG}?_escaped_fragment_=")).text == f"<p>desktop {SITE}/mug</p>"


async def test_each_protocol_names_the_device_in_its_own_way(service):
    phones = [
        await service.ask(MUG, agent=GOOGLEBOT_PHONE),
        await service.ask(MUG, agent="NewBot (iPhone)"),
        await service.post("/render", url=f"{SITE}/mug", userAgent=GOOGLEBOT_PHONE),
        await service.ask(f"/render{MUG}?mobile=false"),
        await service.ask(f"/p{MUG}", x_device_type="Mobile"),
    ]
    assert {reply.text for reply in phones} == {f"<p>mobile {SITE}/mug</p>"}
    desk = await service.ask(f"/p{MUG}", agent=GOOGLEBOT_PHONE, x_device_type="desktop")
    assert desk.text.startswith("<p>desktop")


async def test_encodings_validators_head_and_markdown_are_the_proxys(service):
    packed = await service.ask(MUG, accept_encoding="gzip")
    assert packed.headers["content-encoding"] == "gzip"
    same = await service.ask(MUG, accept_encoding="gzip", if_none_match=packed.headers["etag"])
    assert (same.status, "content-encoding" in same.headers) == (304, False)
    head = await service.ask(MUG, "HEAD")
    assert (head.status, head.headers["content-length"]) == (200, str(len(packed.text)))
    assert (await service.ask(MUG, accept="text/markdown")).text == f"# {SITE}/mug\n"


async def test_rendertron_marks_hits_and_renders_again_when_asked(service):
    first, hit = [await service.ask(f"/render{MUG}") for _ in range(2)]
    assert first.headers["x-renderer"] == "rendertron"
    assert ["x-rendertron-cached" in reply.headers for reply in (first, hit)] == [False, True]
    service.renderer.script = lambda job, device: page("<p>new</p>")
    assert (await service.ask(f"/render{MUG}?refreshCache=true")).text == "<p>new</p>"
    assert (await service.ask("/_ah/health")).text == "OK"


async def test_a_failed_render_ends_in_a_stale_page_or_the_origins_answer(service, origin, clock):
    good = await service.ask(MUG)
    service.renderer.script = lambda job, device: failure()
    shell = await service.ask(f"/{SITE}/cup")
    assert (shell.status, shell.text, shell.cache_status) == (200, SHELL, "fwd=miss; detail=new")
    assert (await service.ask(f"/render{MUG}?refreshCache=true")).text == good.text

    await origin.stop()
    clock.advance("20d")
    old = await service.ask(MUG)
    assert (old.text, old.cache_status) == (good.text, "hit; detail=stale")
    assert (await service.ask(f"/{SITE}/bowl")).status == 503
    await origin.start()


async def test_redirects_and_404s_are_relayed_and_remembered(service, origin):
    origin.serve("/old", "", status=301, headers={"Location": "/new"})
    assert (await service.ask(f"/{SITE}/old")).headers["location"] == f"{SITE}/new"
    origin.serve("/dead", "<h1>No</h1>", status=404)
    replies = [await service.ask(f"/{SITE}/dead") for _ in range(4)]
    assert {(reply.status, reply.text) for reply in replies} == {(404, "<h1>No</h1>")}
    assert replies[-1].cache_status == "hit; detail=negative"

    service.renderer.script = lambda job, device: gone(by_script=True)
    assert (await service.ask(f"/{SITE}/sold")).status == 404
    service.renderer.script = lambda job, device: redirect(f"{SITE}/new", by_script=True)
    assert (await service.ask(f"/{SITE}/moved")).status == 301


async def test_a_404_that_is_cut_short_is_counted_and_not_relayed(service, origin, clock):
    async def cut_short(request):
        response = web.StreamResponse(status=404, headers={"Content-Length": "100"})
        await response.prepare(request)
        request.transport.close()
        return response

    origin.handle("/dead", cut_short)
    assert (await service.ask(f"/{SITE}/dead")).status == 503

    async def counted():
        clock.advance(1)
        return (await service.control.status()).counters["negative_refused_truncated"] == 1

    await eventually(counted)


async def test_the_indexnow_key_file_can_be_diverted_here(start_service, origin):
    service = await start_service(indexnow={"key": "0123abcd", "endpoint": origin.url})
    assert (await service.ask(f"/{SITE}/0123abcd.txt")).text == "0123abcd"


async def test_what_is_not_a_page_comes_from_the_origin_decoded(service, origin):
    async def packed(_):
        response = web.Response(text="body {}")
        response.enable_compression(web.ContentCoding.gzip)
        return response

    origin.handle("/a.css", packed)
    asset = await service.ask(f"/{SITE}/a.css")
    assert (asset.body, asset.cache_status) == (b"body {}", "fwd=bypass")


async def test_only_our_sites_are_rendered_and_no_callers_script_is(service, origin):
    foreign = f"{origin.url}/mug"
    assert rejection(await service.ask(f"/{foreign}")) == (504, "ignored-domain")
    assert rejection(await service.ask(f"/{SITE}@{foreign[7:]}")) == (504, "ignored-domain")
    assert rejection(await service.ask(f"/screenshot/{foreign}")) == (403, "ignored-domain")
    for target in ("/", "/favicon.ico", "/ftp://shop.example/", "/render?url=%ff"):
        reply = await service.ask(target)
        assert (*rejection(reply), reply.body) == (404, "url-invalid", b"")

    for options, advice in (
        ({"javascript": "1"}, "javascript"),
        ({"renderType": "har"}, "renderType"),
        ({"renderType": "png", "width": 99999}, "width"),
        ({"url": ["x"]}, "url"),
    ):
        reply = await service.post("/render", **{"url": f"{SITE}/mug"} | options)
        assert (reply.status, advice in reply.text) == (400, True)
    assert (await service.ask("/render", "POST", body=b"url=x")).status == 400
    assert (await service.ask(MUG, "DELETE")).status == 405
    assert (origin.requests, service.renderer.jobs) == ([], [])


async def test_a_private_link_is_not_rendered_by_any_call_and_is_in_no_log(service, origin, lines):
    secret = "9f8a7b6c5d4e3f2a1b0c"
    for url in f"{SITE}/confirm?token={secret}", f"{SITE}/reset-password/{secret}":
        escaped = quote(url, safe="")
        for target in f"/{url}", f"/p/{url}", f"/render/{escaped}?refreshCache=true":
            reply = await service.ask(target)
            assert (reply.text, reply.cache_status) == (SHELL, "fwd=bypass")
        picture = await service.ask(f"/screenshot/{escaped}")
        assert (picture.status, picture.headers["cache-control"]) == (504, "no-store")
        assert "credential" in picture.text
        recached = await service.post("/recache", TOKEN, url=url)
        assert (recached.status, "credential" in recached.text) == (400, True)

    assert (service.renderer.jobs, (await service.control.status()).total) == ([], 0)
    assert f"{SITE}/reset-password/REDACTED" in [line.get("url") for line in lines]
    assert secret not in str(lines)


async def test_a_request_of_our_own_that_comes_back_gets_508(service):
    await service.ask(MUG)
    assert rejection(await service.ask(MUG, x_prerender="1")) == (508, "loop")
    assert rejection(await service.ask(f"/render{MUG}", agent=USER_AGENT)) == (508, "loop")


async def test_a_crowd_on_one_url_is_no_loop_and_costs_one_render(service, origin):
    released = asyncio.Event()

    async def slow(_):
        await released.wait()
        return web.Response(text=SHELL, content_type="text/html")

    origin.handle("/mug", slow)
    crowd = asyncio.gather(*(service.ask(MUG) for _ in range(3 * MOST_AT_ONCE)))
    await eventually(lambda: origin.hits("/mug") == MOST_AT_ONCE)
    released.set()
    assert {reply.text for reply in await crowd} == {f"<p>desktop {SITE}/mug</p>"}
    assert len(service.renderer.jobs) == 1


async def test_with_a_token_every_way_of_sending_it_works_and_none_is_logged(start_service, lines):
    service = await start_service(service={"token": "sesame"})
    assert rejection(await service.ask(MUG)) == (403, "no-x-prerender-token-provided")
    for wrong in ("sesam", "sésame"):
        refused = await service.ask(MUG, x_prerender_token=wrong)
        assert rejection(refused) == (401, "invalid-x-prerender-token-provided")
    for header in (
        {"x_prerender_token": "sesame"},
        {"x_prerender_token": TOKEN},
        {"authorization": "Bearer sesame"},
        {"authorization": f"Basic {base64.b64encode(b'shop:sesame').decode()}"},
    ):
        assert (await service.ask(MUG, **header)).text.startswith("<p>desktop")
    assert (await service.ask("/_ah/health")).status == 200
    assert (await service.ask("/cache-clear-status/sesame")).status == 200
    assert (await service.ask("/cache-clear-status/sesame2")).status == 401
    assert "sesam" not in str(lines)


@pytest.mark.parametrize(
    ("listen", "is_open"),
    [("3000", True), ("[::1]:3000", True), ("localhost:3000", True), ("0.0.0.0:3000", False)],
)
def test_only_loopback_goes_without_a_token(listen, is_open):
    assert ServiceSettings(listen=listen).is_open is is_open


def test_html_in_ascii_means_the_same():
    data = {"name": "Tasse 😀 €"}
    written = ascii_html(
        f'<p title="é">€ 商品</p><style>a::after{{content:"é1\\é"}}</style>'
        f"<script type=application/ld+json>{json.dumps(data, ensure_ascii=False)}</script>".encode()
    )
    tree = parse_html(written)
    assert written.isascii()
    assert (tree.findtext(".//p"), tree.find(".//p").get("title")) == ("€ 商品", "é")
    assert tree.findtext(".//style") == 'a::after{content:"\\e9 1\\e9 "}'
    assert json.loads(tree.findtext(".//script")) == data
