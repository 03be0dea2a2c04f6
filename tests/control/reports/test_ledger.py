import os

from prerender_core.settings.values import DAY
from protos.edge_pb2 import Visit
from tests.kit.renderer import failure, gone, page
from tests.kit.sitemaps import entry, list_urls
from tests.kit.waiting import eventually

ARCHIVE = {"name": "archive", "prefix": "/news/", "interval": "7d", "max_age": "14d"}


def aged(control, path, days):
    return entry(path, control.clock.now() - days * DAY)


async def retired(control, expected):
    async def matches():
        return dict((await control.status()).retired) == expected

    await eventually(matches)


async def test_the_721(start_control, origin, clock):
    """An archive arrives already too old for the gate. It must not vanish behind a zero backlog."""
    control = await start_control(routes=[ARCHIVE])
    archive = [aged(control, f"/news/{n}", 15 + n) for n in range(721)]
    recent = [aged(control, f"/news/new-{n}", 1) for n in range(5)]

    preview = await list_urls(control, origin, *archive, *recent, dry_run=True)
    assert (preview.added, preview.born_too_old, preview.cost.renders) == (726, 721, 10)
    assert preview.cost.disk_bytes > 0
    assert (await control.status()).total == 0

    await list_urls(control, origin, *archive, *recent)
    await control.render_due()
    status = await control.status()
    assert await control.states() == {"born_too_old": 721, "fresh": 5}
    assert (status.unserved, status.oldest_unserved_at.seconds) == (721, clock.now())
    assert status.retiring_unrendered == 721
    assert status.first_retirement_at.seconds == clock.now() + 30 * DAY

    assert (await control.admin("Backfill")).filed == 721
    for grant in await control.claim(721):
        await control.deliver(grant, page())
    status = await control.status()
    assert (status.states["fresh"], status.unserved, status.retiring_unrendered) == (726, 0, 0)


async def test_a_retired_url_stays_in_the_ledger_and_out_of_the_schedule(
    start_control, origin, clock
):
    control = await start_control(routes=[ARCHIVE])
    entries = [aged(control, f"/news/{name}", 100) for name in ("old", "edited", "asked")]
    await list_urls(control, origin, *entries)
    clock.advance("30d")
    await retired(control, {"born_too_old": 3})
    assert "born_too_old" in (await control.reaches("/news/old", "retired")).reason

    walk = await list_urls(control, origin, *entries)
    assert (walk.added, walk.skipped["retired"]) == (0, 3)
    await list_urls(control, origin, entries[0], aged(control, "/news/edited", 0), entries[2])
    await control.visit("/news/asked")
    assert await control.states() == {"due": 2}
    assert (await control.admin("Backfill", retired=True)).filed == 1
    assert (await control.status()).retired == {}


async def test_a_row_ages_out_while_waiting_but_a_rendered_page_never_does(
    start_control, origin, clock
):
    control = await start_control(routes=[ARCHIVE])
    await list_urls(
        control, origin, aged(control, "/news/rendered", 13), aged(control, "/news/waiting", 13)
    )
    await control.deliver((await control.claim(1))[0], page())
    clock.advance("8d")
    assert await control.states() == {"aged_out": 1, "due": 1}
    assert await control.render_due() == ["/news/rendered"]


async def test_a_crawlers_request_overrides_the_gate(start_control, origin):
    control = await start_control(routes=[ARCHIVE])
    await list_urls(control, origin, aged(control, "/news/old", 99))
    await control.visit("/news/old")
    await list_urls(control, origin, aged(control, "/news/old", 98))
    assert await control.render_due() == ["/news/old"]


async def test_an_unbelievable_lastmod_falls_back_to_first_seen(start_control, origin, clock):
    control = await start_control(routes=[ARCHIVE])
    dates = [None, "0001-01-01", "1970-01-01", "2999-01-01", "soon"]
    await list_urls(control, origin, *(entry(f"/news/{n}", date) for n, date in enumerate(dates)))
    clock.advance("13d")
    assert await control.states() == {"due": 5}
    clock.advance("1d")
    assert await control.states() == {"aged_out": 5}


async def test_a_cap_takes_first_what_is_nearest_its_deadline(start_control, origin):
    control = await start_control(routes=[ARCHIVE], sitemaps={"max_admissions": 2})
    entries = ["/no-gate", *(aged(control, f"/news/{days}", days) for days in (1, 13, 5, 12))]
    assert (await list_urls(control, origin, *entries)).deferred == 3
    assert set(await control.render_due()) == {"/news/13", "/news/12"}
    await control.admin("RefreshSitemaps")
    assert set(await control.render_due()) == {"/news/5", "/news/1"}
    assert await control.states() == {"fresh": 4, "deferred": 1}


