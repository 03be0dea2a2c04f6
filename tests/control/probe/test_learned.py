"""With no rule, the probe repeats what the page itself asked for."""

import itertools
import json

import pytest
from aiohttp import web

from control.probe.experiments import record_findings
from prerender_core.freshness import Freshness
from prerender_core.inputs.answers import field_number
from protos.inputs_pb2 import Findings
from tests.kit.control import SITE
from tests.kit.renderer import failure, page
from tests.kit.storefront import PROBE, exchange, observed, sqlite_only

pytestmark = sqlite_only


def counting(name="request_id"):
    numbers = itertools.count(1)
    return lambda: {name: next(numbers)}


def rendered(path, *exchanges, document="<div id=app></div>", html="<h1>A chair</h1>"):
    return page(html, observations=observed([exchange(path, document), *exchanges], html))


async def test_a_restless_field_is_unknown_until_experiments_show_that_it_is_hidden(
    start_control, shop
):
    shop.noise, shop.runs_experiments = counting(), False
    control = await shop.open(start_control, 20)
    assert (await control.status()).templates_untried == 1
    report = await shop.probe(dry_run=True)
    assert (report.unchanged, report.triggered, report.causes) == (0, 0, {"restless": 20})
    await shop.hide("request_id")
    assert (await control.status()).templates_untried == 0
    report = await shop.probe()
    assert (report.unchanged, report.unknown, shop.hits["/api/p/7"]) == (20, 0, 1)
    shop.change(7, name="Renamed")
    assert [(e.key, e.reason) for e in (await shop.probe()).examples] == [
        (f"{SITE}/p/7", "name moved")
    ]
    api = (await control.explain("/p/0")).watching.requests[1]
    assert (api.watched, api.unwatched) == (["name", "price"], ["request_id"])


async def test_requests_are_conditional(start_control, shop, origin):
    shop.etags, shop.noise = True, counting()
    await shop.open(start_control)
    assert (await shop.probe()).unchanged == 3
    assert all("If-None-Match" in r.headers for r in origin.requests if "/api/" in r.target)


async def test_a_change_between_two_fetches_does_not_make_the_price_noise(
    start_control, shop, origin
):
    shop.noise = counting()
    await shop.open(start_control, 1)

    async def answer_and_then_change(request):
        origin.handle("/api/p/0", shop.answer)
        answer = await shop.answer(request)
        shop.change(0)
        return answer

    shop.change(0)
    origin.handle("/api/p/0", answer_and_then_change)
    assert (await shop.probe()).triggered == 1


async def test_an_auctions_restless_price_is_never_excused(start_control, shop, origin):
    await shop.open(start_control, 8, {"batch": 1})
    bids = itertools.count(5000)

    async def auction(request):
        return web.json_response(shop.api[request.path] | {"price": f"{next(bids)}.00"})

    for n in range(4):
        origin.handle(f"/api/p/{n}", auction)
    shop.change(4, 5)
    assert (await shop.probe()).triggered == 6
    assert [await shop.worth(n) for n in (3, 4, 6)] == [Freshness.CHANGED] * 2 + [Freshness.FRESH]


async def test_a_view_counter_is_watched_unless_it_is_known_to_be_hidden(start_control, shop):
    shop.noise = lambda: {"views": 1}
    await shop.open(start_control, 1)
    shop.noise = lambda: {"views": 2}
    assert (await shop.probe(dry_run=True)).triggered == 1
    await shop.hide("views")
    assert (await shop.probe()).unchanged == 1


async def test_a_move_that_did_not_change_the_page_excuses_nothing(start_control, shop):
    shop.noise = lambda: {"stock": 41}
    await shop.open(start_control, 1)
    for stock in (40, 3):
        shop.noise = lambda stock=stock: {"stock": stock}
        assert (await shop.probe()).triggered == 1
        await shop.render_due()


