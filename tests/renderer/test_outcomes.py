"""Redirects, declared statuses, and the renderer's half of the guard."""

import pytest
from aiohttp import web

from tests.kit.browser import SITE, app, never_answer, reset_connection

pytestmark = pytest.mark.asyncio(loop_scope="module")


def kinds(seen):
    return {name: it.kind for name, it in seen.items()}


async def test_the_origins_own_answer_can_settle_it(studio):
    origin = studio.origin
    origin.serve("/gone", status=410)
    origin.serve("/broken", status=500)
    origin.serve("/file", b"%PDF", content_type="application/pdf")
    origin.serve("/download", headers={"Content-Disposition": "attachment"})
    origin.serve("/looped", "<h1>A snapshot</h1>", headers={"Cache-Status": "prerender; hit"})
    origin.serve("/again", status=302, headers={"Location": "/again"})
    origin.handle("/reset", reset_connection)
    expected = {
        "gone": "gone",
        "broken": "http_status",
        "file": "not_html",
        "download": "not_html",
        "looped": "loop",
        "again": "redirect_loop",
        "reset": "unreachable",
    }
    assert {name: (await studio.render(f"/{name}")).kind for name in expected} == expected


async def test_a_redirect_to_another_key_is_reported_and_not_fetched(studio):
    studio.origin.serve("/old", status=301, headers={"Location": f"{studio.origin.url}/new"})
    assert (await studio.render("/old")).redirect == (301, f"{SITE}/new", False)
    assert studio.origin.hits("/new") == 0


async def test_redirects_and_reloads_to_the_same_key_are_followed(studio):
    headers = {"Location": "/?utm_source=a", "Set-Cookie": "step=one"}
    studio.origin.serve("/", status=302, headers=headers)
    script = """if (sessionStorage.again) show(document.cookie + ' two');
        else sessionStorage.again = 1, location.reload();"""
    studio.origin.serve("/?utm_source=a", app(script))
    assert (await studio.render()).text == "step=one two"


async def test_a_page_that_always_reloads_is_given_up(studio):
    assert (await studio.show(app("location.reload()"))).kind == "redirect_loop"


async def test_scripted_redirects(studio, other):
    studio.configure(renderer={"allow_hosts": other.url})
    other.serve("*", "<h1>Foreign</h1>")
    declare = "meta('prerender-status-code', 301); meta('prerender-header', 'Location: /new');"
    seen = await studio.show_all(
        cleared=app(declare + "history.pushState(0, '', '/new'); document.head.innerHTML = ''"),
        foreign=app(f"location.href = '{other.url}/away'"),
        refresh=app("", head="<meta http-equiv=refresh content='0; url=/new'>"),
        router=app("history.replaceState(0, '', '/new'); show('New page')"),
        iframe=app(f"""show('Mug<iframe name=inner src=/nothing></iframe>');
            await sleep(50); inner.location = '{other.url}/framed';"""),
    )
    assert seen["cleared"].redirect == (301, f"{SITE}/new", True)
    assert seen["foreign"].redirect == (302, f"{other.url}/away", True)
    assert seen["refresh"].redirect == seen["router"].redirect == (302, f"{SITE}/new", True)
    assert seen["iframe"].text == "Mug"
    assert other.hits("/away") == 0


async def test_declared_statuses_are_read_from_the_final_page(studio):
    recovers = "await sleep(50); document.querySelector('meta').content = 200; show('Mug')"
    seen = await studio.show_all(
        prerender=app("meta('prerender-status-code', 404); show('')"),
        rendertron=app("meta('render:status_code', 410); show('Gone')"),
        failing=app("meta('prerender-status-code', 503); show('Later')"),
        recovers=app(recovers, head="<meta name=prerender-status-code content=504>"),
    )
    assert [seen[name].result.gone.status for name in ("prerender", "rendertron")] == [404, 410]
    assert seen["prerender"].result.gone.by_script
    assert (seen["failing"].kind, seen["failing"].result.failure.status) == ("declared_status", 503)
    assert seen["recovers"].text == "Mug"


