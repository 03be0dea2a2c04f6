"""What the admin API says is what happened, and it refuses to act on a state that has moved."""

from functools import partial
from itertools import pairwise

import grpc
import pytest

from control.db import holds
from prerender_core.freshness import Freshness
from tests.kit.control import SITE
from tests.kit.renderer import failure, page
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually

PRODUCTS = [{"name": "products", "prefix": "/p/"}]


def refused(words):
    return pytest.raises(grpc.aio.AioRpcError, match=words)


async def found(control, **filters):
    answer = await control.admin("SearchUrls", locate=True, **filters)
    assert answer.position.total == len(answer.urls)
    return [url.key.removeprefix(SITE) for url in answer.urls]


async def test_a_rollback_says_what_comes_back_and_whether_it_is_served(control, clock):
    await control.render("/a", page("<p>10</p>", title="ten"))
    await control.mark_changed("/a")
    await control.render("/a", page("<p>12</p>", title="twelve"))
    preview = await control.admin("Rollback", url="/a", preview=True)
    assert {(it.facts.title, it.freshness) for it in preview.restored} == {("ten", "changed")}
    assert (preview.pages, preview.unserved) == (2, 2)
    whole = await control.admin("Rollback", route="default", since={}, preview=True)
    assert (whole.pages, whole.unserved) == (2, 2)

    await control.render("/a", page("<p>14</p>", title="fourteen"))
    with refused("changed since the preview"):
        await control.admin("Rollback", url="/a", expected_version=preview.version)
    version = (await control.admin("Rollback", url="/a", preview=True)).version
    done = await control.admin("Rollback", url="/a", expected_version=version)
    assert (done.pages, done.unserved, done.restored[0].facts.title) == (2, 0, "twelve")
    assert (await control.admin("GetSnapshot", url="/a")).html == "<p>12</p>"


async def test_a_removed_sitemaps_old_urls_get_the_whole_grace_period(control, origin, clock):
    await list_urls(control, origin, "/a", "/b")
    await list_urls(control, origin, "/b", at="/other.xml")
    await control.render_due()
    grace = control.settings.current.retention.unvisited_for
    clock.advance(2 * grace)
    assert await found(control, sitemap=f"{SITE}/other.xml") == ["/b"]

    preview = await control.admin("RemoveSitemap", url="/sitemap.xml", preview=True)
    assert (preview.departed, await found(control, listed=False)) == (1, [])
    assert (await control.admin("RemoveSitemap", url="/sitemap.xml")).departed == 1
    assert (await control.explain("/a")).retires_at == preview.retire_at
    clock.advance(grace + 1)
    await control.reaches("/a", "retired")
    assert await found(control, state="retired") == ["/a"]


async def test_overlapping_invalidations_count_their_pages_and_outlive_a_rename(
    start_control, shop, clock
):
    control = await shop.open(start_control, routes=PRODUCTS)
    await control.admin("Invalidate", scope="products", reason="a bad import")
    clock.advance(1)
    second = await control.admin("Invalidate", scope="all")
    assert (second.urls, second.overlap) == (0, 3)
    listed = (await control.admin("ListInvalidations")).invalidations
    assert [(it.urls, it.overlap) for it in listed] == [(3, 3), (3, 3)]
    await control.admin("Invalidate", scope="all", lift=True, expected_at=listed[0].at)
    with refused("already been lifted"):
        await control.admin("Invalidate", scope="all", lift=True, expected_at=listed[0].at)
    with refused("invalidated again"):
        await control.admin("Invalidate", scope="products", lift=True, expected_at=listed[0].at)

    control.change_settings(routes=[{"name": "items", "prefix": "/p/"}])
    assert await shop.worths() == {Freshness.INVALIDATED: 3}

    async def only_the_new_name():
        listed = (await control.admin("ListInvalidations")).invalidations
        return [(it.scope, it.urls, it.reason) for it in listed] == [("items", 3, "a bad import")]

    await eventually(only_the_new_name)
    assert await shop.worths() == {Freshness.INVALIDATED: 3}
    assert len(await found(control, invalidation="items", unserved=True)) == 3


