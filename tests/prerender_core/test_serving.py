"""The serving rule, as tables."""

import pytest

from prerender_core import serving
from prerender_core.freshness import Page, Reading, Standing, Verdict
from prerender_core.markup import is_empty_shell
from prerender_core.serving import AnswerSource, MissAnswer, OriginOutcome
from prerender_core.settings.loading import check_settings
from prerender_core.settings.serving import ServeSettings
from protos.edge_pb2 import AwaitRenderResponse

NOW = 100
SERVE = ServeSettings(stale_for="10s")
SITES = check_settings(
    {
        "site": "https://shop.example",
        "origin": "http://127.0.0.1:3000",
        "routes": [{"name": "account", "prefix": "/account/", "mode": "pass"}],
    }
).served


def page(fresh_until):
    return Page(b"", "", 0, "", 0, 0, fresh_until, generation=0, verified_at=5)


def known(**facts):
    return Reading(**{"standing": Standing.ACTIVE} | facts)


@pytest.mark.parametrize(
    ("method", "target", "headers", "mode", "expected"),
    [
        ("GET", "/a", {}, "on", "on"),
        ("HEAD", "/a", {b"content-length": b"0"}, "shadow", "shadow"),
        ("GET", "/a", {}, "off", "off"),
        ("POST", "/a", {}, "on", "method"),
        ("GET", "/a", {b"authorization": b"x"}, "on", "authorization"),
        ("GET", "/a", {b"upgrade": b"websocket", b"sec-websocket-key": b"x"}, "on", "websocket"),
        ("GET", "/a", {b"content-length": b"3"}, "on", "request_body"),
        ("GET", None, {}, "on", "url"),
        ("GET", "/account/a", {}, "on", "route"),
        ("GET", "/a.js", {}, "on", "asset"),
    ],
)
def test_when_the_request_arrives(method, target, headers, mode, expected):
    location = target and SITES.locate_claimed(target)
    serve = ServeSettings(mode=mode)
    assert serving.on_request(method, headers, location, "googlebot", serve) == expected


@pytest.mark.parametrize(
    ("reading", "remembered_dead", "source", "reason"),
    [
        (known(page=page(200)), True, "PAGE", "fresh"),
        (known(page=page(95)), False, "PAGE", "stale"),
        (known(page=page(80), held=True), False, "PAGE", "stale"),
        (known(page=page(80)), False, "ORIGIN", "expired"),
        (known(page=page(200), generation=1), False, "ORIGIN", "changed"),
        (known(page=page(200), invalidated_at=9), False, "ORIGIN", "invalidated"),
        (known(page=page(200), verdict=Verdict(410, "", 0, 5)), False, "VERDICT", "negative"),
        (known(verdict=Verdict(301, "", 0, 5)), False, "VERDICT", "redirect"),
        (known(verdict=Verdict(451, "", 0, 5)), False, "VERDICT", "declared"),
        (known(verdict=Verdict(200, "", 0, 5)), False, "ORIGIN", "suppressed"),
        (known(verdict=Verdict(404, "", 0, 5), generation=1), False, "ORIGIN", "new"),
        (known(standing=Standing.SUPPRESSED), True, "NEGATIVE", "negative"),
        (known(standing=Standing.REDIRECTED), False, "ORIGIN", "redirected"),
        (Reading(), False, "ORIGIN", "new"),
    ],
)
def test_when_the_store_has_answered(reading, remembered_dead, source, reason):
    decision = serving.choose_source(reading, remembered_dead, SERVE, NOW)
    assert (decision.source.name, decision.reason) == (source, reason)


@pytest.mark.parametrize(
    ("status", "content_type", "expected"),
    [
        (200, b"Text/HTML; charset=utf-8", OriginOutcome.SHELL),
        (200, b"application/json", OriginOutcome.OTHER),
        (302, b"text/html", OriginOutcome.OTHER),
        (410, b"text/html", OriginOutcome.DEAD),
        (502, b"text/html", OriginOutcome.FAILURE),
    ],
)
def test_when_the_origin_has_answered(status, content_type, expected):
    assert serving.after_origin(status, content_type) is expected


def test_an_old_page_stands_in_for_a_failing_origin_but_a_wrong_one_does_not():
    def source(reading):
        return serving.after_origin_failure(
            serving.choose_source(reading, False, SERVE, NOW)
        ).source

    assert source(known(page=page(80))) is AnswerSource.PAGE
    assert source(known(page=page(80), generation=1)) is AnswerSource.ORIGIN


@pytest.mark.parametrize(
    ("reading", "on_miss", "wait_reason", "expected"),
    [
        (Reading(), "origin", "busy", MissAnswer.SHELL),
        (Reading(), "retry_later", "busy", MissAnswer.RETRY_LATER),
        (Reading(), "retry_later", "robots_txt", MissAnswer.SHELL),
        (Reading(), "retry_later", "discovery_off", MissAnswer.SHELL),
        (Reading(), "retry_later", "deferred", MissAnswer.SHELL),
        (Reading(), "retry_later", "control_unavailable", MissAnswer.SHELL),
        (known(standing=Standing.SUPPRESSED), "retry_later", "", MissAnswer.ORIGIN),
    ],
)
def test_when_the_wait_has_ended(reading, on_miss, wait_reason, expected):
    serve = ServeSettings(on_miss=on_miss)
    decision = serving.choose_source(reading, False, serve, NOW)
    assert (
        serving.after_wait(decision, "gptbot", AwaitRenderResponse(reason=wait_reason), serve)
        is expected
    )


@pytest.mark.parametrize(
    ("crawler", "wait", "expected"),
    [
        ("gptbot", {"reason": "busy", "unserved_seconds": 0}, MissAnswer.RETRY_IF_EMPTY),
        ("gptbot", {"reason": "timeout", "unserved_seconds": 3599}, MissAnswer.RETRY_IF_EMPTY),
        ("gptbot", {"reason": "busy", "unserved_seconds": 3600}, MissAnswer.SHELL),
        ("gptbot", {"reason": "busy"}, MissAnswer.SHELL),  # from a control plane of 0.1.0
        ("gptbot", {"reason": "paused", "unserved_seconds": 0}, MissAnswer.SHELL),
        ("gptbot", {"reason": "backing_off", "unserved_seconds": 0}, MissAnswer.SHELL),
        ("bingbot", {"reason": "busy", "unserved_seconds": 0}, MissAnswer.SHELL),
        ("service", {"reason": "busy", "unserved_seconds": 0}, MissAnswer.SHELL),
    ],
)
def test_auto_asks_for_a_retry_only_while_a_render_really_is_coming(crawler, wait, expected):
    serve = ServeSettings(on_miss="auto")
    decision = serving.choose_source(Reading(), False, serve, NOW)
    assert serving.after_wait(decision, crawler, AwaitRenderResponse(**wait), serve) is expected


@pytest.mark.parametrize(
    ("body", "is_empty"),
    [
        ("<div id=app></div><script>const price = 20</script>", True),
        ("<noscript>You need to enable JavaScript to run this app.</noscript>Loading…", True),
        ("<header><h1>Shop</h1></header><app-root></app-root><footer>© 2026 Shop</footer>", True),
        ("<h1>Kettle</h1>", False),
        ("<p>Kettle, 20 €</p>", False),
        ("<p>この電気ケトルは一分でお湯が沸き、自動で電源が切れるので安心です</p>", False),
    ],
)
def test_which_shells_are_empty(body, is_empty):
    assert is_empty_shell(f"<title>The best shop of 2026</title><body>{body}".encode()) is is_empty
