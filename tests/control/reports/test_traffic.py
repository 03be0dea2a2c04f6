import grpc
import pytest

from prerender_core.telemetry.catalogue import PAGE_AGE_SECONDS, Kind, Metric
from tests.kit.nodes import ScriptedNode
from tests.kit.waiting import eventually


async def totals(control, name, window=3600):
    traffic = await control.admin("GetTraffic", window_seconds=window)
    return {line.label: line.total for line in traffic.series[name].lines}


async def test_every_request_is_counted_once_across_repeats_and_restarts(control, clock):
    a, b = ScriptedNode(control), ScriptedNode(control, "proxy-b")
    a.meters.histograms(PAGE_AGE_SECONDS)[()].observe(90)
    a.meters.values(Metric("from_a_later_version", Kind.GAUGE, "", "", (), ()))[()] = 1
    await a.served(5)
    await a.beat()
    await b.served(2, "miss", "changed", crawler="bingbot")
    await control.restart()
    clock.advance("1m")
    await a.served(1)
    await ScriptedNode(control, "proxy-b").served(1)  # a new process, with an old one's name
    await control.visit(shells_served=2)

    assert await totals(control, "crawlers") == {"googlebot": 7, "bingbot": 2}
    assert await totals(control, "miss_reasons") == {"changed": 2}
    assert await totals(control, "page_age") == {"up to 10m": 1}
    assert await totals(control, "events") == {"shells_served": 2}
    traffic = await control.admin("GetTraffic", window_seconds=70)
    assert traffic.series["origin_saved"].lines[0].values == [5, 0, 0, 0, 0, 0, 2]


async def test_old_traffic_gets_coarser_and_then_goes(control, clock):
    await ScriptedNode(control).served(5)
    clock.advance("3d")
    assert await totals(control, "decisions") == {}
    assert await totals(control, "decisions", window=7 * 86400) == {"hit": 5}

    clock.advance("29d")
    left = "SELECT (SELECT count(*) FROM series) + (SELECT count(*) FROM nodes) = 0"
    await eventually(lambda: control.plane.store.read(lambda tx: tx.db.value(left)))
    with pytest.raises(grpc.aio.AioRpcError, match="kept for 31 days"):
        await totals(control, "decisions", window=1e9)


async def test_a_node_is_silent_until_it_is_replaced_and_one_that_left_is_not(control, clock):
    async def silent():
        return {node.name: node.silent for node in (await control.admin("ListNodes")).nodes}

    await ScriptedNode(control, "proxy-dead").beat()
    leaver = ScriptedNode(control, "renderer-gone")
    await leaver.beat(leaving=True)
    await leaver.beat()  # it was still on its way
    assert await silent() == {"proxy-dead": False}

    clock.advance("16s")
    await ScriptedNode(control, "proxy-elsewhere", host="b").beat()
    assert await silent() == {"proxy-dead": True, "proxy-elsewhere": False}
    await ScriptedNode(control, "proxy-new").beat()
    assert await silent() == {"proxy-new": False, "proxy-elsewhere": False}