async def test_an_untried_field_that_moves_while_its_page_does_not_is_tried(start_control, shop):
    shop.noise = lambda: {"rank": 1}
    control = await shop.open(start_control, 2)
    rank = field_number("shop.example/api/p/*", "rank")
    untried = Findings(
        template=(await control.explain("/p/0")).template, shown=[rank], untested=[rank]
    )
    await control.plane.store.write(record_findings, untried)
    shop.noise = lambda: {"rank": 2}
    await control.admin("Revalidate", url="/p/0")
    [recorded] = await control.deliver_all({it: shop.visit(it.key) for it in await control.claim()})
    assert (recorded.experiment.suspects, recorded.experiment.shown) == ([rank], [])
    await shop.hide("rank")
    assert (await shop.probe()).unchanged == 2


async def test_a_shared_exchange_rate_takes_its_pages_out_of_service(start_control, shop):
    shop.api["/api/money"], shop.also_asks = {"rates": {"EUR": 0.9}}, ["/api/money"]
    await shop.open(start_control, 5)
    shop.api["/api/money"] = {"rates": {"EUR": 1.1}}
    await shop.probe()
    assert await shop.worths() == {Freshness.CHANGED: 5}


async def test_a_render_that_contradicts_the_experiments_withdraws_them(start_control, shop):
    shop.template = "{price}"
    control = await shop.open(start_control, 2)
    await shop.hide("name")
    shop.change(0, 1, name="Shown after all")
    assert (await shop.probe()).unchanged == 2
    shop.template, shop.runs_experiments = "{price} {name}", False
    await control.admin("Revalidate", url="/p/0")
    await shop.render_due()
    assert (await control.status()).templates_untried == 1
    assert [e.key for e in (await shop.probe()).examples] == [f"{SITE}/p/1"]


async def test_experiments_do_not_speak_for_a_page_with_a_trait_that_they_never_met(
    start_control, shop
):
    shop.noise = lambda: {"rank": 1}
    control = await shop.open(start_control, 2)
    await shop.hide("rank")
    shop.change(1, on_sale=True)
    shop.runs_experiments = False
    await control.admin("Revalidate", url="/p/1")
    await shop.render_due()
    shop.noise = lambda: {"rank": 2}
    assert [e.key for e in (await shop.probe()).examples] == [f"{SITE}/p/1"]


async def test_a_price_that_moves_back_before_the_render_is_still_watched(start_control, shop):
    shop.states_offers = False
    await shop.open(start_control, 1)
    shop.change(0, price="5.00")
    await shop.probe()
    shop.change(0, price="1000.50")
    await shop.render_due()
    assert (await shop.probe()).triggered == 0
    shop.change(0, price="5.00")
    assert (await shop.probe()).triggered == 1


async def test_an_origin_that_answers_the_probe_differently_leaves_the_page_to_renders(
    start_control, shop, origin
):
    await shop.open(start_control, 1)

    async def for_strangers(request):
        return web.json_response(shop.api[request.path] | {"greeting": "Hello, stranger"})

    origin.handle("/api/p/0", for_strangers)
    triggered = []
    for _ in range(4):
        triggered.append((await shop.probe()).triggered)
        await shop.render_due()
    assert triggered == [1, 1, 0, 0]
    assert (await shop.control.explain("/p/0")).watching.gap.cause == "disputed"


async def test_a_coarse_clock_keeps_the_page_served_until_it_is_known_to_be_hidden(
    start_control, shop, clock
):
    shop.noise = lambda: {"generated_at": clock.now()}
    await shop.open(start_control, 1)
    clock.advance("10m")
    assert (await shop.probe()).soft == 1
    assert await shop.worth(0) is Freshness.STALE
    await shop.render_due()
    await shop.hide("generated_at")
    clock.advance("10m")
    assert (await shop.probe()).triggered == 0


async def test_a_shared_catalogue_takes_out_a_page_whose_old_price_is_now_anothers(
    start_control, shop
):
    items = [{"id": n, "price": f"{1000 + n}.50"} for n in range(6)]
    shop.api["/api/all"], shop.also_asks = {"items": items}, ["/api/all"]
    await shop.open(start_control, 6)
    items[0]["price"], items[1]["price"] = "1001.50", "1999.00"
    items.reverse()
    await shop.probe()
    worths = [await shop.worth(n) for n in range(6)]
    assert worths == [Freshness.CHANGED] * 2 + [Freshness.STALE] * 4