def calling(url, then=""):
    return app(f"try {{ await get('{url}') }} catch {{}} show('Our mugs'); {then}")


async def test_a_failed_request_spoils_the_render_and_voids_its_verdict(studio):
    origin = studio.origin
    origin.serve("/api/500", {}, status=500)
    origin.serve("/api/429", {}, status=429, headers={"Retry-After": "7"})
    origin.serve("/graphql", {"data": None, "errors": [{"message": "pool exhausted"}]})
    origin.handle("/api/reset", reset_connection)
    origin.handle("/api/hang", never_answer)
    gives_up = """await get('/api/hang', {signal: AbortSignal.timeout(100)}).catch(() => {});
        show('Something went wrong')"""
    seen = await studio.show_all(
        error=calling("/api/500", "meta('prerender-status-code', 404)"),
        limited=calling("/api/429", "meta('robots', 'noindex')"),
        reset=calling("/api/reset", "location.href = '/oops'"),
        query=calling("/graphql"),
        missing=calling("/api/404", "show('Something went wrong')"),
        script=app("", "Welcome to our shop", "<script src=/gone.js></script>"),
        aborted=app(gives_up),
    )
    assert kinds(seen) == dict.fromkeys(seen, "request_failed")
    assert seen["error"].result.failure.detail == f"GET {SITE}/api/500: status 500"
    assert "pool exhausted" in seen["query"].result.failure.detail
    assert (seen["limited"].rendering.retry_after, seen["error"].rendering.retry_after) == (7, None)


async def test_a_complete_page_is_reported_with_the_requests_that_failed(studio):
    studio.origin.serve("/api/500", {}, status=500)
    seen = await studio.show_all(
        data=calling("/learn.json?api_key=hunter2"),
        script=app("show('Mugs')", head="<script src=/extra.js></script>"),
        blip=calling("/api/500"),
        keyed=calling("/api/500?api_key=hunter2"),
        sorry=calling("/api/500", "show('Something went wrong')"),
    )
    assert seen["data"].snapshot.facts.failed_requests == [f"GET {SITE}/learn.json"]
    assert seen["data"].snapshot.warnings == [f"GET {SITE}/learn.json?api_key=REDACTED: status 404"]
    assert seen["script"].snapshot.facts.failed_requests == [f"GET {SITE}/extra.js"]
    assert seen["blip"].result.failure.page.facts.failed_requests == [f"GET {SITE}/api/500"]
    assert seen["keyed"].result.failure.detail == f"GET {SITE}/api/500?api_key=REDACTED: status 500"
    assert (seen["sorry"].kind, seen["sorry"].result.failure.page.size) == ("request_failed", 0)


async def test_a_page_without_its_subject_is_gone_and_a_declared_status_may_report_its_api(studio):
    for status in (403, 500):
        studio.origin.serve(f"/api/{status}", {}, status=status)
    seen = await studio.show_all(
        mug=calling("/api/mug", "show('<h1>Produkt nicht gefunden</h1>')"),
        cup=calling("/api/cup", "await get('/api/500'); show('Not found')"),
        private=calling("/api/403", "meta('prerender-status-code', 403)"),
        down=calling("/api/500", "meta('prerender-status-code', 503)"),
        mistaken=calling("/api/500", "meta('prerender-status-code', 403)"),
    )
    assert (seen["mug"].result.gone.status, seen["mug"].result.gone.by_script) == (404, True)
    assert [seen[name].kind for name in ("cup", "mistaken")] == ["request_failed"] * 2
    assert [seen[name].kind for name in ("private", "down")] == ["declared_status"] * 2