async def test_backfill_goes_in_the_order_that_retention_would(start_control, origin, clock):
    hourly = {"name": "live", "prefix": "/live/", "interval": "1h", "max_age": "1d"}
    control = await start_control(routes=[ARCHIVE, hourly])
    paths = ["/news/z", "/live/m", "/news/a", "/live/b"]
    for n, path in enumerate(paths):
        await list_urls(control, origin, aged(control, path, 100), at=f"/{n}.xml")
        clock.advance("1h")
    assert (await control.admin("Backfill", limit=3)).filed == 3
    clock.advance("1h")
    assert await control.render_due() == paths[:3]


async def test_lifting_the_gate_in_the_settings_admits_what_it_held(start_control, origin):
    control = await start_control(routes=[ARCHIVE])
    await list_urls(control, origin, aged(control, "/news/old", 99))
    control.change_settings(routes=[ARCHIVE | {"max_age": None}])
    await control.reaches("/news/old", "due")


async def test_revalidating_re_admits_one_url_past_the_gate(start_control, origin):
    control = await start_control(routes=[ARCHIVE])
    await list_urls(control, origin, aged(control, "/news/1", 99), aged(control, "/news/2", 99))
    await control.admin("Revalidate", url="/news/1")
    assert await control.states() == {"due": 1, "born_too_old": 1}
    assert await control.render_due() == ["/news/1"]


async def test_retention_takes_only_what_is_unlisted_and_unasked_for(control, origin, clock):
    await list_urls(control, origin, aged(control, "/listed", 5000))
    await control.visit("/forgotten", "/asked", "/purged")
    await control.render_due()
    clock.advance("29d")
    await control.visit("/asked", kind=Visit.KIND_SEEN)
    await control.admin("Purge", url="/purged")
    clock.advance("1d")
    await retired(control, {"unvisited": 1})
    assert (await control.read("/forgotten")).page is None
    assert (await control.status()).total == 3


async def test_unserved_counts_pages_that_cannot_be_served(control, clock):
    await control.render("/expires", page())
    await control.render("/dead", gone())
    clock.advance("7d")
    await control.render("/changes", page())
    await control.render("/invalidated", page())
    assert (await control.status()).unserved == 0
    clock.advance("1d")
    await control.mark_changed("/changes")
    assert (await control.status()).unserved == 2
    invalidate = "INSERT INTO invalidations (scope, at, reason) VALUES (:scope, :now, 'test')"
    for scope in ("default", "all"):
        await control.plane.store.write(
            lambda tx, s=scope: tx.db.run(invalidate, scope=s, now=tx.now)
        )
        assert (await control.status()).unserved == 3


async def test_at_the_disk_limit_previous_snapshots_go_and_admissions_wait(control, origin):
    for _ in range(2):
        await control.render("/a", page(os.urandom(5000).hex()))
    assert (await control.explain("/a")).pages[0].has_previous
    control.change_settings(retention={"disk_limit": "1KB"})

    async def is_full():
        return (await control.status()).disk_full

    await eventually(is_full)
    await list_urls(control, origin, "/listed")
    await control.visit("/discovered")
    assert await control.states() == {"fresh": 1, "deferred": 2}
    assert [page.has_previous for page in (await control.explain("/a")).pages] == [False, False]
    control.change_settings(retention={"disk_limit": None})
    await control.reaches("/discovered", "due")


async def test_a_crawler_lifts_the_gate_of_a_url_that_is_backing_off(start_control, origin, clock):
    control = await start_control(routes=[ARCHIVE])
    await list_urls(control, origin, aged(control, "/news/1", 13))
    await control.render_due(lambda *_: failure())
    await control.visit("/news/1")
    clock.advance("2d")
    assert await control.states() == {"retrying": 1}


async def test_a_new_gate_applies_to_what_is_already_waiting(start_control, origin):
    control = await start_control(routes=[ARCHIVE | {"max_age": None}])
    await list_urls(control, origin, aged(control, "/news/old", 99))
    for change, state in (
        ({}, "born_too_old"),
        ({"mode": "pass"}, "suppressed"),
        ({}, "born_too_old"),
    ):
        control.change_settings(routes=[ARCHIVE | change])
        await control.reaches("/news/old", state)


async def test_an_unlisted_url_that_was_never_rendered_is_announced_as_retiring(control, clock):
    await control.visit("/a")
    status = await control.status()
    assert (status.retiring_unrendered, status.first_retirement_at.seconds) == (
        1,
        clock.now() + 30 * DAY,
    )
