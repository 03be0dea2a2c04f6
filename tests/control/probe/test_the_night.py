"""Much of a shop changes at once."""

import asyncio
import json
import signal
import time

import pytest

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.freshness import Freshness
from tests.kit.control import SITE, TOKEN, Control
from tests.kit.proxy import Proxy
from tests.kit.renderer import page
from tests.kit.storefront import RULE, sqlite_only
from tests.kit.system import System
from tests.kit.waiting import eventually


@sqlite_only
@pytest.mark.parametrize("rules", [[RULE], []], ids=["with a rule", "with none"])
async def test_150_changed_prices_are_withheld_and_rendered_first(
    start_control, shop, clock, rules
):
    shop.noise = lambda: {"request_id": time.perf_counter_ns()}
    routes = [{"name": "products", "prefix": "/p/", "interval": "7d"}]
    control = await shop.open(start_control, 300, {"rules": rules}, routes=routes)
    await shop.hide("request_id")
    routine = [f"/news/{n}" for n in range(20)]
    await control.visit(*routine)
    await control.deliver_all({grant: page() for grant in await control.claim()})
    clock.advance("30h")
    changed = range(0, 300, 2)
    shop.change(*changed)

    report = await shop.probe()

    assert (report.probed, report.triggered, report.errors) == (300, 150, 0)
    assert (await control.status()).due_changed == 150
    async with Proxy(clock, control.tree) as proxy:
        statuses = [(await proxy.crawl(f"/p/{n}")).cache_status for n in range(300)]
    assert set(statuses[0::2]) == {"fwd=miss; detail=changed"}
    assert set(statuses[1::2]) == {"hit"}
    claimed = [grant.key.removeprefix(SITE) for grant in await control.claim(200)]
    assert set(claimed[:150]) == {f"/p/{n}" for n in changed}
    assert set(claimed[150:]) == set(routine)


async def test_a_control_plane_killed_halfway_resumes_and_marks_all_80(shop, origin, tmp_path):
    batch = 50
    tree = {"origin": origin.url, "site": SITE, "data": str(tmp_path)}

    async def start(**settings):
        return await Control(SYSTEM_CLOCK, **tree | settings).__aenter__()

    control = await shop.open(start, 400, {"batch": batch, "rules": [RULE]})
    await control.__aexit__()
    shop.change(*range(0, 400, 5))
    halfway = asyncio.Event()

    async def stall_near_row_200(request):
        if shop.hits.total() >= 200 and not halfway.is_set():
            system.process.send_signal(signal.SIGKILL)
            halfway.set()
        return await shop.answer(request)

    origin.handle("*", stall_near_row_200)
    (tmp_path / "settings.json").write_text(json.dumps(control.tree))
    system = System(
        tmp_path, "control", "--config", "settings.json", env={"PRERENDER_TOKEN": TOKEN}
    )
    async with system:
        await system.run("probe", "run", "--config", "settings.json")
        await asyncio.wait_for(halfway.wait(), 60)

    async with Control(SYSTEM_CLOCK, **control.tree) as shop.control:
        [report] = await eventually(lambda: finished_passes(shop.control))
        assert (report.probed, report.triggered, report.errors) == (400, 80, 0)
        assert report.resumes == 1
        assert 200 - batch - 3 <= report.resumed_from_cursor <= 200
        assert await shop.worths() == {Freshness.CHANGED: 80, Freshness.FRESH: 320}
    twice = [path for path, hits in shop.hits.items() if hits > 1 and path.startswith("/api/")]
    assert len(twice) <= batch


async def finished_passes(control):
    passes = (await control.admin("GetProbeStatus")).passes
    return [report for report in passes if report.state == "finished"]
