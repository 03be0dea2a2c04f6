import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from control.maintenance.rerouting import reroute_if_needed
from control.model.route_health import reason_to_hold, with_result
from prerender_core.freshness import Freshness, freshness
from protos.render_pb2 import ProductOffer
from tests.kit.control import SITE
from tests.kit.renderer import failure, gone, page, redirect
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import Storefront

TEXT = "word " * 100
GOOD = page(TEXT, offers=[ProductOffer(price="9")])
PATHS = [f"/p/{n}" for n in range(30)]


async def html(control, path):
    return (await control.admin("GetSnapshot", url=path)).html


async def test_bad_news_about_a_good_page_needs_a_second_render_that_agrees(control):
    news = {
        "/shrunk": (page("Loading"), "rendered"),
        "/404": (gone(by_script=True), "suppressed"),
        "/noindex": (page(TEXT, noindex=True, noindex_by_script=True), "suppressed"),
        "/moved": (redirect(f"{SITE}/login", 302, by_script=True), "redirected"),
    }
    for path, (seen, outcome) in news.items():
        await control.render(path, GOOD)
        assert (await control.render(path, seen)).outcome == "unconfirmed"
        assert await html(control, path) == TEXT
        assert "unconfirmed" in (await control.reaches(path, "retrying")).reason
        assert (await control.render(path, seen)).outcome == outcome


async def test_a_blip_is_forgotten_and_different_news_starts_again(control):
    await control.render("/a", GOOD)
    story = [gone(by_script=True), GOOD, gone(by_script=True), page("Oops")]
    outcomes = [(await control.render("/a", seen)).outcome for seen in story]
    assert outcomes == ["unconfirmed", "rendered", "unconfirmed", "unconfirmed"]


async def break_route(control, origin, seen):
    await list_urls(control, origin, *PATHS)
    await control.render_due(lambda *_: GOOD)
    control.clock.advance("1d")
    return await control.render_due(lambda *_: seen)


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (failure(), "16 failed"),
        (gone(by_script=True), "16 turned non-indexable"),
        (page(TEXT, title="", offers=[ProductOffer()]), "16 lost their title"),
        (page(TEXT), "16 lost their offers"),
    ],
)
async def test_a_route_is_held_once_most_of_it_goes_bad(control, origin, seen, words):
    assert len(await break_route(control, origin, seen)) == 16
    status = await control.status()
    assert (status.states["held"], status.total) == (30, 30)
    assert words in status.holds[0].reason
    assert words in (await control.explain("/p/0")).reason


async def test_a_held_route_gets_a_trial_a_minute_and_keeps_its_pages(control, origin, clock):
    await break_route(control, origin, failure())
    trials = []
    for _ in range(3):
        clock.advance("5d")
        trials += await control.render_due(lambda *_: page("Error"))
    assert len(set(trials)) == len(trials) == 3
    for path in trials:
        reading = await control.read(path)
        assert freshness(reading.page, reading, 0, clock.now()) is Freshness.STALE
        assert await html(control, path) == TEXT
    assert max([(await control.row(path)).strikes for path in PATHS]) == 1
    assert (await control.status()).unserved == 0


async def test_three_good_trials_in_a_row_end_the_hold(control, origin, clock):
    await break_route(control, origin, failure())
    rendered = []
    for seen in (GOOD, GOOD, failure(), GOOD, GOOD, GOOD):
        clock.advance("1m")
        rendered.append(len(await control.render_due(lambda *_, seen=seen: seen)))
    assert rendered == [1, 1, 1, 1, 1, 30]
    assert await control.states() == {"fresh": 30}


async def test_a_hold_survives_a_restart_until_an_operator_releases_it(control, origin):
    await break_route(control, origin, failure())
    await control.restart()
    assert await control.claim() == []
    assert (await control.admin("ReleaseRoute", route="default")).released
    assert len(await control.claim()) == 15


async def test_invented_urls_cannot_hold_a_route(control):
    await control.visit(*PATHS)
    await control.render_due(lambda *_: failure("empty_shell"))
    assert await control.states() == {"retrying": 30}


def test_a_few_urls_cannot_hold_a_route_however_often_they_fail():
    symptoms = {}
    for n in range(100):
        symptoms = with_result(symptoms, n % 19, "failed")
        assert not reason_to_hold(symptoms)
    assert reason_to_hold(with_result(symptoms, 19, "failed"))


async def test_a_hold_survives_the_retry_of_the_transaction_that_made_it(control, origin):
    """Every write here runs twice, and only the last of these results holds the route."""
    await list_urls(control, origin, *PATHS[:20])
    await control.render_due(lambda *_: failure())
    assert [hold.route for hold in (await control.status()).holds] == ["default"]