async def test_the_queue_says_why_it_will_not_drain_and_health_says_what_to_do(control, origin):
    async def advice():
        [check] = [it for it in (await control.admin("GetHealth")).checks if it.name == "backlog"]
        assert (check.figure, check.urls.due) == ("stopped", True)
        return check.advice

    await list_urls(control, origin, "/a", "/b")
    assert (await control.admin("GetQueue")).obstacles == ["No renderer is connected."]
    assert "Start a renderer" in await advice()
    await control.admin("Pause", expect_running=True)
    with refused("already paused"):
        await control.admin("Pause", expect_running=True)
    assert await advice() == "Resume rendering."

    await control.plane.store.write(holds.hold, "default", "every page is empty")
    await control.renderer()
    await control.admin("Resume", expect_paused=True)
    queue = await control.admin("GetQueue")
    assert queue.obstacles == ["The route default is held, with 2 URLs due."]
    assert (queue.backlog_seconds, await found(control, due=True)) == (0, ["/a", "/b"])
    assert "release the held route" in await advice()
    with refused("held anew"):
        await control.admin("ReleaseRoute", route="default", expected_since={"seconds": 1})


async def test_a_setting_is_not_overwritten_unseen_and_an_unclear_list_is_questioned(control):
    key = "urls.drop_params"
    for unclear in ("ref, colour", "ref\ncolour"):
        with refused(r"is this 2 items or one\? Write"):
            await control.admin("UpdateSettings", set={key: unclear})
    await control.admin("UpdateSettings", set={key: "[ref, colour]"}, expected_overrides={key: ""})
    with refused(r"changed meanwhile, and is overridden with \[ref, colour\]"):
        await control.admin("UpdateSettings", set={key: "size"}, expected_overrides={key: ""})
    assert control.settings.current.urls.drop_params == ("ref", "colour")


async def test_the_negative_cache_counts_a_period_and_not_its_own_requests(control, clock):
    await control.visit(negative_answers=50)
    clock.advance("2h")
    await control.visit(negative_answers=7, negative_rechecks=2)
    hour = await control.admin("GetNegativeCache", window_seconds=3600)
    assert (hour.answers, hour.saved) == (7, 5)
    assert (await control.admin("GetNegativeCache")).saved == 55


async def test_the_audit_log_names_passes_and_calls_that_did_nothing(control):
    await control.admin("RunProbe", dry_run=True)
    await control.admin("AddSitemap", url="/missing.xml")
    await control.render("/a", failure())
    await control.admin("Rollback", url="/a")
    rollback, render, sitemap, dry = (await control.admin("ListChanges")).changes
    assert rollback.outcome == "there was no snapshot to put back"
    assert (render.outcome.partition(":")[0], "404" in sitemap.outcome) == ("failed", True)
    assert '"pass": ' in dry.request
    assert '"dry_run": true' in dry.request


@pytest.mark.parametrize(("method", "items"), [("SearchUrls", "urls"), ("ListChanges", "changes")])
async def test_a_list_pages_both_ways_with_a_total(control, method, items):
    for n in range(7):
        await control.admin("Revalidate", url=f"/{n}")
    pages = [await control.admin(method, page_size=2, locate=True)]
    while token := pages[-1].next_page_token:
        pages.append(await control.admin(method, page_size=2, locate=True, page_token=token))
    assert [(it.position.before, it.position.total) for it in pages] == [
        (n, 7) for n in (0, 2, 4, 6)
    ]
    for earlier, later in pairwise(pages):
        back = await control.admin(
            method, page_size=2, page_token=later.position.previous_page_token
        )
        assert getattr(back, items) == getattr(earlier, items)


@pytest.mark.parametrize("steps", [1, 100])
async def test_matches_are_paged_alike_whether_near_or_far_apart(
    control, origin, monkeypatch, steps
):
    monkeypatch.setattr("control.db.browsing.STEPS_PER_MATCH", steps)
    wanted = [f"/{n:02}z" for n in (3, 4, 5, 6, 20, 31, 39)]
    await list_urls(control, origin, *reversed(wanted), *(f"/{n:02}" for n in range(40)))
    ask = partial(control.admin, "SearchUrls", query="z", page_size=2, locate=True)
    pages = [await ask()]
    while token := pages[-1].next_page_token:
        pages.append(await ask(page_token=token))
    assert [url.key for it in pages for url in it.urls] == [SITE + path for path in wanted]
    for earlier, later in pairwise(pages):
        assert (await ask(page_token=later.position.previous_page_token)).urls == earlier.urls


async def test_each_coverage_finds_the_urls_that_status_counts(start_control, shop):
    control = await shop.open(start_control)
    await control.visit("/new")
    shop.origin.serve("/api/p/1", {}, status=403)
    await shop.probe()
    assert (await control.status()).coverage == {"full": 2, "by_render": 1, "none": 1}
    expected = {
        "full": ["/p/0", "/p/2"],
        "by_render": ["/p/1"],
        "refused": ["/p/1"],
        "none": ["/new"],
    }
    assert {name: await found(control, coverage=name) for name in expected} == expected