async def test_failures_that_the_page_does_not_depend_on_do_not_count(studio, other):
    async def second_time_lucky(_):
        return web.json_response({}, status=200 if studio.origin.hits("/api/flaky") > 1 else 500)

    studio.configure({"page": {"optional": "/api/reviews"}})
    for path in ("/analytics/collect", "/api/reviews"):
        studio.origin.serve(path, {}, status=500)
    studio.origin.serve("/api/me", {}, status=401)
    studio.origin.serve("/graphql", {"data": {"mug": 1}, "errors": [{"message": "no reviews"}]})
    studio.origin.handle("/api/flaky", second_time_lucky)
    pages = {
        "analytics": calling("/analytics/collect"),
        "optional": calling("/api/reviews"),
        "stranger": calling(f"{other.url}/widget"),
        "anonymous": calling("/api/me"),
        "partial": calling("/graphql"),
        "prefetch": app("fetch('/api/404', {headers: {purpose: 'prefetch'}}); show('Our mugs')"),
        "retried": app("await get('/api/flaky'); await get('/api/flaky'); show('Our mugs')"),
    }
    dead = calling("/api/404", "meta('prerender-status-code', 404)")
    seen = await studio.show_all(**pages, dead=dead)
    assert kinds(seen) == dict.fromkeys(pages, "snapshot") | {"dead": "gone"}


async def test_a_strangers_failure_counts_once_the_page_shows_harm(studio, other):
    seen = await studio.show(calling(f"{other.url}/products", "meta('robots', 'noindex')"))
    assert seen.kind == "request_failed"
    assert "add it to renderer.allow_hosts" in seen.result.failure.detail


async def test_a_products_name_does_not_excuse_its_failed_request(studio):
    statuses = {"dark-rum": 500, "pixel": 500, "token-ring": 403}
    for name, status in statuses.items():
        studio.origin.serve(f"/api/{name}", {}, status=status)
    declares = "meta('prerender-status-code', 404)"
    seen = await studio.show_all(**{name: calling(f"/api/{name}", declares) for name in statuses})
    assert kinds(seen) == dict.fromkeys(statuses, "request_failed")


async def test_a_script_that_is_answered_with_the_shell_has_failed(studio):
    studio.origin.serve("/old-chunk.js")
    seen = await studio.show(app("await import('/old-chunk.js').catch(() => {}); show('Our mugs')"))
    assert seen.result.failure.detail == f"GET {SITE}/old-chunk.js: HTML in place of a script"


async def test_graphqls_not_found_is_an_apis_own_404(studio):
    for code in ("NOT_FOUND", "INTERNAL"):
        errors = [{"message": "no mug", "extensions": {"code": code}}]
        studio.origin.serve(f"/{code}", {"data": {"mug": None}, "errors": errors})
    declares = "meta('prerender-status-code', 404)"
    seen = await studio.show_all(
        dead=calling("/NOT_FOUND", declares), blip=calling("/INTERNAL", declares)
    )
    assert kinds(seen) == {"dead": "gone", "blip": "request_failed"}


async def test_a_refusal_names_the_error_behind_it(studio):
    seen = await studio.show(app("throw new Error('bad deploy')", ""))
    detail = "the page shows no content; its script threw Error: bad deploy"
    assert (seen.kind, seen.result.failure.detail) == ("empty_shell", detail)


async def test_a_page_that_gives_up_on_a_slow_api_is_not_believed(studio, monkeypatch):
    monkeypatch.setattr("renderer.settling.REQUEST_PATIENCE", 0.5)
    studio.origin.handle("/api/hang", never_answer)
    hangs, declares = "fetch('/api/hang');", "meta('prerender-status-code', 404); show('No mug')"
    seen = await studio.show_all(
        missing=app(hangs + declares),
        sorry=app(hangs + "show('Something went wrong')"),
        dead=app(f"{hangs} await fetch('/api/404'); {declares}"),
    )
    assert kinds(seen) == {"missing": "timeout", "sorry": "timeout", "dead": "gone"}