async def test_a_verdict_ends_when_a_route_that_was_passed_renders_well(control):
    await control.render("/a", gone(by_script=True))
    for mode, state in (("pass", "suppressed"), ("prerender", "due")):
        control.change_settings(routes=[{"name": "a", "prefix": "/a", "mode": mode}])
        await reroute_if_needed(control.plane.store, control.settings.current)
        assert await control.states() == {state: 1}
    await control.render_due()
    reading = await control.read("/a")
    assert reading.page
    assert not reading.verdict


async def test_a_route_is_rolled_back_to_before_a_time(control, clock):
    await control.visit("/early", "/late")
    await control.render_due(lambda *_: page("one"))
    clock.advance("1h")
    await control.render("/early", page("two"))
    clock.advance("1h")
    await control.render("/late", page("two"))
    bad = (await control.read("/late")).page
    since = Timestamp(seconds=int(clock.now()) - 60)
    assert (await control.admin("Rollback", route="default", since=since)).pages == 2
    assert (await html(control, "/early"), await html(control, "/late")) == ("two", "one")
    assert (await control.read("/late")).page.modified_at > bad.modified_at


async def test_a_rollback_never_revives_a_page_known_to_be_wrong(control, clock):
    await control.render("/a", page("old price"))
    await control.mark_changed("/a")
    await control.render("/a", page("new price"))
    await control.admin("Rollback", url="/a")
    reading = await control.read("/a")
    assert freshness(reading.page, reading, 0, clock.now()) is Freshness.CHANGED
    assert await control.render_due() == ["/a"]


async def test_a_page_that_changed_twice_since_cannot_go_back(control, clock):
    for version in ("good", "bad", "worse"):
        await control.render("/a", page(version))
        clock.advance("1h")
    since = Timestamp(seconds=int(clock.now()) - 9000)
    rolled = await control.admin("Rollback", route="default", since=since)
    assert (rolled.pages, rolled.skipped, await html(control, "/a")) == (0, 2, "worse")


async def test_the_retries_of_a_few_broken_urls_do_not_hold_a_route(control, origin, clock):
    await list_urls(control, origin, *(f"/p/{n}" for n in range(120)))
    for _ in range(2):
        await control.render_due(
            lambda job, _: GOOD if job.token % 4 and job.token <= 120 else failure()
        )
        clock.advance("11s")
    assert await control.states() == {"fresh": 90, "retrying": 30}


async def test_new_urls_that_are_dead_are_not_good_trials(control, origin, clock):
    await break_route(control, origin, gone(by_script=True))
    await list_urls(control, origin, *PATHS, "/new/1", "/new/2", "/new/3")
    for _ in range(20):
        clock.advance("1m")
        await control.render_due(lambda *_: gone(by_script=True))
    assert await control.states() == {"held": 33}


async def test_a_release_lets_a_meant_change_through(control, origin):
    paths = [f"/p/{n}" for n in range(70)]
    await list_urls(control, origin, *paths)
    await control.render_due(lambda *_: GOOD)
    control.clock.advance("1d")
    await control.render_due(lambda *_: gone())
    assert (await control.admin("ReleaseRoute", route="default")).released
    await control.render_due(lambda *_: gone())
    assert await control.states() == {"suppressed": 70}


async def test_a_one_off_and_a_redirect_with_a_nonce_can_be_confirmed(control):
    await control.render("/a", GOOD)
    tablet = [await control.render("/a", seen, "tablet") for seen in (GOOD, page("x"), page("x"))]
    assert [result.outcome for result in tablet] == ["rendered", "unconfirmed", "rendered"]
    for nonce, outcome in enumerate(["unconfirmed", "redirected"]):
        login = redirect(f"{SITE}/login?state={nonce}", 302, by_script=True)
        assert (await control.render("/a", login)).outcome == outcome


async def test_the_probe_never_vouches_for_a_restored_page_but_sees_the_next_change(
    start_control, origin, clock
):
    shop = Storefront(origin)
    control = await shop.open(start_control, 1, {"postpone_up_to": "7d"})
    shop.change(0, name="A bad import")
    await control.render("/p/0", shop.visit(f"{SITE}/p/0"))
    assert (await control.admin("Rollback", url="/p/0")).pages == 2
    clock.advance("20h")
    report = await shop.probe()
    assert (report.probed, report.triggered, report.postponed) == (1, 0, 0)
    shop.change(0, name="Mended")
    assert (await shop.probe()).triggered == 1