async def test_a_shared_request_is_fetched_once_and_its_change_is_soft(start_control, shop):
    shop.api["/api/menu"], shop.also_asks = {"label": "Spring"}, ["/api/menu"]
    control = await shop.open(start_control, 30, {"batch": 4})
    assert (await shop.probe()).unchanged == 30
    assert shop.hits["/api/menu"] == 1
    assert [r.shared for r in (await control.explain("/p/0")).watching.requests[1:]] == [
        False,
        True,
    ]
    shop.api["/api/menu"] = {"label": "Summer"}
    shop.change(3)
    report = await shop.probe()
    assert (report.triggered, report.soft) == (30, 29)
    assert shop.hits["/api/menu"] <= 4
    assert await shop.worths() == {Freshness.STALE: 29, Freshness.CHANGED: 1}


async def test_a_product_that_its_colours_share_leaves_service_when_it_sells_out(
    start_control, shop
):
    shop.api["/api/mug"] = {"label": " 7.25", "price": "7.25", "available": True}
    shop.api["/api/chat"], shop.also_asks = {"available": True}, ["/api/mug", "/api/chat"]
    await shop.open(start_control, 5)
    shop.api["/api/chat"]["available"] = False
    await shop.probe()
    assert await shop.worths() == {Freshness.STALE: 5}
    shop.api["/api/mug"]["available"] = False
    await shop.probe()
    assert await shop.worths() == {Freshness.CHANGED: 5}


@pytest.mark.parametrize(
    ("markup", "before", "after", "is_excused"),
    [
        ("<p class=stock>%s</p>", "In stock", "Sold out", False),
        (
            '<script type=application/ld+json>{"availability": "%s"}</script>',
            "PreOrder",
            "Gone",
            False,
        ),
        ("<p class=%s>In stock</p>", "stock_old", "stock_new", True),
    ],
)
async def test_new_scripts_excuse_a_renamed_class_but_not_selling_out(
    start_control, origin, markup, before, after, is_excused
):
    control = await start_control(probe=PROBE)
    rest = "<title>Shop</title><h1>A chair</h1><h2>Oak</h2><h3>Seats one</h3><h4>Since 1950</h4>"
    html = rest + markup % before
    await control.render("/a", rendered("/a", document=f"<script src=/a.js></script>{html}"))
    origin.serve("/a", f"<script src=/b.js></script>{rest}{markup % after}")
    report = await control.admin("RunProbe")
    assert (report.triggered, report.soft, report.unknown) == (not is_excused, 0, is_excused)


async def test_variants_of_one_product_do_not_make_its_request_shared(start_control, shop):
    shop.states_offers = False
    control = await shop.open(start_control, 1)
    await control.visit(*(f"/p/0?size={size}" for size in range(10)))
    await shop.render_due()
    shop.change(0)
    report = await shop.probe()
    assert (report.triggered, report.soft) == (11, 0)


async def test_a_withdrawn_product_and_its_return_are_both_changes(start_control, shop, clock):
    control = await shop.open(start_control, 1)
    product = shop.api.pop("/api/p/0")
    assert (await shop.probe()).triggered == 1
    for _ in range(2):  # a script's 404 takes two renders
        await shop.render_due()
        clock.advance("1m")
    assert (await control.explain("/p/0")).state == "suppressed"
    assert (await shop.probe()).unchanged == 1
    shop.api["/api/p/0"] = product
    control.change_settings(probe={"ignore": ["views"]})  # a new baseline must not hide it
    assert (await shop.probe()).triggered == 1
    await shop.render_due()
    assert await shop.worth(0) is Freshness.FRESH


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"message": "down"}, 500),
        ({"error": "no"}, 403),
        ("<h1>Checking your browser</h1>", 200),
        ({"data": None, "errors": [{"message": "timeout"}]}, 200),
        ("", 302),
    ],
)
async def test_a_failed_check_is_unknown_and_takes_no_page_out_of_service(
    start_control, shop, origin, body, status
):
    await shop.open(start_control, 1)
    origin.serve("/api/p/0", body, status=status)
    report = await shop.probe()
    assert (report.errors, report.triggered, report.unchanged) == (1, 0, 0)
    assert (report.unknown, report.failed) == (1, True)
    assert await shop.worth(0) is Freshness.FRESH
    origin.handle("/api/p/0", shop.answer)
    assert (await shop.probe()).unchanged == 1


