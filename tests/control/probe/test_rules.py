"""Rules say what to watch, and a page's own offers are held against the origin's."""

import json

import pytest

from prerender_core.errors import OperatorError
from prerender_core.freshness import Freshness
from prerender_core.settings.loading import check_settings
from protos.render_pb2 import ProductOffer
from tests.kit.control import SITE
from tests.kit.renderer import page
from tests.kit.storefront import PROBE, RULE, sqlite_only


def document(price, badge="New"):
    offer = {"@type": "Offer", "sku": "1", "price": price, "priceCurrency": "USD"}
    return f'<script type="application/ld+json">{json.dumps(offer)}</script><b>{badge}</b>'


async def test_fields_are_watched_ignored_or_soft(start_control, shop):
    rule = RULE | {"paths": [], "ignore": ["views"], "soft": ["$.reviews[*].stars"]}
    await shop.open(start_control, 4, {"rules": [rule]})
    shop.change(0, views=5)
    shop.change(1, reviews=[{"stars": 4}])
    shop.change(2, name="Renamed", reviews=[{"stars": 4}])
    del shop.api["/api/p/3"]
    report = await shop.probe()
    assert (report.triggered, report.soft) == (3, 1)
    worths = [await shop.worth(n) for n in range(4)]
    assert worths == [Freshness.FRESH, Freshness.STALE, Freshness.CHANGED, Freshness.CHANGED]
    await shop.render_due()
    shop.change(1, reviews=[])
    assert (await shop.probe()).soft == 1


@sqlite_only
async def test_editing_a_rule_re_baselines_and_does_not_trigger(start_control, shop):
    control = await shop.open(start_control, 3, {"rules": [RULE]})
    control.change_settings(probe={"rules": [RULE | {"paths": ["price"]}]})
    report = await shop.probe()
    assert (report.seeded, report.triggered) == (3, 0)
    shop.change(1)
    assert (await shop.probe()).triggered == 1


@sqlite_only
async def test_a_request_is_built_from_the_url(start_control, origin):
    request = {
        "url": "/lookup?slug={slug}&colour={query.colour}",
        "method": "POST",
        "headers": {"X-Key": "secret"},
        "body": {"query": "{product(slug: $s) {price}}", "s": "{slug}", "c": "{query.colour}"},
    }
    rule = {"name": "r", "pattern": "^/p/(?P<slug>[^/]+)", "request": request, "withdrawn": [204]}
    control = await start_control(probe=PROBE | {"rules": [rule]})
    await control.render("/p/a&b?colour=%22red%22+ish", page())
    origin.serve("/lookup", {"price": 1})
    assert (await control.admin("RunProbe")).seeded == 1
    [sent] = origin.requests
    assert (sent.method, sent.target) == ("POST", "/lookup?slug=a%26b&colour=%22red%22%20ish")
    assert json.loads(sent.body) == request["body"] | {"s": "a&b", "c": '"red" ish'}
    assert (sent.headers["X-Key"], sent.headers["Content-Type"]) == ("secret", "application/json")
    origin.serve("/lookup", "", status=404)
    assert (await control.admin("RunProbe")).errors == 1
    origin.serve("/lookup", b"", status=204)
    assert (await control.admin("RunProbe")).triggered == 1


@sqlite_only
async def test_a_documents_offers_and_selectors(start_control, origin):
    control = await start_control(probe=PROBE | {"rules": [{"name": "r", "selectors": ["b"]}]})
    await control.render("/a", page())
    reasons = []
    for html in (document(5), document(5) + "<p>Unwatched", document(6), document(6, "Sale"), "No"):
        origin.serve("/a", html)
        reasons.append([example.reason for example in (await control.admin("RunProbe")).examples])
    missing = "the answer has none of the rule's fields"
    assert reasons == [[], [], ["offers.price moved"], ["b moved"], [missing]]


async def test_offers_that_disagree_trigger_once_and_are_then_reported(start_control, origin):
    control = await start_control(probe=PROBE | {"rules": [{"name": "r"}]})
    origin.serve("/a", document("12.00"))
    await control.render("/a", page(offers=[ProductOffer(sku="1", price="12")]))
    assert (await control.admin("RunProbe")).triggered == 0
    wrong = page("From a stale cache", offers=[ProductOffer(sku="1", price="10")])
    await control.render("/a", wrong)

    assert (await control.admin("RunProbe")).triggered == 1
    assert (await control.explain("/a")).changed

    await control.render("/a", wrong)
    report = await control.admin("RunProbe")
    assert (report.triggered, report.mismatched) == (0, 1)
    mismatch = (await control.explain("/a")).watching.mismatch
    assert mismatch == "the page offers 10, and the origin 12.00 USD"


@sqlite_only
async def test_a_change_before_the_first_baseline_is_caught_by_the_pages_claims(
    start_control, shop
):
    control = await shop.open(start_control, 3)
    shop.change(1)
    control.change_settings(probe={"rules": [RULE | {"price": "price"}]})
    report = await shop.probe()
    assert (report.seeded, report.triggered) == (2, 1)


@sqlite_only
async def test_a_page_rolled_back_to_an_old_price_is_found_though_nothing_moved(
    start_control, shop
):
    shop.etags = True
    control = await shop.open(start_control, 1)
    shop.change(0)
    await control.admin("Revalidate", url="/p/0")
    await shop.render_due()
    await control.admin("Rollback", url="/p/0")
    assert (await shop.probe()).triggered == 1


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"selectors": ["p >"]}, "not a CSS selector"),
        ({"paths": ["price"]}, "need a request"),
        ({"request": {"url": "/a"}, "paths": ["$..price"]}, "not a JSON path"),
        ({"request": {"url": "/api/{sku}"}}, r"nothing fills \{sku\}"),
        ({"request": {"url": "https://elsewhere.example/a"}}, "not to a first-party host"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, complaint):
    tree = {
        "origin": "http://127.0.0.1:1",
        "site": SITE,
        "probe": {"rules": [{"name": "r"} | rule]},
    }
    with pytest.raises(OperatorError, match=complaint):
        check_settings(tree)