async def test_a_graphql_query_is_repeated_as_the_page_made_it(start_control, origin):
    control = await start_control(probe=PROBE)
    query = b'{"query": "{ product { price } }"}'
    headers = {"X-Store": "de", "Cookie": "currency=EUR"}
    origin.serve("/a", "<div id=app></div>")
    made = exchange("/graphql", {"data": {"price": 1}}, body=query, sent=headers)
    await control.render("/a", rendered("/a", made))
    origin.serve("/graphql", {"data": {"price": 2}})
    assert (await control.admin("RunProbe")).triggered == 1
    sent = origin.requests[-1]
    assert (sent.method, sent.body, sent.headers["X-Store"]) == ("POST", query, "de")
    assert (sent.headers["Cookie"], sent.headers["X-Prerender"]) == ("currency=EUR", "1")


async def test_a_page_with_no_requests_is_watched_through_its_document(start_control, origin):
    control = await start_control(probe=PROBE)
    tokens, state = itertools.count(), {"price": 10}

    def document():
        token = f'<script nonce="{next(tokens)}" src="/a.js"></script>'
        return f"{token}<h1>A good chair</h1><script>window.DATA = {json.dumps(state)};</script>"

    async def answer(_):
        return web.Response(text=document(), content_type="text/html")

    origin.handle("/a", answer)
    await control.render("/a", rendered("/a", document=document(), html="<h1>A good chair</h1> 10"))
    assert (await control.admin("RunProbe")).unchanged == 1
    state["price"] = 12
    assert (await control.admin("RunProbe")).examples[0].reason == "script.price moved"


async def test_a_page_with_nothing_to_watch_is_never_unchanged(start_control, origin):
    control = await start_control(probe=PROBE)
    await control.render("/unobserved", page())
    report = await control.admin("RunProbe")
    assert (report.unwatched, report.unchanged, report.unknown) == (1, 0, 1)
    explained = await control.explain("/unobserved")
    assert (explained.coverage, explained.HasField("checked_at")) == ("none", False)


async def test_a_render_that_fails_on_one_device_leaves_the_change_detectable(start_control, shop):
    shop.states_offers = False
    control = await shop.open(start_control, 1)
    shop.change(0)
    await control.render("/p/0", desktop=shop.visit(f"{SITE}/p/0"), mobile=failure())
    assert (await shop.probe()).triggered == 1
    assert await shop.worth(0, "mobile") is Freshness.CHANGED


async def test_editing_what_is_ignored_triggers_nothing_and_loses_nothing(start_control, shop):
    shop.noise = lambda: {"reviews": {"count": 1}}
    control = await shop.open(start_control, 2)
    control.change_settings(probe={"ignore": ["reviews"]})
    shop.noise = lambda: {"reviews": {"count": 2, "latest": "Good"}}
    shop.change(1, name="Renamed")
    assert [e.key for e in (await shop.probe()).examples] == [f"{SITE}/p/1"]
    assert (await shop.probe()).unchanged == 2


async def test_a_link_that_works_only_for_its_own_render_is_left_to_renders(start_control, origin):
    control = await start_control(probe=PROBE)
    origin.serve("/a", "<div id=app></div>")
    reports = []
    for token in range(3):
        await control.render("/a", rendered("/a", exchange(f"/api/a?once={token}", {"name": "A"})))
        reports.append(await control.admin("RunProbe"))
    assert [(r.triggered, r.unknown) for r in reports] == [(1, 0), (1, 0), (0, 1)]
